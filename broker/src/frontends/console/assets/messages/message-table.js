import { h } from "../lib/dom.js";
import { exchangeName, size } from "../lib/format.js";
import { icon } from "../ui/icons.js";
import { cells, tableFrame } from "../ui/table.js";
import { code, time } from "../ui/text.js";
import { messageDetail, payloadBadges } from "./message-detail.js";

/**
 * @import { Message } from "../api/message-types.js"
 * @import { Column } from "../ui/table.js"
 */

const PREVIEW_LENGTH = 160;

/** So that a row stays open when a search draws its table again, with more rows. */
const opened = /** @type {WeakSet<Message>} */ (new WeakSet());

/** @satisfies {Record<string, Column<Message>>} */
export const COLUMNS = {
  published: { title: "Published", cell: (message) => time(message.published_at) },
  timestamp: { title: "Timestamp", cell: ({ properties }) => publisherTime(properties.timestamp) },
  exchange: { title: "Exchange", cell: (message) => exchangeName(message.exchange) },
  routingKey: { title: "Routing key", cell: (message) => code(message.routing_key) },
  size: { title: "Size", kind: "number", cell: (message) => size(message.payload_bytes) },
  payload: {
    title: "Payload",
    kind: "wide",
    cell: (message) =>
      h("div", { class: "payload-start" }, payloadBadges(message), code(message.payload.slice(0, PREVIEW_LENGTH))),
  },
};

/**
 * Messages in rows, each of which opens to its detail.
 * @template {Message} Row
 * @param {(Column<Row> | false | null)[]} wanted
 * @param {Row[]} messages
 */
export function messageTable(wanted, messages) {
  const columns = wanted.filter((column) => column !== false && column !== null);
  const bodies = messages.map((message) => openableRow(columns, message));
  const table = tableFrame("Messages", [{ title: "", kind: "tight", cell: () => null }, ...columns], bodies);
  return h("div", { class: "message-table" }, table);
}

/**
 * @template {Message} Row
 * @param {Column<Row>[]} columns
 * @param {Row} message
 */
function openableRow(columns, message) {
  const opener = h("button", { type: "button", class: "opener", "aria-label": "Details" }, icon("chevron"));
  const row = h("tr", { class: "message" }, h("td", { class: "tight" }, opener), cells(columns, message));
  const body = h("tbody", {}, row);
  const draw = () => {
    opener.ariaExpanded = String(opened.has(message));
    if (opened.has(message)) row.after(h("tr", {}, h("td", { colspan: columns.length + 1 }, messageDetail(message))));
    else row.nextElementSibling?.remove();
  };
  row.onclick = ({ target }) => {
    const isOtherControl = target instanceof Element && target.closest("a, .button, .check, .has-tip");
    const isSelecting = target instanceof Node && !opener.contains(target) && getSelection()?.type === "Range";
    if (isOtherControl || isSelecting) return;
    if (!opened.delete(message)) opened.add(message);
    draw();
  };
  draw();
  return body;
}

/** @param {unknown} seconds Text, if it is masked. */
function publisherTime(seconds) {
  return typeof seconds === "number" ? time(seconds * 1000) : String(seconds ?? "");
}
