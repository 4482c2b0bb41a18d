import { ifPermitted, vhostsWhere } from "../../app/rights.js";
import { button } from "../../ui/button.js";
import { pageHeader } from "../../ui/layout.js";
import { pagedList } from "../../ui/paged-list.js";
import { QUEUE_COLUMNS } from "./columns.js";
import { openNewQueue, openNewStream } from "./create.js";

/** @import { View } from "../../app/sections.js" */

const {
  name,
  vhost,
  state,
  owner,
  messages,
  ready,
  inFlight,
  delayed,
  dead,
  consumers,
  publishes,
  acks,
  size,
  oldest,
} = QUEUE_COLUMNS;

/** @type {View} */
export const queuesView = (page) => [
  pageHeader(
    "Queues",
    "Sort by Oldest to find the one that is stuck.",
    creationButton(page, "New queue", openNewQueue),
  ),
  pagedList(
    page,
    { address: "/queues", byVhost: true, switches: { needs_attention: "Needs a look" } },
    {
      label: "Queues",
      columns: [name, vhost, state, ready, inFlight, delayed, dead, oldest, consumers, publishes, acks],
      hint: "Create one here, or declare one from a client.",
    },
  ),
];

/** @type {View} */
export const streamsView = (page) => [
  pageHeader(
    "Streams",
    "Logs that keep their messages when they are read.",
    creationButton(page, "New stream", openNewStream),
  ),
  pagedList(
    page,
    { address: "/queues", byVhost: true, query: { type: "stream" } },
    {
      label: "Streams",
      columns: [name, vhost, state, owner, messages, size, oldest, consumers, publishes],
      hint: "Create one here, or declare a queue with x-queue-type: stream.",
    },
  ),
];

/**
 * @param {import("../../app/page.js").Page} page
 * @param {string} label
 * @param {typeof openNewQueue} open
 */
function creationButton(page, label, open) {
  const create = () => open(vhostsWhere(page.user, "configure"), page.query.vhost);
  return ifPermitted(page, "configure", button(label, create, { kind: "primary" }));
}
