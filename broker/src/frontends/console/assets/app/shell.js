import { h } from "../lib/dom.js";
import { focusQuietly } from "../lib/morph.js";
import { button } from "../ui/button.js";
import { icon } from "../ui/icons.js";
import { SECTIONS } from "./sections.js";
import { holds } from "./tags.js";
import { switchTheme } from "./theme.js";

/** @import { User } from "../api/admin-types.js" */

export function brand() {
  return h("div", { class: "brand" }, h("img", { src: "console/logo.svg", alt: "", width: 28, height: 28 }), "Postern");
}

/**
 * The frame around every view.
 * @param {User} user
 * @param {() => Promise<void>} logOut
 * @param {HTMLElement} main
 */
export function shell(user, logOut, main) {
  const sidebar = h("aside", { class: "sidebar" }, brand(), navigation(user), account(user, logOut));
  const skip = h("button", { class: "button skip", onclick: () => focusQuietly(main) }, "Skip to the content");
  return h("div", { class: "shell" }, skip, sidebar, main);
}

/** @param {User} user */
function navigation(user) {
  const open = SECTIONS.filter((section) => holds(user, section.needs));
  const groups = [...Map.groupBy(open, (section) => section.group)].map(([group, sections]) => [
    group && h("div", { class: "nav-group" }, group),
    sections.map(({ id, title }) => h("a", { href: `#/${id}`, "data-section": id }, icon(id), title)),
  ]);
  return h("nav", { "aria-label": "Sections" }, groups);
}

/**
 * @param {User} user
 * @param {() => Promise<void>} logOut
 */
function account({ name, tags }, logOut) {
  return h(
    "div",
    { class: "account" },
    h("div", {}, h("strong", { title: name }, name), h("small", {}, tags.join(", ") || "no tags")),
    button(icon("theme"), switchTheme, { kind: "quiet", name: "Switch between light and dark" }),
    button(icon("logout"), logOut, { kind: "quiet", name: "Log out" }),
  );
}
