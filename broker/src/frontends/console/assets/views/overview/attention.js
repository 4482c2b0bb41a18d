import { api } from "../../api/client.js";
import { queuePath } from "../../api/paths.js";
import { h } from "../../lib/dom.js";
import { card } from "../../ui/layout.js";
import { empty } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { muted } from "../../ui/text.js";
import { QUEUE_COLUMNS } from "../queues/columns.js";
import { diagnose } from "../queues/diagnosis.js";

/** @import { Paged, Queue } from "../../api/types.js" */

const CANDIDATES = 100;
const MOST_SHOWN = 6;
/** Slower than the rest, since the broker has to look at every queue to sort them. */
const REFRESH_MS = 15_000;
const BY_AGE = "oldest_message_age_seconds";

/**
 * The queues that look stuck, longest wait first.
 * @param {import("../../app/page.js").Page} page
 */
export function attentionCard(page) {
  const { name, vhost, state, ready, inFlight, dead, oldest, consumers } = QUEUE_COLUMNS;
  const content = page.watch(loadCandidates, REFRESH_MS).view(({ queues, areAll }) => {
    const stuck = queues.filter((queue) => diagnose(queue).length > 0);
    return [
      table({
        label: "Queues that need a look",
        columns: [name, vhost, state, ready, inFlight, dead, oldest, consumers],
        rows: stuck.slice(0, MOST_SHOWN),
        key: queuePath,
        whenEmpty: empty("No queue looks stuck", !areAll && `The ${CANDIDATES} with the oldest messages were checked.`),
      }),
      stuck.length > MOST_SHOWN && muted(`And ${areAll ? "" : "at least "}${stuck.length - MOST_SHOWN} more.`),
    ];
  });
  return card(
    "Needs a look",
    content,
    h("a", { href: `#/queues?sort=${BY_AGE}&reverse=true` }, "All queues, oldest first"),
  );
}

async function loadCandidates() {
  const { items, page_count } = await highestBy(BY_AGE);
  const areAll = page_count <= 1;
  // Dead messages have no age, so the first list may have missed their queues.
  const queues = areAll ? items : [...items, ...(await highestBy("messages_dead")).items];
  return { queues: [...new Map(queues.map((queue) => [queuePath(queue), queue])).values()], areAll };
}

/**
 * @param {string} sort
 * @returns {Promise<Paged<Queue>>}
 */
function highestBy(sort) {
  return api.get("/queues", { page: 1, page_size: CANDIDATES, sort, sort_reverse: true });
}
