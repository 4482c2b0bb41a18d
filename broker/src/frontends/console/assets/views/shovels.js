import { api } from "../api/client.js";
import { h } from "../lib/dom.js";
import { confirmCancel, moveName, movePath, progressBar } from "../messages/move-progress.js";
import { rowButtons } from "../ui/button.js";
import { collection } from "../ui/collection.js";
import { pageHeader } from "../ui/layout.js";
import { exchangeLink, queueLink } from "../ui/links.js";
import { badge, code, time } from "../ui/text.js";

/** @import { Move } from "../api/message-types.js" */

/** @type {import("../ui/table.js").Column<Move>[]} */
const COLUMNS = [
  {
    title: "From",
    cell: ({ vhost, queue, from }) => [
      queueLink({ vhost, name: queue }),
      h("small", {}, `${from} messages, in ${vhost}`),
    ],
  },
  { title: "To", cell: destination },
  {
    title: "State",
    cell: (move) => [badge(move.state, move.state === "running" ? "info" : "error"), h("small", {}, move.summary)],
  },
  { title: "Progress", cell: progressBar },
  { title: "Started", cell: (move) => [time(move.started_at), h("small", {}, `by ${move.user}`)] },
  { title: "Reason", cell: (move) => move.reason },
  {
    title: "",
    kind: "tight",
    cell: (move) =>
      move.may_cancel &&
      rowButtons(
        `the ${moveName(move)}`,
        move.state === "running"
          ? { Cancel: () => confirmCancel(move) }
          : { Dismiss: () => api.delete(movePath(move)) },
      ),
  },
];

/** @type {import("../app/sections.js").View} */
export const shovelsView = (page) => [
  pageHeader("Shovels", "Moves, replays and deletions that are running or have stopped. One that is done disappears."),
  collection(page, {
    address: "/moves",
    label: "moves",
    columns: COLUMNS,
    key: movePath,
    hint: "Start one with Move on a queue's page.",
    intervalMs: 1000,
  }),
];

/** @param {Move} move */
function destination({ kind, to_vhost: vhost, to_queue, to_exchange, routing_key }) {
  if (kind === "replay") return "Where each died";
  if (kind === "delete") return badge("deleted", "error");
  if (to_queue !== null) return [queueLink({ vhost, name: to_queue }), h("small", {}, `queue in ${vhost}`)];
  const key = routing_key === null ? "their own keys" : code(routing_key);
  return [exchangeLink({ vhost, name: to_exchange ?? "" }), h("small", {}, `exchange in ${vhost}, by `, key)];
}
