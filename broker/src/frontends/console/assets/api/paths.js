import { path } from "../lib/url.js";
import { api } from "./client.js";

/** @import { Binding, Named } from "./types.js" */

/** How the default exchange, whose name is empty, is written in a path. */
export const DEFAULT_EXCHANGE = "amq.default";

/** @param {Named} queue */
export function queuePath({ vhost, name }) {
  return path`/queues/${vhost}/${name}`;
}

/** @param {Named} exchange */
export function exchangePath({ vhost, name }) {
  return path`/exchanges/${vhost}/${name || DEFAULT_EXCHANGE}`;
}

/** @param {Pick<Binding, "vhost" | "source" | "destination" | "destination_type">} binding */
export function bindingPath({ vhost, source, destination, destination_type }) {
  return path`/bindings/${vhost}/e/${source}/${destination_type === "queue" ? "q" : "e"}/${destination}`;
}

/**
 * @param {string} address
 * @returns {Promise<string[]>}
 */
export async function namesAt(address) {
  /** @type {{ name: string }[]} */
  const objects = await api.get(address);
  return objects.map(({ name }) => name);
}
