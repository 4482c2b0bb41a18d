import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { card } from "../../ui/layout.js";
import { empty } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { QUEUE_COLUMNS } from "../queues/columns.js";
import { diagnose } from "../queues/diagnosis.js";

/** @import { Queue } from "../../api/types.js" */

const CANDIDATES = 100;
const MOST_SHOWN = 6;
const BY_AGE = "oldest_message_age_seconds";

/**
 * Of the queues whose messages have waited longest, those that look stuck.
 * @param {import("../../app/page.js").Page} page
 */
export function attentionCard(page) {
  /** @type {import("../../app/feed.js").Feed<import("../../api/types.js").Paged<Queue>>} */
  const feed = page.watch(() =>
    api.get("/queues", { page: 1, page_size: CANDIDATES, sort: BY_AGE, sort_reverse: true }),
  );
  const { name, vhost, state, ready, inFlight, dead, oldest, consumers } = QUEUE_COLUMNS;
  const content = feed.view(({ items, page_count }) =>
    table({
      label: "Queues that need a look",
      columns: [name, vhost, state, ready, inFlight, dead, oldest, consumers],
      rows: items.filter((queue) => diagnose(queue).length > 0).slice(0, MOST_SHOWN),
      key: (queue) => [queue.vhost, queue.name],
      whenEmpty: empty(
        "No queue looks stuck",
        page_count > 1 && `The ${CANDIDATES} with the oldest messages were checked.`,
      ),
    }),
  );
  return card(
    "Needs a look",
    content,
    h("a", { href: `#/queues?sort=${BY_AGE}&reverse=true` }, "All queues, oldest first"),
  );
}
