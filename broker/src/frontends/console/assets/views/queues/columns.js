import { count, duration, rate, size } from "../../lib/format.js";
import { queueLink } from "../../ui/links.js";
import { badge, muted } from "../../ui/text.js";

/**
 * @import { Queue } from "../../api/types.js"
 * @typedef {import("../../ui/table.js").Column<Queue>} QueueColumn
 */

/**
 * A zero is dimmed, so that the eye finds the rest.
 * @param {string} title
 * @param {keyof import("../../api/types.js").Depths | "consumers"} field
 * @returns {QueueColumn}
 */
function counter(title, field) {
  return {
    title,
    kind: "number",
    sort: field,
    cell: (queue) => (queue[field] ? count(queue[field]) : muted(count(queue[field]))),
  };
}

/**
 * @param {string} title
 * @param {keyof import("../../api/types.js").Rates} field
 * @returns {QueueColumn}
 */
function meter(title, field) {
  /** @param {Queue} queue */
  const cell = (queue) => {
    const value = queue.message_stats?.[field]?.rate;
    return value ? rate(value) : muted(rate(value));
  };
  return { title, kind: "number", sort: `message_stats.${field}.rate`, cell };
}

/** @param {Queue} queue */
function healthBadges({ problems }) {
  if (problems.length === 0) return badge("running", "success");
  return problems.map(({ label, severity }) => badge(label, severity));
}

/** @satisfies {Record<string, QueueColumn>} */
export const QUEUE_COLUMNS = {
  name: {
    title: "Name",
    sort: "name",
    cell: (queue) => [queueLink(queue), queue.type !== "classic" && badge(queue.type)],
  },
  vhost: { title: "Vhost", sort: "vhost", cell: (queue) => queue.vhost },
  state: { title: "State", sort: "attention", isFigure: true, cell: healthBadges },
  owner: { title: "Owner", sort: "node", cell: (queue) => queue.node },
  messages: counter("Messages", "messages"),
  ready: counter("Ready", "messages_ready"),
  inFlight: counter("In flight", "messages_unacknowledged"),
  delayed: counter("Delayed", "messages_delayed"),
  dead: counter("Dead", "messages_dead"),
  consumers: counter("Consumers", "consumers"),
  publishes: meter("In", "publish_details"),
  acks: meter("Acks", "ack_details"),
  size: { title: "Size", kind: "number", sort: "message_bytes", cell: (queue) => size(queue.message_bytes) },
  oldest: {
    title: "Oldest",
    kind: "number",
    sort: "oldest_message_age_seconds",
    cell: (queue) => duration(queue.oldest_message_age_seconds),
  },
};
