import { api, ApiError } from "../api/client.js";
import { namesAt } from "../api/paths.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { path } from "../lib/url.js";
import { button } from "./button.js";
import { options } from "./fields.js";
import { filterMenu, filterSwitch, searchBox } from "./filters.js";
import { card } from "./layout.js";
import { empty } from "./notice.js";
import { table } from "./table.js";
import { muted } from "./text.js";

/**
 * @import { Paged } from "../api/types.js"
 * @import { Page } from "../app/page.js"
 */

/**
 * @typedef {object} Source
 * @property {string} address
 * @property {boolean} [byVhost]
 * @property {Record<string, string>} [query]
 * @property {string} [searchBy] The parameter that the search box fills, if it is not `name`. It takes no regex.
 * @property {Record<string, string>} [switches] The labels of parameters that narrow the list when they are true.
 */

const PAGE_SIZE = 50;

/**
 * A table that the broker searches, sorts and pages, so that its cost here does not grow with the number of rows.
 * @template {import("../api/types.js").Named} Row
 * @param {Page} page
 * @param {Source} source
 * @param {object} look
 * @param {string} look.label
 * @param {import("./table.js").Column<Row>[]} look.columns
 * @param {string} look.hint For an empty list.
 * @param {string} [look.searchLabel]
 * @param {(answer: Paged<Row>) => import("../lib/dom.js").Child} [look.above] Drawn over the table.
 */
export function pagedList(page, source, { label, columns, hint, searchLabel, above }) {
  /** @type {import("../app/feed.js").Feed<Paged<Row>>} */
  const feed = page.watch(() => loadPage(page, source));
  /** @param {Record<string, string>} changes */
  const change = (changes) => {
    page.remember({ page: "", ...changes });
    void feed.refresh();
  };
  const noun = label.toLowerCase();
  const switches = Object.entries({ ...(!source.searchBy && { regex: "Regex" }), ...source.switches });
  const toolbar = h(
    "div",
    { class: "toolbar" },
    searchBox(searchLabel ?? `Search ${noun}`, page.query.name, (name) => change({ name })),
    switches.map(([parameter, title]) =>
      filterSwitch(title, Boolean(page.query[parameter]), (isOn) => change({ [parameter]: isOn ? "true" : "" })),
    ),
    source.byVhost && vhostMenu(page.query.vhost, (vhost) => change({ vhost })),
  );
  const results = feed.view((answer) => {
    const { name, sort = "name", reverse } = page.query;
    /** @type {import("./table.js").Sorting} */
    const sorting = {
      field: sort,
      isReversed: Boolean(reverse),
      choose: (field, isReversed) => change({ sort: field, reverse: isReversed ? "true" : "" }),
    };
    const isNarrowed = name || Object.values(switchesOf(page, source)).some(Boolean);
    const whenEmpty = isNarrowed ? empty(`No ${noun} match`, "Try another search.") : empty(`No ${noun}`, hint);
    return [
      above?.(answer),
      table({ label, columns, rows: answer.items, key: (row) => [row.vhost, row.name], whenEmpty, sorting }),
      answer.items.length > 0 && pager(answer, (number) => change({ page: String(number) })),
    ];
  });
  return card(null, [toolbar, results]);
}

/**
 * @param {Page} page
 * @param {Source} source
 * @returns {Promise<Paged<any>>}
 */
async function loadPage(page, source) {
  const { vhost, name, regex, sort = "name", reverse } = page.query;
  const number = page.query.page || "1";
  const address = source.address + (vhost && source.byVhost ? path`/${vhost}` : "");
  const search = source.searchBy ? { [source.searchBy]: name } : { name, use_regex: regex };
  const query = { page: number, page_size: PAGE_SIZE, ...search, sort, sort_reverse: reverse };
  try {
    return await api.get(address, { ...query, ...switchesOf(page, source), ...source.query });
  } catch (error) {
    const mayBePastTheEnd = error instanceof ApiError && error.status === 400 && number !== "1";
    if (!mayBePastTheEnd) throw error;
    page.remember({ page: "" });
    return loadPage(page, source);
  }
}

/**
 * @param {Page} page
 * @param {Source} source
 */
function switchesOf(page, { switches = {} }) {
  return Object.fromEntries(Object.keys(switches).map((parameter) => [parameter, page.query[parameter]]));
}

/**
 * @param {string | undefined} chosen
 * @param {(vhost: string) => void} onChange
 */
function vhostMenu(chosen, onChange) {
  const menu = filterMenu("Vhost", [["", "All vhosts"], ...(chosen ? [chosen] : [])], chosen, onChange);
  // If this fails then so does the list, which says why.
  namesAt("/vhosts").then(
    (names) => menu.append(...options(names.filter((name) => name !== chosen))),
    () => undefined,
  );
  return menu;
}

/**
 * @param {Paged<unknown>} answer
 * @param {(page: number) => void} turnTo
 */
function pager({ items, page, page_size, page_count, filtered_count }, turnTo) {
  const skipped = (page - 1) * page_size;
  return h(
    "div",
    { class: "pager" },
    muted(`${count(skipped + 1)}–${count(skipped + items.length)} of ${count(filtered_count)}`),
    page_count > 1 && [
      button("Previous", () => turnTo(page - 1), { denied: page === 1 && "This is the first page." }),
      button("Next", () => turnTo(page + 1), { denied: page === page_count && "This is the last page." }),
    ],
  );
}
