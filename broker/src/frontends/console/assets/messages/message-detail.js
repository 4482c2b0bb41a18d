import { h } from "../lib/dom.js";
import { asText, count, exchangeName, size } from "../lib/format.js";
import { stringifyJson } from "../lib/json.js";
import { codeBlock, jsonView } from "../ui/json-view.js";
import { facts } from "../ui/layout.js";
import { badge, code, muted, time } from "../ui/text.js";
import { maskingBadge } from "./masking-badge.js";

/** @import { Message } from "../api/types.js" */

/**
 * Everything that is known of a message.
 * @param {Message} message
 */
export function messageDetail(message) {
  const { headers, ...properties } = message.properties;
  const envelope = facts([
    ["Id", code(message.id)],
    ["Exchange", exchangeName(message.exchange)],
    ["Routing key", code(message.routing_key)],
    ["Published", time(message.published_at)],
    ["Expires", time(message.expires_at)],
    ["Failed deliveries", count(message.failures)],
  ]);
  const about = [part("Message", envelope), part("Properties", fields(properties)), part("Headers", fields(headers))];
  const payload = part(["Payload ", muted(size(message.payload_bytes)), payloadBadges(message)], body(message));
  return h("div", { class: "message-detail" }, payload, h("div", { class: "stack" }, about));
}

/** @param {Message} message */
export function payloadBadges({ masking, truncated, payload_encoding }) {
  return [
    maskingBadge(masking),
    truncated && badge("Truncated at 256 KiB", "warning"),
    payload_encoding === "base64" && badge("base64"),
  ];
}

/**
 * @param {import("../lib/dom.js").Child} title
 * @param {Node} content
 */
function part(title, content) {
  return h("section", {}, h("h3", {}, title), content);
}

/** @param {Message} message */
function body({ payload, payload_encoding }) {
  if (payload === "") return muted("Empty");
  return (payload_encoding === "string" && jsonView(payload)) || codeBlock(payload);
}

/** @param {Record<string, unknown>} values */
function fields(values = {}) {
  const entries = Object.entries(values);
  if (entries.length === 0) return muted("None");
  /** @param {unknown} value */
  const show = (value) => (typeof value === "object" ? jsonView(stringifyJson(value)) : code(asText(value)));
  return facts(entries.map(([name, value]) => [name, show(value)]));
}
