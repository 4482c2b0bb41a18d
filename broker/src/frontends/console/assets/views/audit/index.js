import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { button } from "../../ui/button.js";
import { card, pageHeader } from "../../ui/layout.js";
import { empty } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { badge, muted, time } from "../../ui/text.js";
import { auditFilters, FILTER_NAMES } from "./filters.js";

/** @import { AuditOutcome, AuditRecord } from "../../api/admin-types.js" */

const PAGE_SIZE = 50;

/** @type {Partial<Record<AuditOutcome, import("../../ui/notice.js").Tone>>} */
const TONES = { done: "success", refused: "error", stopped: "warning" };

/** @type {import("../../ui/table.js").Column<AuditRecord>[]} */
const COLUMNS = [
  { title: "When", cell: (record) => time(record.time) },
  { title: "Who", cell: (record) => record.user },
  { title: "Action", cell: ({ action }) => badge(action, action.startsWith("read.") ? "warning" : undefined) },
  {
    title: "Object",
    cell: ({ vhost, object, detail }) => prose(object, vhost && muted(` in ${vhost}`), h("small", {}, detail)),
  },
  { title: "Outcome", cell: ({ outcome, error }) => prose(badge(outcome, TONES[outcome]), h("small", {}, error)) },
  { title: "Count", kind: "number", cell: (record) => record.count !== null && count(record.count) },
  { title: "Reason", cell: (record) => prose(record.reason) },
];

/**
 * Wraps even within a word, so that a long one pushes no column out of sight.
 * @param {import("../../lib/dom.js").Child[]} content
 */
function prose(...content) {
  return h("div", { class: "prose" }, content);
}

/** @type {import("../../app/sections.js").View} */
export function auditView(page) {
  /** @type {import("../../app/feed.js").Feed<AuditRecord[]>} */
  const feed = page.watch(() => {
    const filters = Object.fromEntries(FILTER_NAMES.map((name) => [name, page.query[name]]));
    // One more than is shown tells whether there is another page.
    return api.get("/audit", { ...filters, limit: PAGE_SIZE + 1, before: page.query.before });
  });
  /** @param {Record<string, string>} changes */
  const change = (changes) => {
    page.remember({ before: "", ...changes });
    return feed.refresh();
  };
  const results = feed.view((records) => {
    const rows = records.slice(0, PAGE_SIZE);
    const hasOlder = records.length > PAGE_SIZE;
    const pager = [
      button("Newest", () => change({})),
      button("Older", () => change({ before: rows[PAGE_SIZE - 1].id }), {
        denied: !hasOlder && "There are no older records.",
      }),
    ];
    return [
      table({
        label: "Audit records",
        columns: COLUMNS,
        rows,
        key: (record) => record.id,
        whenEmpty: empty("No such records"),
      }),
      (hasOlder || page.query.before) && h("div", { class: "pager" }, pager),
    ];
  });
  return [
    pageHeader("Audit", "Who did what, when, why and with what outcome, newest first. It holds no message contents."),
    card(null, [auditFilters(page.query, change), results]),
  ];
}
