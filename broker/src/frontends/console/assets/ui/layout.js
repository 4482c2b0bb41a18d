import { classes, h } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @param {string} title
 * @param {Child} [subtitle]
 * @param {Child} [buttons]
 */
export function pageHeader(title, subtitle, buttons) {
  const words = h("div", {}, h("h1", {}, title), subtitle && h("p", { class: "subtitle" }, subtitle));
  return h("header", { class: "page-header" }, words, buttons && h("div", { class: "buttons" }, buttons));
}

/**
 * @param {string} title
 * @param {string} href
 */
export function backLink(title, href) {
  return h("a", { class: "back", href }, title);
}

/**
 * @param {string | null} title
 * @param {Child} content
 * @param {Child} [aside] Sits opposite the title.
 */
export function card(title, content, aside) {
  const header = title && h("header", {}, h("h2", {}, title), aside);
  return h("section", { class: "card stack", "aria-label": title }, header, content);
}

/** @param {Child[]} children */
export function sideBySide(...children) {
  return h("div", { class: "side-by-side" }, children);
}

/** @param {{ label: string, value: string, hint?: Child, tone?: "warning" | "error" | false }[]} figures */
export function tiles(figures) {
  const tile = figures.map(({ label, value, hint, tone }) =>
    h(
      "div",
      { class: classes("tile", tone) },
      h("dt", {}, label),
      h("dd", {}, h("b", {}, value), h("small", {}, hint)),
    ),
  );
  return h("dl", { class: "tiles" }, tile);
}

/**
 * Names with their values. One whose value is false, null or absent is left out.
 * @param {[string, Child][]} entries
 */
export function facts(entries) {
  const known = entries.filter(([, value]) => value !== false && value !== null && value !== undefined);
  return h(
    "dl",
    { class: "facts" },
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/**
 * Tabs are links, so that each has a URL.
 * @param {string} label
 * @param {{ title: Child, href: string, isCurrent: boolean }[]} choices
 * @param {"underlined" | "segmented"} look
 */
export function tabs(label, choices, look = "underlined") {
  const links = choices.map(({ title, href, isCurrent }) =>
    h("a", { href, "aria-current": isCurrent && "page" }, title),
  );
  return h("nav", { class: `tabs ${look}`, "aria-label": label }, links);
}
