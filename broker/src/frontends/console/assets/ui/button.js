import { classes, h } from "../lib/dom.js";
import { errorText } from "../lib/format.js";
import { toast } from "./toast.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @typedef {"primary" | "danger" | "quiet" | "quiet destructive" | "destructive"} ButtonKind
 */

const DESTRUCTIVE_VERBS = new Set(["Cancel", "Delete", "Revoke", "Unbind"]);

/**
 * A button that is `denied` stays focusable and gives its reason, which a disabled one could not.
 * @param {Child} label
 * @param {() => unknown} act
 * @param {{ kind?: ButtonKind, name?: string, denied?: string | false }} [options] `name` is for when the label alone
 *   does not say enough.
 */
export function button(label, act, { kind, name, denied } = {}) {
  const onclick = async () => {
    if (denied) return toast(denied, "info");
    try {
      await act();
    } catch (error) {
      toast(errorText(error), "error");
    }
  };
  const description = { "aria-label": name, "aria-disabled": denied ? "true" : null, title: denied || name };
  return h("button", { type: "button", class: classes("button", kind), onclick, ...description }, label);
}

/**
 * @param {string} label
 * @param {ButtonKind} kind
 */
export function submitButton(label, kind = "primary") {
  // An answer can come between the halves of a double click, and the form would then be sent twice.
  const onclick = (/** @type {MouseEvent} */ event) => event.detail <= 1;
  return h("button", { type: "submit", class: classes("button", kind), onclick }, label);
}

/**
 * The buttons at the end of a table's row, each named after the row for those who cannot see it.
 * @param {string} subject
 * @param {Record<string, (() => unknown) | false>} actions
 */
export function rowButtons(subject, actions) {
  const buttons = Object.entries(actions).map(([label, act]) => {
    const kind = DESTRUCTIVE_VERBS.has(label) ? "quiet destructive" : "quiet";
    return act && button(label, act, { kind, name: `${label} ${subject}` });
  });
  return h("div", { class: "row-buttons" }, buttons);
}
