import { api, ApiError } from "../api/client.js";
import { queuePath } from "../api/paths.js";
import { h } from "../lib/dom.js";
import { count, errorText, plural } from "../lib/format.js";
import { path } from "../lib/url.js";
import { button, rowButtons } from "../ui/button.js";
import { confirmDeletion, formDialog } from "../ui/dialog.js";
import { reasonField } from "../ui/fields.js";
import { queueLink } from "../ui/links.js";
import { empty, notice } from "../ui/notice.js";
import { code, time } from "../ui/text.js";
import { NO_CONSUME_RIGHT } from "./access.js";
import { causeOfDeath, latestDeath, wayBack } from "./death.js";
import { COLUMNS, messageTable } from "./message-table.js";
import { openMoveDialog } from "./move-dialog.js";

/**
 * @import { BrowsedMessage, QueueDetails } from "../api/types.js"
 * @import { Column } from "../ui/table.js"
 */

/** @type {Partial<Record<string, Column<BrowsedMessage>>>} */
const COLUMN_OF_STATE = {
  delayed: { title: "Due", cell: (message) => time(message.due_at) },
  dead: { title: "Dead because", cell: (message) => causeOfDeath(message.dead_reason ?? "") },
};

/**
 * One page of a browse, with what can be done to its messages.
 * @param {QueueDetails} queue
 * @param {string} state
 * @param {BrowsedMessage[]} messages
 */
export function browsedMessages(queue, state, messages) {
  if (messages.length === 0) return empty(`No ${state.replace("_", "-")} messages`);
  const canBeReadied = state === "dead" || state === "delayed";
  /** @param {BrowsedMessage} message */
  const actions = (message) =>
    queue.rights.consume &&
    rowButtons("this message", {
      "Make ready": canBeReadied && (() => confirmReady(queue, [message])),
      Delete: () => confirmDelete(queue, message),
    });
  /** @type {Column<BrowsedMessage>[]} */
  const columns = [
    { title: "Published", cell: (message) => time(message.published_at) },
    COLUMN_OF_STATE[state] ?? COLUMNS.exchange,
    COLUMNS.routingKey,
    { title: "Failures", kind: "number", cell: (message) => count(message.failures) },
    COLUMNS.size,
    COLUMNS.payload,
    { title: "", kind: "tight", cell: actions },
  ];
  return h(
    "div",
    { class: "stack" },
    state === "ready" && replayOffer(queue, messages[0]),
    state === "dead" && revivalOffer(queue, messages),
    messageTable(columns, messages),
  );
}

/**
 * @param {QueueDetails} queue
 * @param {BrowsedMessage} first
 */
function replayOffer(queue, first) {
  const death = latestDeath(first);
  if (!death) return null;
  const origin = queueLink({ vhost: queue.vhost, name: death.queue });
  const denied = !queue.rights.consume && NO_CONSUME_RIGHT;
  return notice(
    "info",
    "This queue holds dead letters",
    ["The first here left ", origin, ` because ${causeOfDeath(death.reason)}.`],
    button("Replay…", () => openMoveDialog(queue, wayBack(first, death)), { kind: "primary", denied }),
  );
}

/**
 * @param {QueueDetails} queue
 * @param {BrowsedMessage[]} messages
 */
function revivalOffer(queue, messages) {
  const denied = !queue.rights.consume && NO_CONSUME_RIGHT;
  const revive = button("Make this page ready…", () => confirmReady(queue, messages), { denied });
  return notice(
    "info",
    "Dead messages are kept, but no consumer gets them",
    "Once the cause is fixed, try them again.",
    revive,
  );
}

/**
 * @param {QueueDetails} queue
 * @param {BrowsedMessage} message
 */
function messagePath(queue, message) {
  return queuePath(queue) + path`/messages/${message.position}`;
}

/**
 * @param {QueueDetails} queue
 * @param {BrowsedMessage} message
 */
function confirmDelete(queue, message) {
  confirmDeletion({
    action: "Delete message",
    consequence: ["Message ", code(message.id), " leaves ", code(queue.name), " for good. It is not dead-lettered."],
    address: messagePath(queue, message),
    done: "Deleted the message.",
  });
}

/**
 * @param {QueueDetails} queue
 * @param {BrowsedMessage[]} messages
 */
function confirmReady(queue, messages) {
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
 * @param {BrowsedMessage[]} messages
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
