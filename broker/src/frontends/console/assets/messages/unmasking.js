// A covered message can be in any queue, so everything is loaded masked until the user asks for more.

import { button } from "../ui/button.js";
import { formDialog } from "../ui/dialog.js";
import { checkbox, reasonField } from "../ui/fields.js";
import { when } from "../ui/form.js";
import { notice } from "../ui/notice.js";

/**
 * @import { Message } from "../api/message-types.js"
 * @typedef {{ unmask: boolean, reason?: string }} Sight
 */

const AUDITED = "Each read that shows what a masking rule hides goes into the audit trail, under your name.";

/**
 * Whether a rule hides something in this message, or would if it were not unmasked.
 * @param {Message} message
 */
export function hasSecrets({ masking }) {
  return Boolean(masking && (masking.fields.length > 0 || masking.body_hidden));
}

/** The fields `unmask` and `reason`, for a form that asks before it reads. */
export function unmaskFields() {
  return [unmaskBox(), when(({ unmask }) => Boolean(unmask), reasonField()), unmaskWarning()];
}

export function unmaskBox() {
  return checkbox("unmask", "Show real values");
}

/** Is part of a form, and shows while its `unmaskBox` is ticked. */
export function unmaskWarning() {
  const warning = when(({ unmask }) => Boolean(unmask), forewarning());
  warning.classList.add("own-line");
  return warning;
}

/**
 * Offers the real values of messages that are shown masked, or to hide them again.
 * @param {Message[]} messages
 * @param {Sight} sight
 * @param {(sight: Sight) => unknown} change
 */
export function unmaskOffer(messages, sight, change) {
  if (sight.unmask) {
    const hide = button("Mask them again", () => change({ unmask: false }));
    return notice("warning", "Real values are shown", AUDITED, hide);
  }
  if (!messages.some(hasSecrets)) return null;
  const prompt = () =>
    formDialog({
      title: "Show real values",
      fields: [forewarning(), reasonField()],
      action: "Show real values",
      submit: async ({ reason }, close) => {
        close();
        await change({ unmask: true, reason });
      },
    });
  return notice("info", "Some values here are masked", null, button("Show real values…", prompt));
}

function forewarning() {
  return notice("warning", "You will see real values", AUDITED);
}
