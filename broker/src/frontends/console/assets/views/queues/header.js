import { queuePath } from "../../api/paths.js";
import { count, duration, plural, rate, size } from "../../lib/format.js";
import { NO_CONSUME_RIGHT } from "../../messages/access.js";
import { openMoveDialog } from "../../messages/move-dialog.js";
import { publishToQueue } from "../../messages/publish-dialog.js";
import { button } from "../../ui/button.js";
import { confirmDeletion } from "../../ui/dialog.js";
import { pageHeader, tiles } from "../../ui/layout.js";
import { badge, code, flags } from "../../ui/text.js";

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
  const { publish, consume, configure } = queue.rights;
  const denied = !consume && NO_CONSUME_RIGHT;
  return [
    button("Publish…", () => publishToQueue(queue), {
      denied: !publish && "This needs the write permission on amq.default, which you do not have.",
    }),
    queue.type !== "stream" && [
      button("Move…", () => openMoveDialog(queue), { denied }),
      button("Purge…", () => confirmPurge(queue), { kind: "destructive", denied }),
    ],
    button("Delete…", () => confirmDelete(queue), {
      kind: "destructive",
      denied: !configure && "This needs the configure permission on the queue, which you do not have.",
    }),
  ];
}

/** @param {QueueDetails} queue */
function confirmPurge(queue) {
  confirmDeletion({
    action: "Purge queue",
    consequence: [
      ["This deletes every ready and delayed message in ", code(queue.name)],
      `: at the moment, ${count(queue.messages_ready)} ready and ${count(queue.messages_delayed)} delayed. `,
      "They are not dead-lettered, and this cannot be undone. In-flight and dead messages stay.",
    ],
    address: `${queuePath(queue)}/contents`,
    done: `Purged ${queue.name}.`,
  });
}

/** @param {QueueDetails} queue */
function confirmDelete(queue) {
  const noun = queue.type === "stream" ? "stream" : "queue";
  const { messages_ready = 0, messages_unacknowledged = 0, messages_delayed = 0, messages_dead = 0 } = queue;
  const held = messages_ready + messages_unacknowledged + messages_delayed + messages_dead;
  const contents = queue.state === "down" ? "all of its messages" : `its ${plural(held, "message")}`;
  confirmDeletion({
    action: `Delete ${noun}`,
    consequence: [
      ["This deletes ", code(queue.name), ` with ${contents} and its bindings, and cancels its consumers. `],
      "It cannot be undone.",
    ],
    address: queuePath(queue),
    done: `Deleted ${queue.name}.`,
    then: () => location.assign(`#/${noun}s`),
  });
}
