import { queuePath } from "../../api/paths.js";
import { count, duration, rate, size } from "../../lib/format.js";
import { openMoveDialog } from "../../messages/move-dialogs.js";
import { publishToQueue } from "../../messages/publish-dialog.js";
import { button } from "../../ui/button.js";
import { confirmDeletion } from "../../ui/deletion-dialog.js";
import { pageHeader, tiles } from "../../ui/layout.js";
import { badge, code, flags } from "../../ui/text.js";
import { confirmPurge } from "./purge.js";

/** @import { QueueDetails } from "../../api/types.js" */

/**
 * What stays above every tab of a queue.
 * @param {QueueDetails} queue
 */
export function queueHeader(queue) {
  const { type, durable, exclusive, auto_delete, masking_rules } = queue;
  const subtitle = [
    ["In vhost ", code(queue.vhost), ` on ${queue.node} `],
    queue.state === "down" && badge("down", "error"),
    flags({ [type]: true, durable, exclusive, "auto-delete": auto_delete }),
    masking_rules.length > 0 && badge("has masking rules", "info"),
  ];
  return [pageHeader(queue.name, subtitle, buttons(queue)), tiles(figures(queue))];
}

/**
 * @param {QueueDetails} queue
 * @returns {Parameters<typeof tiles>[0]}
 */
function figures(queue) {
  const { publish_details: publishes, ack_details: acks } = queue.message_stats ?? {};
  const oldest = { label: "Oldest message", value: duration(queue.oldest_message_age_seconds) };
  const stored = `${size(queue.message_bytes)} stored`;
  if (queue.type === "stream") {
    return [
      { label: "Messages", value: count(queue.messages), hint: stored },
      oldest,
      { label: "Appends", value: rate(publishes?.rate) },
      { label: "Readers", value: count(queue.consumers) },
    ];
  }
  return [
    { label: "Ready", value: count(queue.messages_ready), hint: `${rate(publishes?.rate)} in` },
    { label: "In flight", value: count(queue.messages_unacknowledged), hint: `${rate(acks?.rate)} acked` },
    { label: "Delayed", value: count(queue.messages_delayed) },
    { label: "Dead", value: count(queue.messages_dead), tone: Boolean(queue.messages_dead) && "error" },
    { ...oldest, hint: stored },
    { label: "Consumers", value: count(queue.consumers) },
  ];
}

/** @param {QueueDetails} queue */
function buttons(queue) {
  const { publish, move, consume, configure } = queue.rights;
  return [
    publish && button("Publish…", () => publishToQueue(queue)),
    move && button("Move…", () => openMoveDialog(queue)),
    consume && queue.type !== "stream" && button("Purge…", () => confirmPurge(queue), { kind: "destructive" }),
    configure && button("Delete…", () => confirmDelete(queue), { kind: "destructive" }),
  ];
}

/** @param {QueueDetails} queue */
function confirmDelete(queue) {
  const noun = queue.type === "stream" ? "stream" : "queue";
  return confirmDeletion({
    path: queuePath(queue),
    title: `Delete ${noun}`,
    then: () => location.assign(`#/${noun}s`),
  });
}
