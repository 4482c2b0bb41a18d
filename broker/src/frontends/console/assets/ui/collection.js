import { api } from "../api/client.js";
import { card } from "./layout.js";
import { empty } from "./notice.js";
import { table } from "./table.js";

/**
 * A short list from the API, shown whole and kept fresh.
 * @template Row
 * @param {import("../app/page.js").Page} page
 * @param {object} options
 * @param {string} options.address
 * @param {string} options.label
 * @param {import("./table.js").Column<Row>[]} options.columns
 * @param {(row: Row) => unknown} options.key
 * @param {string} options.hint For when it is empty.
 * @param {number} [options.intervalMs]
 */
export function collection(page, { address, label, columns, key, hint, intervalMs }) {
  const feed = page.watch(() => api.get(address, { details: true }), intervalMs);
  return card(
    null,
    feed.view((rows) => table({ label, columns, rows, key, whenEmpty: empty(`No ${label}`, hint) })),
  );
}
