import { api } from "../api/client.js";
import { h, uniqueId } from "../lib/dom.js";
import { button, submitButton } from "./button.js";
import { reasonField } from "./fields.js";
import { form } from "./form.js";
import { toast } from "./toast.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Values } from "./form.js"
 */

/**
 * Gives the one of that title if it is open already, as it is after a double click on a button that first loads something.
 * @param {string} title
 * @param {(close: () => void) => Child} content
 */
export function openDialog(title, content) {
  const twin = [...document.querySelectorAll("dialog")].find((one) => one.open && one.dataset.title === title);
  if (twin) return twin;

  const heading = h("h2", { id: uniqueId() }, title);
  const dialog = h("dialog", { "aria-labelledby": heading.id, "data-title": title });
  dialog.append(
    h(
      "div",
      { class: "stack" },
      heading,
      content(() => dialog.close()),
    ),
  );
  dialog.addEventListener("close", () => dialog.remove());
  ignoreOpeningClicks(dialog);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * The second half of the double click that opened a dialog must not press whatever has appeared under the pointer.
 * @param {HTMLDialogElement} dialog
 */
function ignoreOpeningClicks(dialog) {
  const opening = new AbortController();
  /** @param {MouseEvent} event */
  const ignore = (event) => {
    if (event.detail <= 1) return opening.abort();
    event.preventDefault();
    event.stopPropagation();
  };
  dialog.addEventListener("mousedown", ignore, { capture: true, signal: opening.signal });
  dialog.addEventListener("click", ignore, { capture: true, signal: opening.signal });
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * If `submit` gives a string the dialog closes and that is announced. If it gives an element, the dialog stays to show it.
 * @param {object} options
 * @param {string} options.title
 * @param {Child} options.fields
 * @param {string} options.action
 * @param {import("./button.js").ButtonKind} [options.kind]
 * @param {string} [options.dismissal]
 * @param {(values: Values, close: () => void) => Promise<string | HTMLElement | void>} options.submit
 */
export function formDialog({ title, fields, action, kind, dismissal = "Cancel", submit }) {
  return openDialog(title, (close) =>
    form({
      fields,
      buttons: [button(dismissal, close), submitButton(action, kind)],
      submit: async (values) => {
        const outcome = await submit(values, close);
        if (typeof outcome !== "string") return outcome;
        close();
        toast(outcome);
      },
    }),
  );
}

/**
 * Spells out what a DELETE will do, and asks why, before it is sent.
 * @param {object} options
 * @param {string} options.action The dialog's title and its button's label.
 * @param {Child} options.consequence
 * @param {string} options.address
 * @param {import("../api/client.js").Condition} [options.condition]
 * @param {string} options.done What to announce afterwards.
 * @param {() => unknown} [options.then]
 */
export function confirmRemoval({ action, consequence, address, condition, done, then }) {
  formDialog({
    title: action,
    fields: [h("p", {}, consequence), reasonField()],
    action,
    kind: "danger",
    dismissal: "Go back",
    submit: async ({ reason }) => {
      await api.delete(address, { reason }, condition);
      then?.();
      return done;
    },
  });
}
