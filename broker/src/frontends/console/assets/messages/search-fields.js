import { h } from "../lib/dom.js";
import { dateAndClock } from "../lib/format.js";
import { fieldRow, menuField, textField } from "../ui/fields.js";
import { STATES } from "./states.js";

/** @typedef {Partial<Record<string, string>>} Terms What is searched for, by the names of the fields and of the URL. */

const TIME = { type: "datetime-local", step: 1 };

/** @type {[name: string, label: string, options?: import("../ui/fields.js").FieldOptions][]} */
const COMMON = [
  ["text", "Text", { type: "search", placeholder: "In a body or a header" }],
  ["id", "Id", { placeholder: "Postern's, or the message_id" }],
  ["correlation_id", "Correlation id"],
];

/** @type {typeof COMMON} */
const RARER = [
  ["header", "Header"],
  ["header_value", "Header's value", { placeholder: "Any" }],
  ["json_path", "JSON path", { placeholder: "$.order.id" }],
  ["json_value", "Value at the path", { placeholder: "Any" }],
  ["since", "Published since", TIME],
  ["until", "Published until", TIME],
  ["died_in", "Died in", { placeholder: "A queue" }],
  ["reason", "Reason for dying", { placeholder: "rejected, expired, maxlen…" }],
  ["routing_key", "Routing key", { placeholder: "* is any text" }],
];

const NAMES = [...COMMON, ...RARER].map(([name]) => name);

/**
 * @param {Terms} terms
 * @param {boolean} hasStates
 */
export function searchFields(terms, hasStates) {
  /** @param {typeof COMMON} fields */
  const build = (fields) =>
    fields.map(([name, label, options]) => {
      const value = options === TIME && terms[name] ? localTime(terms[name]) : terms[name];
      return textField(fieldName(name), label, { ...options, value });
    });
  /** @type {import("../ui/fields.js").Choice[]} */
  const states = [["", "Any"], ...STATES.map(({ state, title }) => /** @type {[string, string]} */ ([state, title]))];
  const more = [h("summary", {}, "More to search by"), fieldRow(build(RARER))];
  return h(
    "div",
    { class: "stack own-line search-fields" },
    fieldRow(build(COMMON), hasStates && menuField("state", "State", states, { value: terms.state })),
    h("details", { open: RARER.some(([name]) => terms[name]) }, more),
  );
}

/**
 * Times become UTC, so that a link means the same in every zone.
 * @param {import("../ui/form.js").Values} values
 * @returns {Record<string, string>}
 */
export function termsOf(values) {
  const terms = Object.fromEntries(NAMES.map((name) => [name, values[fieldName(name)]]));
  if (terms.header_value && !terms.header) throw new Error("Name the header that should have this value.");
  if (terms.json_value && !terms.json_path) throw new Error("Give the JSON path that should have this value.");
  /** @type {(local: string, milliseconds: number) => string} */
  const utc = (local, milliseconds) => local && new Date(new Date(local).getTime() + milliseconds).toISOString();
  // Rows show whole seconds, so "until" takes in all of its second.
  return { ...terms, since: utc(terms.since, 0), until: utc(terms.until, 999), state: values.state ?? "" };
}

/**
 * @param {Terms} terms
 * @returns {import("../api/message-types.js").Filter | undefined} Nothing if every message would match.
 */
export function filterOf(terms) {
  const given = NAMES.filter((name) => terms[name]).map((name) => [name, terms[name]]);
  const { header, header_value, ...filter } = Object.fromEntries(given);
  if (header) filter.header = { name: header, value: header_value };
  return Object.keys(filter).length > 0 ? filter : undefined;
}

/**
 * The form's own `reason` is for the audit trail, and a field named `id` would hide the form's property.
 * @param {string} term
 */
function fieldName(term) {
  return `by-${term}`;
}

/** @param {string} moment */
function localTime(moment) {
  return dateAndClock(new Date(moment)).replace(" ", "T");
}
