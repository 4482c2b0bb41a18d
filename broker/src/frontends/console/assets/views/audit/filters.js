import { h } from "../../lib/dom.js";
import { dateAndClock } from "../../lib/format.js";
import { textField } from "../../ui/fields.js";
import { afterTyping, filterMenu, searchBox } from "../../ui/filters.js";

/**
 * @typedef {Partial<Record<string, string>>} Chosen
 * @typedef {(changes: Record<string, string>) => void} Change
 */

const DEFINED = ["put", "delete"];
const ACTIONS = Object.entries({
  read: ["unmasked", "destructive"],
  message: ["delete", "ready", "cancel"],
  move: ["start", "cancel"],
  outbox: ["replay", "discard"],
  queue: ["purge", "delete"],
  exchange: ["delete"],
  binding: ["delete"],
  connection: ["close"],
  vhost: DEFINED,
  policy: DEFINED,
  "operator-policy": DEFINED,
  schedule: DEFINED,
  webhook: ["put"],
  user: DEFINED,
  permission: DEFINED,
  "topic-permission": DEFINED,
  grant: DEFINED,
  rule: DEFINED,
  key: DEFINED,
  limit: DEFINED,
  parameter: DEFINED,
  definitions: ["import", "export"],
  node: ["join", "remove", "drain", "revive"],
  queues: ["rebalance"],
}).flatMap(([subject, verbs]) => verbs.map((verb) => `${subject}.${verb}`));

const OUTCOMES = ["done", "refused", "stopped", "cancelled", "unknown"];

const TEXTS = [
  { name: "object", label: "Object", placeholder: "Any part" },
  { name: "reason", label: "Reason", placeholder: "Any part" },
  { name: "user", label: "User", placeholder: "Exact name" },
  { name: "vhost", label: "Vhost", placeholder: "Exact name" },
];

/** The filters have the same names in the page's URL and in the API. */
export const FILTER_NAMES = ["search", "action", "outcome", "since", "until", ...TEXTS.map(({ name }) => name)];

/**
 * @param {Chosen} chosen
 * @param {Change} change
 */
export function auditFilters(chosen, change) {
  const broad = [
    searchBox("Search the audit trail", chosen.search, (search) => change({ search })),
    filterMenu("Action", [["", "All actions"], ...ACTIONS], chosen.action, (action) => change({ action })),
    filterMenu("Outcome", [["", "All outcomes"], ...OUTCOMES], chosen.outcome, (outcome) => change({ outcome })),
  ];
  const narrow = [
    TEXTS.map(({ name, label, placeholder }) =>
      textField(name, label, {
        placeholder,
        value: chosen[name],
        oninput: afterTyping((text) => change({ [name]: text })),
      }),
    ),
    timeFilter("since", "From", chosen, change),
    timeFilter("until", "Until", chosen, change),
  ];
  return [h("div", { class: "toolbar" }, broad), h("div", { class: "filter-fields" }, narrow)];
}

/**
 * Typed in the browser's zone, and kept in UTC so that the URL means the same to everyone.
 * @param {string} name
 * @param {string} label
 * @param {Chosen} chosen
 * @param {Change} change
 */
function timeFilter(name, label, chosen, change) {
  const moment = chosen[name];
  // Only minutes are typed, so the end takes in all of its own.
  const extraMs = name === "until" ? 59_999 : 0;
  const inUtc = (/** @type {string} */ local) => new Date(new Date(local).getTime() + extraMs).toISOString();
  return textField(name, label, {
    type: "datetime-local",
    max: "9999-12-31T23:59",
    value: moment && dateAndClock(new Date(moment)).slice(0, -":ss".length),
    oninput: afterTyping((local) => change({ [name]: local && inUtc(local) })),
  });
}
