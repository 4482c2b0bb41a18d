import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { count, exchangeName, size } from "../../lib/format.js";
import { morph } from "../../lib/morph.js";
import { button } from "../../ui/button.js";
import { queueLink } from "../../ui/links.js";
import { empty } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { code, muted, time } from "../../ui/text.js";
import { actionButtons } from "./actions.js";

/**
 * @import { FailedPage, FailedPublish, OutboxLevels } from "../../api/admin-types.js"
 * @import { Feed } from "../../app/feed.js"
 * @import { Page } from "../../app/page.js"
 */

const PAGE_SIZE = 50;

/** @type {import("../../ui/table.js").Column<FailedPublish>[]} */
const COLUMNS = [
  { title: "", kind: "tight", cell: tickBox },
  { title: "Failed", cell: (publish) => time(publish.failed_at) },
  { title: "Why", cell: cause },
  { title: "Vhost", cell: (publish) => publish.vhost },
  { title: "Exchange", cell: (publish) => exchangeName(publish.exchange) },
  { title: "Routing key", cell: (publish) => code(publish.routing_key) },
  { title: "Message", cell: (publish) => code(publish.message_id) },
  { title: "Size", kind: "number", cell: (publish) => size(publish.size) },
];

/**
 * The failed publishes, oldest first, with what may be done to a selection or to all.
 * @param {Page} page
 * @param {Feed<OutboxLevels>} levels
 */
export function failedPublishes(page, levels) {
  /** @type {Feed<FailedPage>} */
  const feed = page.watch(() => loadPage(page));
  /** @param {string} after */
  const turnTo = (after) => {
    page.remember({ after });
    return feed.refresh();
  };
  const list = feed.view(({ failed: rows, next }) => [
    table({
      label: "Failed publishes",
      columns: COLUMNS,
      rows,
      key: (publish) => publish.id,
      whenEmpty: empty("No failed publishes", "One that no queue takes is kept here."),
    }),
    (next !== null || page.query.after) && pager(next, turnTo),
  ]);
  return [selectionBar(list, feed, levels), list];
}

/**
 * @param {Page} page
 * @returns {Promise<FailedPage>}
 */
async function loadPage(page) {
  const { after } = page.query;
  /** @type {FailedPage} */
  const answer = await api.get("/outbox/failed", { after, limit: PAGE_SIZE });
  const isPastTheEnd = after && answer.failed.length === 0;
  if (!isPastTheEnd) return answer;
  page.remember({ after: "" });
  return loadPage(page);
}

/**
 * The boxes themselves hold the selection: a row keeps its own through a refresh, and takes it along when it goes.
 * @param {HTMLElement} list
 * @param {Feed<FailedPage>} feed
 * @param {Feed<OutboxLevels>} levels
 */
function selectionBar(list, feed, levels) {
  const boxes = () => [...list.querySelectorAll("input")];
  const boxOfAll = h("input", { type: "checkbox" });
  const selectAll = h("label", { class: "check" }, boxOfAll, "Select all that are shown");
  const buttons = h("div", { class: "buttons bulk" });
  const bar = h("div", { class: "toolbar spread" }, selectAll, buttons);

  function showSelection() {
    const ids = boxes().flatMap((box) => (box.checked ? [Number(box.value)] : []));
    const all = levels.data;
    bar.hidden = boxes().length === 0;
    boxOfAll.checked = ids.length > 0 && ids.length === boxes().length;
    boxOfAll.indeterminate = ids.length > 0 && !boxOfAll.checked;
    if (ids.length > 0) morph(buttons, [muted(`${count(ids.length)} selected`), actionButtons({ ids }, ids.length)]);
    else morph(buttons, all && all.failed > 0 && actionButtons({ up_to: all.last_failed_id }, all.failed));
  }

  boxOfAll.onchange = () => {
    for (const box of boxes()) box.checked = boxOfAll.checked;
    showSelection();
  };
  list.onchange = showSelection;
  feed.subscribe(showSelection);
  levels.subscribe(showSelection);
  return bar;
}

/** @param {FailedPublish} publish */
function tickBox({ id }) {
  const box = h("input", { type: "checkbox", value: id, "aria-label": "Select this publish" });
  return h("label", { class: "check" }, box);
}

/** @param {FailedPublish} publish */
function cause({ reason, vhost, queue }) {
  const refuser = queue !== null && h("small", {}, "Refused by ", queueLink({ vhost, name: queue }));
  return h("div", { class: "prose" }, reason, refuser);
}

/**
 * @param {number | null} next
 * @param {(after: string) => unknown} turnTo
 */
function pager(next, turnTo) {
  return h(
    "div",
    { class: "pager" },
    button("Oldest", () => turnTo("")),
    button("Newer", () => turnTo(String(next)), { denied: next === null && "There are no newer ones." }),
  );
}
