import { exchangePath } from "../api/paths.js";
import { h } from "../lib/dom.js";
import { exchangeName } from "../lib/format.js";
import { path } from "../lib/url.js";

/** @import { Named } from "../api/types.js" */

/**
 * @param {Named & { type?: string }} queue
 * @param {string} [tab]
 */
export function queueHref({ vhost, name, type }, tab) {
  return path`#/${type === "stream" ? "streams" : "queues"}/${vhost}/${name}` + (tab ? `/${tab}` : "");
}

/** @param {Named & { type?: string }} queue */
export function queueLink(queue) {
  return nameLink(queue.name, queueHref(queue));
}

/** @param {Named} exchange */
export function exchangeHref(exchange) {
  return `#${exchangePath(exchange)}`;
}

/** @param {Named} exchange */
export function exchangeLink(exchange) {
  return nameLink(exchangeName(exchange.name), exchangeHref(exchange));
}

/** @param {string} name */
export function connectionLink(name) {
  return nameLink(name, path`#/connections/${name}`);
}

/**
 * @param {string} label
 * @param {string} href
 */
export function buttonLink(label, href) {
  return h("a", { class: "button", href }, label);
}

/**
 * @param {string} name
 * @param {string} href
 */
function nameLink(name, href) {
  return h("a", { class: "name", href }, name);
}
