import { api } from "../api/client.js";
import { h } from "../lib/dom.js";
import { asText } from "../lib/format.js";
import { button } from "../ui/button.js";
import { filterMenu, searchBox } from "../ui/filters.js";
import { card, pageHeader } from "../ui/layout.js";
import { empty } from "../ui/notice.js";
import { table } from "../ui/table.js";
import { badge, time } from "../ui/text.js";

/** @import { AuditRecord } from "../api/types.js" */

const PAGE_SIZE = 50;

const ACTIONS = Object.entries({
  read: ["unmasked", "destructive"],
  message: ["delete", "ready"],
  move: ["start", "cancel"],
  queue: ["purge", "delete"],
  exchange: ["delete"],
  binding: ["delete"],
  vhost: ["delete"],
  connection: ["close"],
  policy: ["put", "delete"],
  user: ["put", "delete"],
  permission: ["put", "delete"],
  grant: ["put", "delete"],
  rule: ["put", "delete"],
  key: ["put", "delete"],
  definitions: ["import", "export"],
}).flatMap(([subject, verbs]) => verbs.map((verb) => `${subject}.${verb}`));

/** @type {import("../ui/table.js").Column<AuditRecord>[]} */
const COLUMNS = [
  { title: "When", cell: (record) => time(record.time) },
  { title: "Who", cell: (record) => record.user },
  { title: "Action", cell: ({ action }) => badge(action, action.startsWith("read.") ? "warning" : undefined) },
  { title: "Vhost", cell: (record) => record.vhost },
  { title: "Object", cell: ({ object, detail }) => [object, detail && h("small", {}, asText(detail))] },
  { title: "Reason", cell: (record) => record.reason },
];

/** @type {import("../app/sections.js").View} */
export function auditView(page) {
  /** @type {import("../app/feed.js").Feed<AuditRecord[]>} */
  const feed = page.watch(() => {
    const { user, action, before } = page.query;
    // One more than is shown tells whether there is another page.
    return api.get("/audit", { limit: PAGE_SIZE + 1, user, action, before });
  });
  /** @param {Record<string, string>} changes */
  const change = (changes) => {
    page.remember({ before: "", ...changes });
    return feed.refresh();
  };
  const toolbar = h(
    "div",
    { class: "toolbar" },
    searchBox("Exact user name", page.query.user, (user) => change({ user })),
    filterMenu("Action", [["", "All actions"], ...ACTIONS], page.query.action, (action) => change({ action })),
  );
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
    pageHeader("Audit", "Who did what, when and why, newest first. It holds no message contents."),
    card(null, [toolbar, results]),
  ];
}
