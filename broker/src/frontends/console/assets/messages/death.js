/**
 * @import { Message } from "../api/types.js"
 * @typedef {{ queue: string, reason: string, exchange?: string, "routing-keys"?: string[] }} Death
 */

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
 * Where a dead letter came from. Any publisher can set this header, so its shape is checked.
 * @param {Message} message
 * @returns {Death | null}
 */
export function latestDeath(message) {
  const deaths = message.properties.headers?.["x-death"];
  const death = Array.isArray(deaths) ? deaths[0] : null;
  return typeof death?.queue === "string" && typeof death.reason === "string" ? death : null;
}

/**
 * The way back for dead letters: their exchange if they still carry the key that it routed, and otherwise their queue.
 * @param {Message} message
 * @param {Death} death
 * @returns {import("./move-dialog.js").Target}
 */
export function wayBack(message, { queue, exchange, "routing-keys": keys }) {
  const hasItsKey = Array.isArray(keys) && keys[0] === message.routing_key;
  return typeof exchange === "string" && exchange !== "" && hasItsKey ? { exchange, queue } : { queue };
}
