import { count, plural } from "../../lib/format.js";
import { badge } from "../../ui/text.js";

/**
 * @import { Queue } from "../../api/types.js"
 * @typedef {{ tone: "warning" | "error", label: string, title: string, text: string, browse?: string }} Finding
 *   `browse` is the state of the messages that would show more.
 */

/** A ready message that has waited this long beside a consumer is worth a look. */
const LONG_WAIT_SECONDS = 60;

/**
 * What the figures say about why a queue may be stuck, worst first.
 * @param {Queue} queue
 * @returns {Finding[]}
 */
export function diagnose(queue) {
  if (queue.state === "down") return [down(queue)];
  if (queue.type === "stream") return [];
  return [full(queue), unconsumed(queue) ?? stalled(queue), dead(queue)].filter((finding) => finding !== null);
}

/** @param {Queue} queue */
export function healthBadges(queue) {
  const findings = diagnose(queue);
  if (findings.length === 0) return badge("running", "success");
  return findings.map(({ label, tone }) => badge(label, tone));
}

/** @type {(queue: Queue) => Finding} */
const down = ({ node }) => ({
  tone: "error",
  label: "down",
  title: "This queue is down",
  text: `Its owner, ${node}, is not serving it. Its messages are in the database; check the nodes and the database on the overview.`,
});

/** @type {(queue: Queue) => Finding | null} */
const full = ({ arguments: own, effective_policy_definition: policy, messages_ready = 0 }) => {
  const limit = Math.min(Number(own["x-max-length"] ?? Infinity), Number(policy?.["max-length"] ?? Infinity));
  if (!(messages_ready >= limit)) return null;
  const overflow = own["x-overflow"] ?? policy?.overflow ?? "drop-head";
  const text = overflow === "drop-head" ? "Each new message pushes out the oldest." : "New messages are refused.";
  return { tone: "error", label: "full", title: `At its limit of ${plural(limit, "message")}`, text };
};

/** @type {(queue: Queue) => Finding | null} */
const unconsumed = ({ consumers, messages_ready }) => {
  if (consumers || !messages_ready) return null;
  const text = `Nothing is subscribed to take the ${plural(messages_ready, "ready message")}.`;
  return { tone: "warning", label: "no consumer", title: "No consumer is attached", text, browse: "ready" };
};

/** @type {(queue: Queue) => Finding | null} */
const stalled = ({ messages_ready, messages_unacknowledged: held, oldest_message_age_seconds: age, message_stats }) => {
  if (!messages_ready || (age ?? 0) < LONG_WAIT_SECONDS) return null;
  const acks = message_stats?.ack_details?.rate ?? 0;
  if (held && acks === 0) {
    const text = `They hold ${count(held)} in flight and have acknowledged none lately, while ${count(messages_ready)} wait.`;
    return {
      tone: "warning",
      label: "stalled",
      title: "The consumers are not acknowledging",
      text,
      browse: "in_flight",
    };
  }
  if (acks >= (message_stats?.publish_details?.rate ?? 0)) return null;
  const text = "Messages arrive faster than they are acknowledged.";
  return { tone: "warning", label: "falling behind", title: "The consumers are falling behind", text };
};

/** @type {(queue: Queue) => Finding | null} */
const dead = ({ messages_dead }) => {
  if (!messages_dead) return null;
  const text = "They failed too often, and stay here until they are made ready or deleted.";
  return { tone: "error", label: "dead messages", title: plural(messages_dead, "dead message"), text, browse: "dead" };
};
