import { h } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title Blank for a column of buttons.
 * @property {(row: Row) => Child} cell
 * @property {"number" | "wide" | "tight"} [kind]
 * @property {string} [sort] The field that the API sorts by.
 * @property {boolean} [isFigure] Whether that field is a number, though the column shows words.
 */

/** @typedef {{ field: string, isReversed: boolean, choose(field: string, isReversed: boolean): void }} Sorting */

/**
 * @template Row
 * @param {object} options
 * @param {string} options.label
 * @param {Column<Row>[]} options.columns
 * @param {Row[]} options.rows
 * @param {(row: Row) => unknown} options.key What tells a row from the others, from one refresh to the next.
 * @param {Child} options.whenEmpty
 * @param {Sorting} [options.sorting]
 */
export function table({ label, columns, rows, key, whenEmpty, sorting }) {
  if (rows.length === 0) return whenEmpty;
  const body = rows.map((row) => h("tr", { "data-key": JSON.stringify(key(row)) }, cells(columns, row)));
  return tableFrame(label, columns, h("tbody", {}, body), sorting);
}

/**
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Child} body
 * @param {Sorting} [sorting]
 */
export function tableFrame(label, columns, body, sorting) {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      columns.map((column) => heading(column, sorting)),
    ),
  );
  return h("div", { class: "table-frame", "data-key": "table" }, h("table", { "aria-label": label }, head, body));
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row} row
 */
export function cells(columns, row) {
  return columns.map(({ title, kind, cell }) => h("td", { class: kind, "data-title": title || null }, cell(row)));
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Sorting} [sorting]
 */
function heading({ title, kind, sort, isFigure = kind === "number" }, sorting) {
  const attributes = { scope: "col", class: kind };
  if (!sort || !sorting) return h("th", attributes, title || h("span", { class: "unseen" }, "Actions"));
  const isCurrent = sort === sorting.field;
  const order = isCurrent && (sorting.isReversed ? "descending" : "ascending");
  // Of figures, the largest is the interesting end.
  const onclick = () => sorting.choose(sort, isCurrent ? !sorting.isReversed : isFigure);
  return h("th", { ...attributes, "aria-sort": order }, h("button", { type: "button", onclick }, title));
}
