import { api } from "../../api/client.js";
import { queuePath } from "../../api/paths.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { card } from "../../ui/layout.js";
import { empty } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { QUEUE_COLUMNS } from "../queues/columns.js";

/** @import { Paged, Queue } from "../../api/types.js" */

const WORST = { needs_attention: true, sort: "attention", sort_reverse: true, page: 1, page_size: 6 };
const ALL_OF_THEM = "#/queues?needs_attention=true&sort=attention&reverse=true";
/** Slower than the rest, since the broker has to look at every queue to sort them. */
const REFRESH_MS = 15_000;

/**
 * The queues in which the broker finds a problem, the worst first.
 * @param {import("../../app/page.js").Page} page
 */
export function attentionCard(page) {
  const { name, vhost, state, ready, inFlight, dead, oldest, consumers } = QUEUE_COLUMNS;
  /** @type {import("../../app/feed.js").Feed<Paged<Queue>>} */
  const feed = page.watch(() => api.get("/queues", WORST), REFRESH_MS);
  const content = feed.view(({ items, filtered_count }) => [
    table({
      label: "Queues that need a look",
      columns: [name, vhost, state, ready, inFlight, dead, oldest, consumers],
      rows: items,
      key: queuePath,
      whenEmpty: empty("No queue looks stuck"),
    }),
    filtered_count > items.length && h("a", { href: ALL_OF_THEM }, `And ${count(filtered_count - items.length)} more`),
  ]);
  const byAge = h("a", { href: "#/queues?sort=oldest_message_age_seconds&reverse=true" }, "All queues, oldest first");
  return card("Needs a look", content, byAge);
}
