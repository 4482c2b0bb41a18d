import { h } from "../lib/dom.js";
import { exchangeName, size } from "../lib/format.js";
import { icon } from "../ui/icons.js";
import { cells, tableFrame } from "../ui/table.js";
import { code, time } from "../ui/text.js";
import { messageDetail, payloadBadges } from "./message-detail.js";

/**
 * @import { Message } from "../api/types.js"
 * @import { Column } from "../ui/table.js"
 */

const PREVIEW_LENGTH = 160;

/** @type {Record<"timestamp" | "exchange" | "routingKey" | "size" | "payload", Column<Message>>} */
export const COLUMNS = {
  timestamp: { title: "Timestamp", cell: ({ properties }) => publisherTime(properties.timestamp) },
  exchange: { title: "Exchange", cell: (message) => exchangeName(message.exchange) },
  routingKey: { title: "Routing key", cell: (message) => code(message.routing_key) },
  size: { title: "Size", kind: "number", cell: (message) => size(message.payload_bytes) },
  payload: {
    title: "Payload",
    kind: "wide",
    cell: (message) =>
      h("div", { class: "preview" }, payloadBadges(message), code(message.payload.slice(0, PREVIEW_LENGTH))),
  },
};

/**
 * Messages in rows, each of which opens to its detail.
 * @template {Message} Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} messages
 */
export function messageTable(columns, messages) {
  const bodies = messages.map((message) => openableRow(columns, message));
  return tableFrame("Messages", [{ title: "", kind: "tight", cell: () => null }, ...columns], bodies);
}

/**
 * @template {Message} Row
 * @param {Column<Row>[]} columns
 * @param {Row} message
 */
function openableRow(columns, message) {
  const opener = h(
    "button",
    { type: "button", class: "opener", "aria-label": "Details", "aria-expanded": "false" },
    icon("chevron"),
  );
  const row = h("tr", { class: "message" }, h("td", { class: "tight" }, opener), cells(columns, message));
  row.onclick = ({ target }) => {
    const isOtherControl = target instanceof Element && target.closest("a, .button, .has-tip");
    const isSelecting = target instanceof Node && !opener.contains(target) && getSelection()?.type === "Range";
    if (isOtherControl || isSelecting) return;
    const detail = row.nextElementSibling;
    opener.ariaExpanded = String(!detail);
    if (detail) detail.remove();
    else row.after(h("tr", {}, h("td", { colspan: columns.length + 1 }, messageDetail(message))));
  };
  return h("tbody", {}, row);
}

/** @param {unknown} seconds Text, if it is masked. */
function publisherTime(seconds) {
  return typeof seconds === "number" ? time(seconds * 1000) : String(seconds ?? "");
}
