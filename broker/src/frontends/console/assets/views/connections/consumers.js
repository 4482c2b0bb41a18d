import { count } from "../../lib/format.js";
import { connectionLink, queueLink } from "../../ui/links.js";
import { empty } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { code, flags } from "../../ui/text.js";

/** @import { Consumer } from "../../api/types.js" */

/** @type {import("../../ui/table.js").Column<Consumer>[]} */
const COLUMNS = [
  {
    title: "Tag",
    cell: ({ consumer_tag, exclusive, ack_required }) => [
      code(consumer_tag),
      flags({ exclusive, "no ack": !ack_required }),
    ],
  },
  { title: "Queue", cell: (consumer) => queueLink(consumer.queue) },
  { title: "Connection", cell: (consumer) => connectionLink(consumer.channel_details.connection_name) },
  { title: "User", cell: (consumer) => consumer.channel_details.user },
  { title: "Node", cell: (consumer) => consumer.channel_details.node },
  {
    title: "Prefetch",
    kind: "number",
    cell: ({ prefetch_count }) => (prefetch_count ? count(prefetch_count) : "no limit"),
  },
  {
    title: "Unacknowledged",
    kind: "number",
    sort: "unacknowledged",
    cell: (consumer) => count(consumer.messages_unacknowledged),
  },
];

/**
 * Those that hold the most come first, unless the page's URL says otherwise.
 * @param {Consumer[]} consumers
 * @param {import("../../app/page.js").Page} page
 */
export function consumerTable(consumers, page) {
  const isReversed = page.query.holding !== "least";
  const sign = isReversed ? -1 : 1;
  /** @type {import("../../ui/table.js").Sorting["choose"]} */
  const choose = (_, mostFirst) => {
    page.remember({ holding: mostFirst ? "" : "least" });
    page.refresh();
  };
  return table({
    label: "Consumers",
    columns: COLUMNS,
    rows: consumers.toSorted((one, other) => sign * (one.messages_unacknowledged - other.messages_unacknowledged)),
    sorting: { field: "unacknowledged", isReversed, choose },
    key: (consumer) => [consumer.channel_details.connection_name, consumer.consumer_tag],
    whenEmpty: empty("No subscriptions", "HTTP clients poll, and so are never listed here."),
  });
}
