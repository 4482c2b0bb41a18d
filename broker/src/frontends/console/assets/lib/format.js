import { stringifyJson } from "./json.js";

export const NOTHING = "–";

const WHOLE = new Intl.NumberFormat("en");
const ONE_DECIMAL = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 2 });
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/** @typedef {number | null | undefined} Figure Absent while a queue or a node is down. */

/** @param {Figure} value */
export function count(value) {
  return typeof value === "number" ? WHOLE.format(value) : NOTHING;
}

/** @param {number} value */
export function compact(value) {
  return COMPACT.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {Figure} value */
export function rate(value) {
  if (typeof value !== "number") return NOTHING;
  return `${ONE_DECIMAL.format(value < 100 ? value : Math.round(value))}/s`;
}

/** @param {Figure} bytes */
export function size(bytes) {
  if (typeof bytes !== "number") return NOTHING;
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  return `${ONE_DECIMAL.format(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}

/** @param {Figure} seconds */
export function duration(seconds) {
  if (typeof seconds !== "number") return NOTHING;
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${Math.floor(seconds)}s`;
  if (hours < 1) return `${minutes}m ${Math.floor(seconds % 60)}s`;
  if (hours < 24) return `${hours}h ${minutes % 60}m`;
  return `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/** @param {Date} date */
export function clock(date) {
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoDigits).join(":");
}

/** @param {Date} date */
export function dateAndClock(date) {
  return `${[date.getFullYear(), date.getMonth() + 1, date.getDate()].map(twoDigits).join("-")} ${clock(date)}`;
}

/** @param {unknown} value */
export function asText(value) {
  return typeof value === "string" ? value : stringifyJson(value);
}

/** @param {string} name */
export function exchangeName(name) {
  return name === "" ? "(default)" : name;
}

/** @param {unknown} error */
export function errorText(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {number} value */
function twoDigits(value) {
  return String(value).padStart(2, "0");
}
