import { reasonField } from "../ui/fields.js";
import { notice } from "../ui/notice.js";
import { code, codeList } from "../ui/text.js";

/** @import { QueueDetails } from "../api/types.js" */

export const NO_CONSUME_RIGHT = "This needs the read permission on the queue, which you do not have.";

/**
 * Stands in for a panel that would show contents.
 * @param {string} user
 */
export function contentsDenied(user) {
  return notice("info", "You may not see the contents of these messages", [
    "That needs the right ",
    code("messages.read"),
    `, which an administrator can grant to ${user} under Users and grants. It is separate from the right to consume.`,
  ]);
}

/**
 * Whether a read of this queue would show values that are masked for others.
 * @param {QueueDetails} queue
 */
export function readsUnmasked({ rights, masking_rules }) {
  return rights.read_unmasked && masking_rules.length > 0;
}

/** @param {QueueDetails} queue */
export function unmaskedWarning(queue) {
  if (!readsUnmasked(queue)) return null;
  return notice("warning", "You will see real values", [
    "For others, ",
    codeList(queue.masking_rules),
    " masks these messages. Each of your reads goes into the audit trail.",
  ]);
}

/** @param {QueueDetails} queue */
export function unmaskedReason(queue) {
  return readsUnmasked(queue) && reasonField();
}
