import { api } from "../api/client.js";
import { h } from "../lib/dom.js";
import { movePath, progressBar } from "../messages/move-progress.js";
import { rowButtons } from "../ui/button.js";
import { collection } from "../ui/collection.js";
import { confirmDeletion } from "../ui/dialog.js";
import { pageHeader } from "../ui/layout.js";
import { exchangeLink, queueLink } from "../ui/links.js";
import { badge, code, time } from "../ui/text.js";

/** @import { Move } from "../api/types.js" */

/** @type {import("../ui/table.js").Column<Move>[]} */
const COLUMNS = [
  { title: "From", cell: ({ vhost, queue }) => [queueLink({ vhost, name: queue }), h("small", {}, `in ${vhost}`)] },
  { title: "To", cell: destination },
  {
    title: "State",
    cell: (move) => [
      badge(move.state, move.state === "running" ? "info" : "error"),
      h("small", {}, move.stopped_because),
    ],
  },
  { title: "Progress", cell: progressBar },
  { title: "Started", cell: (move) => [time(move.started_at), h("small", {}, `by ${move.user}`)] },
  { title: "Reason", cell: (move) => move.reason },
  {
    title: "",
    kind: "tight",
    cell: (move) =>
      rowButtons(
        `the move from ${move.queue}`,
        move.state === "running"
          ? { Cancel: () => confirmCancel(move) }
          : { Dismiss: () => api.delete(movePath(move)) },
      ),
  },
];

/** @type {import("../app/sections.js").View} */
export const shovelsView = (page) => [
  pageHeader("Shovels", "Moves that are running or have stopped. One that is done disappears."),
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
function destination({ to_vhost: vhost, to_queue, to_exchange, routing_key }) {
  if (to_queue !== null) return [queueLink({ vhost, name: to_queue }), h("small", {}, `queue in ${vhost}`)];
  const key = routing_key === null ? "their own keys" : code(routing_key);
  return [exchangeLink({ vhost, name: to_exchange ?? "" }), h("small", {}, `exchange in ${vhost}, by `, key)];
}

/** @param {Move} move */
function confirmCancel(move) {
  confirmDeletion({
    action: "Cancel the move",
    consequence: ["What has been moved stays at the destination, and the rest stays in ", code(move.queue), "."],
    address: movePath(move),
    done: "Cancelled the move.",
  });
}
