import { h } from "../lib/dom.js";
import { options } from "./fields.js";

const TYPING_PAUSE_MS = 150;

/**
 * @param {string} label
 * @param {string | undefined} value
 * @param {(text: string) => void} onChange
 */
export function searchBox(label, value, onChange) {
  const oninput = afterTyping(onChange);
  return h("input", { type: "search", value, placeholder: label, "aria-label": label, spellcheck: "false", oninput });
}

/**
 * An input's handler, which waits for a pause in the typing.
 * @param {(text: string) => void} onChange
 */
export function afterTyping(onChange) {
  let pause = 0;
  return (/** @type {{ target: HTMLInputElement }} */ { target }) => {
    clearTimeout(pause);
    pause = setTimeout(() => onChange(target.value), TYPING_PAUSE_MS);
  };
}

/**
 * @param {string} label
 * @param {import("./fields.js").Choice[]} choices
 * @param {string | undefined} value
 * @param {(value: string) => void} onChange
 */
export function filterMenu(label, choices, value, onChange) {
  const menu = h("select", { "aria-label": label }, options(choices, value));
  menu.onchange = () => onChange(menu.value);
  return menu;
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => void} onChange
 */
export function filterSwitch(label, checked, onChange) {
  const box = h("input", { type: "checkbox", checked });
  box.onchange = () => onChange(box.checked);
  return h("label", { class: "check" }, box, label);
}
