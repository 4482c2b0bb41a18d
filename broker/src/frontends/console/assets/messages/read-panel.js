import { api } from "../api/client.js";
import { queuePath } from "../api/paths.js";
import { exchangeName, plural } from "../lib/format.js";
import { submitButton } from "../ui/button.js";
import { menuField, reasonField, textField } from "../ui/fields.js";
import { derived, form, when } from "../ui/form.js";
import { card } from "../ui/layout.js";
import { empty, notice } from "../ui/notice.js";
import { badge } from "../ui/text.js";
import { readsUnmasked, unmaskedWarning } from "./access.js";
import { COLUMNS, messageTable } from "./message-table.js";

/**
 * @import { QueueDetails, TakenMessage } from "../api/types.js"
 * @typedef {{ title: string, action: string, effect: string, destroys?: true }} Mode
 */

/** @type {import("../ui/table.js").Column<TakenMessage>[]} */
const TAKEN_COLUMNS = [
  COLUMNS.timestamp,
  COLUMNS.exchange,
  COLUMNS.routingKey,
  { title: "Redelivered", cell: (message) => (message.redelivered ? badge("yes", "warning") : "no") },
  COLUMNS.size,
  COLUMNS.payload,
];

/** @param {QueueDetails} queue */
export function readPanel(queue) {
  const modes = modesOf(queue);
  const controls = form({
    inline: true,
    fields: [
      menuField(
        "ackmode",
        "Mode",
        Object.entries(modes).map(([ackmode, mode]) => [ackmode, mode.title]),
      ),
      textField("count", "Messages", { type: "number", min: 1, max: 1000, value: 1, required: true }),
      when(({ ackmode }) => Boolean(modes[ackmode].destroys) || readsUnmasked(queue), reasonField()),
      derived(({ ackmode }) => forewarning(modes[ackmode])),
    ],
    buttons: derived(({ ackmode }) =>
      submitButton(modes[ackmode].action, modes[ackmode].destroys ? "danger" : "primary"),
    ),
    submit: async ({ ackmode, count, reason }) => {
      const order = { count: Number(count), ackmode, encoding: "auto" };
      return report(modes[ackmode], await api.post(`${queuePath(queue)}/get`, order, { reason }));
    },
  });
  const warning = notice(
    "warning",
    "Every mode touches the queue",
    "A read takes deliveries as a consumer would. Requeueing can reorder the work of live consumers and uses up " +
      "delivery attempts; the other modes destroy messages. To look and change nothing, use Browse.",
  );
  return card(null, [warning, unmaskedWarning(queue), controls]);
}

/**
 * @param {QueueDetails} queue
 * @returns {Record<string, Mode>} By `ackmode`.
 */
function modesOf({ dead_letter: target }) {
  const requeued = "returned to the front of the queue, and flagged as redelivered from the next read on";
  const place = target && ("queue" in target ? `queue ${target.queue}` : `exchange ${exchangeName(target.exchange)}`);
  const deadLettered = place
    ? `sent to the dead-letter ${place}`
    : "deleted, since this queue has no dead-letter target";
  return {
    ack_requeue_true: { title: "Requeue by ack", action: "Read and requeue", effect: requeued },
    reject_requeue_true: { title: "Requeue by reject", action: "Read and requeue", effect: `rejected, ${requeued}` },
    ack_requeue_false: { title: "Remove", action: "Read and remove", effect: "deleted", destroys: true },
    reject_requeue_false: {
      title: "Dead-letter",
      action: "Read and dead-letter",
      effect: deadLettered,
      destroys: true,
    },
  };
}

/** @param {Mode} mode */
function forewarning({ effect, destroys }) {
  const sentence = `Each message that you read is ${effect}.`;
  return destroys ? notice("error", "This cannot be undone", sentence) : sentence;
}

/**
 * @param {Mode} mode
 * @param {TakenMessage[]} messages
 */
function report({ title, destroys }, messages) {
  if (messages.length === 0) return empty("No message was ready", "Nothing was changed.");
  const aftermath = destroys && "They have left this queue, and these rows go when you leave or read again.";
  return [
    notice("success", `Read ${plural(messages.length, "message")} in the mode “${title}”`, aftermath),
    messageTable(TAKEN_COLUMNS, messages),
  ];
}
