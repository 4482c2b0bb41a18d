import { api } from "../../api/client.js";
import { holds } from "../../app/tags.js";
import { asText, count } from "../../lib/format.js";
import { path } from "../../lib/url.js";
import { button } from "../../ui/button.js";
import { confirmRemoval } from "../../ui/dialog.js";
import { backLink, card, facts, pageHeader, sideBySide } from "../../ui/layout.js";
import { empty } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { badge, code, flags, time } from "../../ui/text.js";
import { consumerTable } from "./consumers.js";

/** @import { Channel, Connection, Consumer } from "../../api/types.js" */

/** @type {import("../../ui/table.js").Column<Channel>[]} */
const CHANNEL_COLUMNS = [
  { title: "Channel", cell: (channel) => channel.number },
  { title: "State", cell: stateBadge },
  { title: "Mode", cell: ({ confirm, transactional }) => flags({ confirm, transactional }) },
  { title: "Consumers", kind: "number", cell: (channel) => count(channel.consumer_count) },
  { title: "Unacknowledged", kind: "number", cell: (channel) => count(channel.messages_unacknowledged) },
];

/** @param {{ state: string }} client */
export function stateBadge({ state }) {
  return badge(state, state === "running" ? "success" : "warning");
}

/** @type {import("../../app/sections.js").View} */
export function connectionView(page, name) {
  const content = page
    .watch(() => load(name))
    .view(({ connection, channels, consumers }) => [
      pageHeader(
        name,
        stateBadge(connection),
        (holds(page.user, "administrator") || connection.user === page.user.name) &&
          button("Close…", () => confirmClose(connection), { kind: "destructive" }),
      ),
      sideBySide(card("Connection", details(connection)), card("Client properties", clientProperties(connection))),
      card(
        "Channels",
        table({
          label: "Channels",
          columns: CHANNEL_COLUMNS,
          rows: channels,
          key: (row) => row.number,
          whenEmpty: empty("No channels"),
        }),
      ),
      card("Consumers", consumerTable(consumers, page)),
    ]);
  return [backLink("Connections", "#/connections"), content];
}

/** @param {string} name */
async function load(name) {
  /** @type {Connection} */
  const connection = await api.get(path`/connections/${name}`);
  /** @type {[Channel[], Consumer[]]} */
  const [channels, consumers] = await Promise.all([
    api.get(path`/connections/${name}/channels`),
    api.get(path`/consumers/${connection.vhost}`),
  ]);
  return { connection, channels, consumers: consumers.filter((one) => one.channel_details.connection_name === name) };
}

/** @param {Connection} connection */
function details({ user, vhost, protocol, node, connected_at }) {
  return facts([
    ["User", user],
    ["Vhost", vhost],
    ["Protocol", protocol],
    ["Node", node],
    ["Since", time(connected_at)],
  ]);
}

/** @param {Connection} connection */
function clientProperties({ client_properties }) {
  const entries = Object.entries(client_properties);
  if (entries.length === 0) return empty("The client sent none");
  return facts(entries.map(([name, value]) => [name, code(asText(value))]));
}

/** @param {Connection} connection */
function confirmClose({ name, user }) {
  confirmRemoval({
    action: "Close connection",
    consequence: [
      ["This disconnects ", code(user), " at ", code(name), ". "],
      "Its unacknowledged messages go back to their queues, and its exclusive queues are deleted. The client may reconnect.",
    ],
    address: path`/connections/${name}`,
    done: "Closed the connection.",
    then: () => location.assign("#/connections"),
  });
}
