import { notice } from "../ui/notice.js";
import { code } from "../ui/text.js";

/**
 * Stands in for a panel that would show contents.
 * @param {string} user
 * @param {string} right
 */
export function contentsDenied(user, right) {
  const title =
    right === "messages.read" ? "You may not take deliveries here" : "You may not see the contents of these messages";
  return notice("info", title, [
    "That needs the right ",
    code(right),
    `, which an administrator can grant to ${user} under Users and grants. It is separate from the right to consume.`,
  ]);
}

/**
 * Whether the user may delete messages of their own choice, or make them ready.
 * @param {import("../api/types.js").QueueDetails} queue
 */
export function mayAlterMessages({ type, rights }) {
  return type !== "stream" && rights.read_messages && rights.consume;
}
