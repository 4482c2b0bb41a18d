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
 * @param {string} title
 * @param {(close: () => void) => Child} content
 */
export function openDialog(title, content) {
  const heading = h("h2", { id: uniqueId() }, title);
  const dialog = h("dialog", { "aria-labelledby": heading.id });
  dialog.append(
    h(
      "div",
      { class: "stack" },
      heading,
      content(() => dialog.close()),
    ),
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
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
  openDialog(title, (close) =>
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
 * @param {string} options.done What to announce afterwards.
 * @param {() => unknown} [options.then]
 */
export function confirmDeletion({ action, consequence, address, done, then }) {
  formDialog({
    title: action,
    fields: [h("p", {}, consequence), reasonField()],
    action,
    kind: "danger",
    dismissal: "Go back",
    submit: async ({ reason }) => {
      await api.delete(address, { reason });
      then?.();
      return done;
    },
  });
}
