import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { morph } from "../lib/morph.js";
import { connectionLink } from "../ui/links.js";
import { muted, time } from "../ui/text.js";
import { mayAlterMessages } from "./access.js";
import { bulkBars, hasBulkActions } from "./bulk-actions.js";
import { deathColumn } from "./death.js";
import { messageButtons } from "./message-actions.js";
import { COLUMNS, messageTable } from "./message-table.js";
import { stateTitle } from "./states.js";

/**
 * @import { Choice, StoredMessage } from "../api/message-types.js"
 * @import { QueueDetails } from "../api/types.js"
 * @typedef {import("../ui/table.js").Column<StoredMessage>} Column
 */

/** @type {Column} */
export const STATE_COLUMN = { title: "State", cell: (message) => stateTitle(message.state) };

/**
 * Messages of one queue, with what the user may do to each, to a selection and to all.
 * @param {QueueDetails} queue
 * @param {StoredMessage[]} messages
 * @param {Set<string>} ticks The caller keeps them, so that a selection outlasts a reload or more rows from a search.
 * @param {Choice} [search] What found them, if they were not browsed.
 */
export function storedMessages(queue, messages, ticks, search) {
  const selectable = messages.filter(({ state }) => hasBulkActions(queue, state));
  const bars = h("div", { class: "stack" });
  const boxes = new Map(selectable.map((message) => [message, tickBox("Select this message", [message])]));
  const boxOfAll = tickBox("Select all that are shown", selectable);

  /**
   * @param {string} label
   * @param {StoredMessage[]} subjects
   */
  function tickBox(label, subjects) {
    const box = h("input", { type: "checkbox", "aria-label": label });
    box.onchange = () => {
      for (const message of subjects) ticks[box.checked ? "add" : "delete"](tickOf(message));
      showSelection();
    };
    return box;
  }

  function showSelection() {
    const selected = selectable.filter((message) => ticks.has(tickOf(message)));
    for (const [message, box] of boxes) box.checked = ticks.has(tickOf(message));
    boxOfAll.checked = selected.length === selectable.length;
    boxOfAll.indeterminate = selected.length > 0 && !boxOfAll.checked;
    morph(bars, bulkBars(queue, selectable, selected, search));
  }

  showSelection();
  /** @type {Column | false} */
  const selection = selectable.length > 0 && {
    title: "",
    kind: "tight",
    cell: (message) => boxes.has(message) && h("label", { class: "check" }, boxes.get(message)),
  };
  const selectAll = h("label", { class: "check" }, boxOfAll, "Select all that are shown");
  return [
    selection && h("div", { class: "toolbar spread" }, selectAll, bars),
    messageTable([selection, ...columnsOf(queue, messages, Boolean(search))], messages),
  ];
}

/** @param {StoredMessage} message */
function tickOf({ state, position, id }) {
  return `${state} ${position} ${id}`;
}

/**
 * @param {QueueDetails} queue
 * @param {StoredMessage[]} messages
 * @param {boolean} areFound A search gives messages of any state, and does not ask who holds them.
 * @returns {(Column | false)[]}
 */
function columnsOf(queue, messages, areFound) {
  /** @param {string} wanted */
  const has = (wanted) => messages.some(({ state }) => state === wanted);
  const died = deathColumn(queue.vhost, messages);
  const isPlain = !died && !has("in_flight") && !has("delayed");
  return [
    areFound && STATE_COLUMN,
    COLUMNS.published,
    !areFound && has("in_flight") && { title: "Held by", cell: holder },
    has("delayed") && { title: "Due", cell: (message) => time(message.due_at) },
    died ?? (isPlain && COLUMNS.exchange),
    COLUMNS.routingKey,
    !died && { title: "Failures", kind: "number", cell: (message) => count(message.failures) },
    isPlain && COLUMNS.size,
    COLUMNS.payload,
    mayAlterMessages(queue) && { title: "", kind: "tight", cell: (message) => messageButtons(queue, message) },
  ];
}

/** @param {StoredMessage} message */
function holder({ holder: client }) {
  if (!client) return [muted("Not known"), h("small", {}, "as for an HTTP poll, or one not yet sent")];
  const means = client.kind === "get" ? "by a get" : `as consumer ${client.consumer_tag}`;
  return [connectionLink(client.connection), h("small", {}, `${client.user}, ${means}`)];
}
