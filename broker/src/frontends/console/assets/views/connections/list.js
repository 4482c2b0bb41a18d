import { asText, count } from "../../lib/format.js";
import { pageHeader } from "../../ui/layout.js";
import { connectionLink } from "../../ui/links.js";
import { pagedList } from "../../ui/paged-list.js";
import { time } from "../../ui/text.js";
import { stateBadge } from "./connection.js";
import { silentNodesNotice } from "./silent-nodes.js";

/** @type {import("../../ui/table.js").Column<import("../../api/types.js").Connection>[]} */
const COLUMNS = [
  { title: "Connection", sort: "name", cell: (connection) => connectionLink(connection.name) },
  { title: "Client", cell: ({ client_properties: client }) => asText(client.connection_name ?? client.product ?? "") },
  { title: "User", sort: "user", cell: (connection) => connection.user },
  { title: "Vhost", sort: "vhost", cell: (connection) => connection.vhost },
  { title: "Protocol", sort: "protocol", cell: (connection) => connection.protocol },
  { title: "Node", sort: "node", cell: (connection) => connection.node },
  { title: "State", sort: "state", cell: stateBadge },
  { title: "Channels", kind: "number", sort: "channels", cell: (connection) => count(connection.channels) },
  {
    title: "Unacknowledged",
    kind: "number",
    sort: "messages_unacknowledged",
    cell: (connection) => count(connection.messages_unacknowledged),
  },
  { title: "Since", sort: "connected_at", cell: (connection) => time(connection.connected_at) },
];

/** @type {import("../../app/sections.js").View} */
export const connectionsView = (page) => [
  pageHeader("Connections", "Native and AMQP clients, on every node."),
  pagedList(
    page,
    { address: "/connections", searchBy: "search" },
    {
      label: "Connections",
      searchLabel: "Search by name or user",
      columns: COLUMNS,
      hint: "A client appears here once it has logged in.",
      above: silentNodesNotice,
    },
  ),
];
