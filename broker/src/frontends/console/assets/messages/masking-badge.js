import { classes, h, uniqueId } from "../lib/dom.js";
import { icon } from "../ui/icons.js";

/**
 * Says that a rule covers a message, and on hover or focus what it did.
 * @param {import("../api/types.js").Masking | null} masking
 */
export function maskingBadge(masking) {
  if (!masking) return null;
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

/** @param {import("../api/types.js").Masking} masking */
function explain({ unmasked, rules, fields, body_hidden }) {
  const ruleNames = rules.join(", ");
  if (unmasked)
    return [`These are the real values, which others see masked by: ${ruleNames}.`, "This read was audited."];
  const lines = fields.map((field) => `${field.in} ${field.name}: ${field.method}, by rule ${field.rule}`);
  if (body_hidden) lines.unshift(`The whole body is hidden: ${body_hidden}`);
  return lines.length > 0 ? lines : [`Covered by ${ruleNames}, but this message has none of the listed fields.`];
}
