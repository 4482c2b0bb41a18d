import { ApiError } from "../api/client.js";
import { h } from "../lib/dom.js";
import { errorText } from "../lib/format.js";
import { button } from "./button.js";
import { icon } from "./icons.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @typedef {"info" | "success" | "warning" | "error"} Tone
 */

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {Child} [text]
 * @param {Child} [action]
 */
export function notice(tone, title, text, action) {
  const words = h("div", { class: "notice-words" }, h("strong", {}, title), text && h("div", {}, text));
  return h("div", { class: `notice ${tone}`, role: tone === "error" ? "alert" : "note" }, icon(tone), words, action);
}

/** @param {string[]} sentences The broker's own. */
export function warningNotices(sentences) {
  return sentences.map((sentence) => notice("warning", sentence));
}

/**
 * Stands in for content that could not be loaded.
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function failure(error, retry) {
  const status = error instanceof ApiError ? error.status : 0;
  if (status === 403) return notice("info", "You lack the right to see this", errorText(error));
  if (status === 404) return notice("warning", "Not found", errorText(error));
  return notice("error", "This could not be loaded", errorText(error), button("Try again", retry));
}

export function loading() {
  return h("p", { class: "empty loading" }, "Loading…");
}

/**
 * @param {string} title
 * @param {Child} [hint]
 */
export function empty(title, hint) {
  return h("p", { class: "empty" }, h("strong", {}, title), hint);
}
