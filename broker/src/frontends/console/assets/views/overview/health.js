import { h } from "../../lib/dom.js";
import { count, duration, NOTHING, size } from "../../lib/format.js";
import { morph } from "../../lib/morph.js";
import { card } from "../../ui/layout.js";
import { empty, notice } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { badge, muted } from "../../ui/text.js";

/**
 * @import { ClusterNode, Overview } from "../../api/types.js"
 * @import { Feed } from "../../app/feed.js"
 */

/** @type {import("../../ui/table.js").Column<ClusterNode>[]} */
const COLUMNS = [
  { title: "Node", cell: (node) => h("strong", {}, node.name) },
  { title: "State", cell: nodeState },
  { title: "Role", cell: (node) => node.role ?? NOTHING },
  { title: "Database", cell: (node) => (node.running ? reach(node.database_up) : NOTHING) },
  { title: "Version", cell: (node) => node.version ?? NOTHING },
  { title: "Queues", kind: "number", cell: (node) => count(node.queues) },
  { title: "Connections", kind: "number", cell: (node) => count(node.connections) },
  { title: "Memory", kind: "number", cell: (node) => size(node.mem_used) },
  { title: "Up for", kind: "number", cell: ({ uptime }) => duration(uptime && uptime / 1000) },
];

/**
 * @param {Feed<Overview>} overview
 * @param {Feed<ClusterNode[]>} [nodes] Absent for a user who may not see them.
 */
export function healthCard(overview, nodes) {
  const hidden = empty("Nodes and cluster charts are hidden", "They need the monitoring tag.");
  return card("Health", [nodes?.view(nodeTable) ?? hidden, overview.view(databaseLine)]);
}

/**
 * For the top of the page, since the table may be out of sight. It is empty while all is well, or unknown.
 * @param {Feed<ClusterNode[]>} nodes
 */
export function nodeAlarm(nodes) {
  const region = h("div", { class: "stack" });
  nodes.subscribe(() => {
    const lost = (nodes.data ?? []).filter(isLost).map((node) => node.name);
    const advice = "While most of the nodes are up, they take over the queues of the others.";
    morph(region, lost.length > 0 && notice("error", `Not running: ${lost.join(", ")}`, advice));
  });
  return region;
}

/** @param {ClusterNode} node */
function isLost({ running, state }) {
  return !running && state !== "invited";
}

/** @param {ClusterNode[]} rows */
function nodeTable(rows) {
  return table({ label: "Nodes", columns: COLUMNS, rows, key: (node) => node.name, whenEmpty: empty("No nodes") });
}

/** @param {ClusterNode} node */
function nodeState({ running, state, has_lease, being_drained }) {
  if (state === "invited") return badge("invited");
  if (!running) return badge(state === "up" ? "not answering" : state, "error");
  if (being_drained) return badge("drained", "warning");
  return has_lease ? badge("up", "success") : badge("no lease", "warning");
}

/** @param {boolean | undefined} isUp */
function reach(isUp) {
  return isUp ? badge("reachable", "success") : badge("unreachable", "error");
}

/** @param {Overview} overview */
function databaseLine({ database, cluster_name, node }) {
  const standby = database.synchronous_standby
    ? badge("synchronous standby", "success")
    : badge("no synchronous standby", "warning");
  return h(
    "div",
    { class: "toolbar spread" },
    h("span", {}, h("strong", {}, "PostgreSQL"), reach(database.up), database.up && standby),
    muted(`Cluster ${cluster_name}, as seen from ${node}`),
  );
}
