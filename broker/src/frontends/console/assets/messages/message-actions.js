import { api, ApiError } from "../api/client.js";
import { queuePath } from "../api/paths.js";
import { h } from "../lib/dom.js";
import { count, errorText, plural } from "../lib/format.js";
import { path } from "../lib/url.js";
import { rowButtons } from "../ui/button.js";
import { confirmRemoval, formDialog } from "../ui/dialog.js";
import { reasonField } from "../ui/fields.js";
import { code } from "../ui/text.js";

/**
 * @import { State, StoredMessage } from "../api/message-types.js"
 * @import { QueueDetails } from "../api/types.js"
 */

/** @param {State} state */
export function canBeMadeReady(state) {
  return state === "dead" || state === "delayed";
}

/**
 * @param {QueueDetails} queue
 * @param {StoredMessage} message
 */
export function messageButtons(queue, message) {
  return rowButtons("this message", {
    "Make ready": canBeMadeReady(message.state) && (() => confirmReady(queue, [message])),
    Delete: () => confirmDelete(queue, message),
  });
}

/**
 * @param {QueueDetails} queue
 * @param {{ position: string }} message
 */
export function messagePath(queue, message) {
  return queuePath(queue) + path`/messages/${message.position}`;
}

/**
 * @param {QueueDetails} queue
 * @param {StoredMessage} message
 */
function confirmDelete(queue, message) {
  confirmRemoval({
    action: "Delete message",
    consequence: ["Message ", code(message.id), " leaves ", code(queue.name), " for good. It is not dead-lettered."],
    address: messagePath(queue, message),
    done: "Deleted the message.",
  });
}

/**
 * @param {QueueDetails} queue
 * @param {StoredMessage[]} messages
 */
export function confirmReady(queue, messages) {
  const effect = [
    `${plural(messages.length, "message")} will be offered to the consumers of `,
    code(queue.name),
    " now.",
  ];
  formDialog({
    title: "Make ready",
    fields: [h("p", {}, effect), reasonField()],
    action: "Make ready",
    submit: ({ reason }) => makeReady(queue, messages, reason),
  });
}

/**
 * @param {QueueDetails} queue
 * @param {StoredMessage[]} messages
 * @param {string} reason
 */
async function makeReady(queue, messages, reason) {
  let readied = 0;
  for (const message of messages) {
    try {
      await api.post(`${messagePath(queue, message)}/ready`, {}, { reason });
      readied += 1;
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) continue;
      throw new Error(`Stopped after ${plural(readied, "message")}: ${errorText(error)}`, { cause: error });
    }
  }
  const gone = messages.length - readied;
  return `Made ${plural(readied, "message")} ready.${gone > 0 ? ` ${count(gone)} had gone already.` : ""}`;
}
