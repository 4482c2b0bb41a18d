import { h } from "../lib/dom.js";
import { queueLink } from "../ui/links.js";

const CAUSES = new Map([
  ["rejected", "a consumer rejected it"],
  ["expired", "its time ran out"],
  ["maxlen", "the queue was full"],
  ["delivery_limit", "it used up its delivery attempts"],
  ["max-delivery-count", "it used up its delivery attempts"],
  ["too-large", "it was too large for every consumer"],
]);

/** @param {string} reason */
export function causeOfDeath(reason) {
  return CAUSES.get(reason) ?? reason;
}

/**
 * Where each message died and why, or no column if none of them did.
 * @param {string} vhost
 * @param {import("../api/message-types.js").Message[]} messages
 * @returns {import("../ui/table.js").Column<import("../api/message-types.js").Message> | null}
 */
export function deathColumn(vhost, messages) {
  if (!messages.some(({ death }) => death)) return null;
  return {
    title: "Died in",
    cell: ({ death }) => death && [queueLink({ vhost, name: death.queue }), h("small", {}, causeOfDeath(death.reason))],
  };
}
