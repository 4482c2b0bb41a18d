import { h } from "../../lib/dom.js";
import { button } from "../../ui/button.js";
import { collection } from "../../ui/collection.js";
import { pageHeader, tabs } from "../../ui/layout.js";
import { grants } from "./grants.js";
import { keys } from "./keys.js";
import { permissions } from "./permissions.js";
import { users } from "./users.js";

/**
 * @template Row
 * @typedef {object} AccessTab
 * @property {string} id
 * @property {string} title
 * @property {string} purpose
 * @property {{ label: string, open: () => unknown }} creation
 * @property {(self: import("../../api/admin-types.js").User) => Parameters<typeof collection<Row>>[1]} list
 */

/** @type {AccessTab<any>[]} */
const TABS = [users, permissions, grants, keys];

/** @type {import("../../app/sections.js").View} */
export function accessView(page, chosen) {
  const tab = TABS.find(({ id }) => id === chosen) ?? users;
  const choices = TABS.map(({ id, title }) => ({
    title,
    href: id ? `#/users/${id}` : "#/users",
    isCurrent: id === tab.id,
  }));
  return [
    pageHeader("Users and grants", null, button(tab.creation.label, tab.creation.open, { kind: "primary" })),
    tabs("Kinds of access", choices),
    h("p", { class: "muted" }, tab.purpose),
    collection(page, tab.list(page.user)),
  ];
}
