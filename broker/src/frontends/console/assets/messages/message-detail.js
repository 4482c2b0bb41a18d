import { h } from "../lib/dom.js";
import { asText, count, exchangeName, size } from "../lib/format.js";
import { codeBlock, jsonView } from "../ui/json-view.js";
import { facts } from "../ui/layout.js";
import { badge, code, codeList, muted, time } from "../ui/text.js";
import { causeOfDeath } from "./death.js";
import { maskingBadge } from "./masking-badge.js";
import { hasSecrets } from "./unmasking.js";

/** @import { Message } from "../api/message-types.js" */

/**
 * Everything that is known of a message.
 * @param {Message} message
 */
export function messageDetail(message) {
  const { headers, ...properties } = message.properties;
  const { death, masking } = message;
  const envelope = facts([
    ["Id", code(message.id)],
    ["Exchange", exchangeName(message.exchange)],
    ["Routing key", code(message.routing_key)],
    ["Published", time(message.published_at)],
    ["Expires", time(message.expires_at)],
    ["Failed deliveries", count(message.failures)],
    ["Died in", death && [code(death.queue), ` because ${causeOfDeath(death.reason)}`]],
    ["First sent to", death && [exchangeName(death.exchange), " with the key ", code(death.routing_key)]],
    ["Covered by", masking && [codeList(masking.rules), !hasSecrets(message) && ", with nothing to hide here"]],
  ]);
  const about = [part("Message", envelope), part("Properties", fields(properties)), part("Headers", fields(headers))];
  const payload = part(["Payload ", muted(size(message.payload_bytes)), payloadBadges(message)], body(message));
  return h("div", { class: "message-detail" }, payload, h("div", { class: "stack" }, about));
}

/** @param {Message} message */
export function payloadBadges(message) {
  return [
    maskingBadge(message),
    message.truncated && badge("Truncated at 256 KiB", "warning"),
    message.payload_encoding === "base64" && badge("base64"),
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
  const show = (value) => {
    const text = asText(value);
    return typeof value === "object" && /^[[{]/.test(text) ? jsonView(text) : code(text);
  };
  return facts(entries.map(([name, value]) => [name, show(value)]));
}
