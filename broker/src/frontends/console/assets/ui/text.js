import { classes, h } from "../lib/dom.js";
import { asText, count, dateAndClock } from "../lib/format.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @param {string} label
 * @param {import("./notice.js").Tone} [tone]
 */
export function badge(label, tone) {
  return h("span", { class: classes("badge", tone) }, label);
}

/**
 * A badge for each label that is true.
 * @param {Record<string, boolean>} labels
 */
export function flags(labels) {
  return Object.keys(labels).map((label) => labels[label] && badge(label));
}

/** @param {string} text */
export function code(text) {
  return h("code", {}, text);
}

/** @param {Child} text */
export function muted(text) {
  return h("span", { class: "muted" }, text);
}

/** @param {string[]} names */
export function codeList(names) {
  return firstOf(names.map(code), names.length);
}

/**
 * The start of a list, and how much is left of it.
 * @param {Child[]} items
 * @param {number} total
 */
export function firstOf(items, total) {
  const rest = total - items.length;
  return [items.map((item, index) => [index > 0 && ", ", item]), rest > 0 && ` and ${count(rest)} more`];
}

/**
 * Warnings in a table's cell.
 * @param {string[]} sentences
 */
export function warningLines(sentences) {
  return sentences.map((sentence) => h("div", { class: "warning-line warning" }, icon("warning"), sentence));
}

/**
 * Arguments or a policy's definition; null if there are none.
 * @param {Record<string, unknown> | null} values
 */
export function pairs(values) {
  const items = Object.entries(values ?? {}).map(([name, value]) => code(`${name}: ${asText(value)}`));
  return items.length > 0 ? h("span", { class: "pairs" }, items) : null;
}

/**
 * Local time, with UTC on hover.
 * @param {string | number | null | undefined} moment RFC 3339, or milliseconds since 1970.
 */
export function time(moment) {
  if (moment === null || moment === undefined) return null;
  const date = new Date(moment);
  if (Number.isNaN(date.getTime())) return String(moment);
  return h("time", { datetime: date.toISOString(), title: date.toISOString() }, dateAndClock(date));
}
