import { api } from "../api/client.js";
import { queuePath } from "../api/paths.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { button, submitButton } from "../ui/button.js";
import { menuField, textField } from "../ui/fields.js";
import { derived, form, when } from "../ui/form.js";
import { card } from "../ui/layout.js";
import { empty, notice } from "../ui/notice.js";
import { muted, time } from "../ui/text.js";
import { COLUMNS, messageTable } from "./message-table.js";
import { unmaskFields } from "./unmasking.js";

/**
 * @import { StreamMessage } from "../api/message-types.js"
 * @import { QueueDetails } from "../api/types.js"
 * @typedef {{ messages: StreamMessage[], next_offset: number, ended_early: string | null }} StreamRead
 */

/** @type {Record<string, { title: string, help: string }>} */
const STARTS = {
  first: { title: "First", help: "Begins at the oldest message that retention has left." },
  last: { title: "Last", help: "Begins at the newest chunk, which is one commit and often several messages." },
  next: { title: "Next", help: "Begins at the end, so a quiet stream gives nothing." },
  offset: { title: "Offset", help: "Begins at that position. Beyond the end there is nothing." },
  timestamp: { title: "Timestamp", help: "Begins at the earliest message that was not appended before that time." },
  relative: { title: "Relative", help: "Begins that long before now: for example 90s, 15m or 2h30m." },
};

/** @type {import("../ui/table.js").Column<StreamMessage>[]} */
const STREAM_COLUMNS = [
  { title: "Offset", kind: "number", cell: (message) => String(message.offset) },
  { title: "Appended", cell: (message) => time(message.appended_at) },
  COLUMNS.timestamp,
  COLUMNS.exchange,
  COLUMNS.routingKey,
  COLUMNS.size,
  COLUMNS.payload,
];

/** @param {QueueDetails} stream */
export function streamPanel(stream) {
  /** @type {(start: string, field: Node) => Node} */
  const onlyFor = (start, field) => when((values) => values.start === start, field);
  const controls = form({
    inline: true,
    fields: [
      menuField(
        "start",
        "Start",
        Object.entries(STARTS).map(([start, { title }]) => [start, title]),
      ),
      onlyFor("offset", textField("offset", "From offset", { type: "number", min: 0, value: 0, required: true })),
      onlyFor(
        "timestamp",
        textField("timestamp", "From local time", { type: "datetime-local", step: 0.001, required: true }),
      ),
      onlyFor("relative", textField("ago", "Time ago", { value: "15m", required: true })),
      textField("limit", "Messages", { type: "number", min: 1, max: 1000, value: 50, required: true }),
      stream.rights.read_unmasked && unmaskFields(),
      derived(({ start }) => STARTS[start].help),
    ],
    buttons: submitButton("Read stream"),
    submit: async (values) => {
      const timestamp = values.timestamp && new Date(values.timestamp).toISOString();
      const unmask = String(Boolean(values.unmask));
      const read = await api.get(`${queuePath(stream)}/stream`, { ...values, timestamp, unmask });
      return report(read, (offset) => resume(controls, offset));
    },
  });
  const reassurance = notice(
    "info",
    "Reading a stream is safe",
    "No message is consumed or flagged, and other readers see no change.",
  );
  return card(null, [reassurance, controls]);
}

/**
 * @param {StreamRead} read
 * @param {(offset: number) => void} resumeAt
 */
function report({ messages, next_offset, ended_early }, resumeAt) {
  if (messages.length === 0) {
    return empty("No messages from there", "That is normal at the end of a stream: nothing has been appended since.");
  }
  const more = button(`Resume from offset ${next_offset}`, () => resumeAt(next_offset));
  return [
    ended_early && notice("warning", "The read ended early", ended_early, more),
    messageTable(STREAM_COLUMNS, messages),
    h("div", { class: "pager" }, muted(plural(messages.length, "message")), !ended_early && more),
  ];
}

/**
 * Goes through the form, so that it always describes the rows under it.
 * @param {HTMLFormElement} controls
 * @param {number} offset
 */
function resume(controls, offset) {
  controls.start.value = "offset";
  controls.offset.value = offset;
  controls.dispatchEvent(new Event("input"));
  controls.offset.focus();
  controls.requestSubmit();
}
