/** The states of a stored message, each with the queue's figure that counts it. */
export const STATES = /** @type {const} */ ([
  { state: "ready", title: "Ready", depth: "messages_ready" },
  { state: "in_flight", title: "In flight", depth: "messages_unacknowledged" },
  { state: "delayed", title: "Delayed", depth: "messages_delayed" },
  { state: "dead", title: "Dead", depth: "messages_dead" },
]);

/** @param {import("../api/message-types.js").State} wanted */
export function stateTitle(wanted) {
  return STATES.find(({ state }) => state === wanted)?.title;
}
