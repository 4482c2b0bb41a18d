import { h } from "../lib/dom.js";
import { icon } from "./icons.js";

const SHOWN_MS = { success: 5000, info: 8000, warning: 12_000, error: 12_000 };
const MOST_SHOWN = 3;

export const toastArea = h("div", { class: "toasts", role: "status" });

/**
 * @param {string} text
 * @param {keyof typeof SHOWN_MS} tone
 */
export function toast(text, tone = "success") {
  const element = h("div", { class: `toast ${tone}` }, icon(tone), text);
  toastArea.append(element);
  if (toastArea.childElementCount > MOST_SHOWN) toastArea.firstElementChild?.remove();
  setTimeout(() => element.remove(), SHOWN_MS[tone]);
}

/** @param {string[]} sentences The broker's own. */
export function toastWarnings(sentences) {
  if (sentences.length > 0) toast(sentences.join(" "), "warning");
}
