import { classes, h, uniqueId } from "../lib/dom.js";
import { icon } from "../ui/icons.js";
import { hasSecrets } from "./unmasking.js";

/**
 * Says that a rule hides something in a message, and on hover or focus what.
 * @param {import("../api/message-types.js").Message} message
 */
export function maskingBadge(message) {
  const { masking } = message;
  if (!masking || !hasSecrets(message)) return null;
  const lines = explain(masking).map((line) => h("span", {}, line));
  const tip = h("span", { class: "tip", role: "tooltip", id: uniqueId() }, lines);
  const label = masking.unmasked ? "Unmasked" : masking.body_hidden ? "Body hidden" : "Masked";
  const attributes = { class: classes("badge", masking.unmasked ? "warning" : "info"), "aria-describedby": tip.id };
  const badge = h("span", { ...attributes, tabindex: 0 }, icon("masking"), label);
  // The tip is fixed to the window, since a table that scrolls sideways would clip it.
  const place = () => {
    const { left, top, bottom } = badge.getBoundingClientRect();
    const isLow = top > innerHeight / 2;
    tip.style.left = `${left}px`;
    tip.style.top = isLow ? "auto" : `${bottom}px`;
    tip.style.bottom = isLow ? `${innerHeight - top}px` : "auto";
  };
  badge.addEventListener("focus", place);
  return h("span", { class: "has-tip", onpointerenter: place }, badge, tip);
}

/** @param {import("../api/message-types.js").Masking} masking */
function explain({ unmasked, rules, fields, body_hidden }) {
  if (unmasked)
    return [`These are the real values, which others see masked by: ${rules.join(", ")}.`, "This read was audited."];
  const lines = fields.map((field) => {
    const place = field.in === "routing_key" ? "routing key" : `${field.in} ${field.name}`;
    return `${place}: ${field.method}, by rule ${field.rule}`;
  });
  return body_hidden ? [`The whole body is hidden: ${body_hidden}`, ...lines] : lines;
}
