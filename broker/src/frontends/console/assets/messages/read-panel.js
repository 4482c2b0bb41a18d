import { api } from "../api/client.js";
import { queuePath } from "../api/paths.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { submitButton } from "../ui/button.js";
import { menuField, reasonField, textField } from "../ui/fields.js";
import { derived, form, preview, when } from "../ui/form.js";
import { card } from "../ui/layout.js";
import { empty, notice } from "../ui/notice.js";
import { badge } from "../ui/text.js";
import { COLUMNS, messageTable } from "./message-table.js";
import { unmaskBox, unmaskWarning } from "./unmasking.js";

/**
 * @import { ReadEffect, TakenMessage } from "../api/message-types.js"
 * @typedef {{ title: string, action: string, destroys?: true }} Mode
 */

const MOST_MESSAGES = 1000;
const FORECAST_REFRESH_MS = 2000;

/** @type {Record<string, Mode>} By `ackmode`. */
const MODES = {
  ack_requeue_true: { title: "Requeue by ack", action: "Read and requeue" },
  reject_requeue_true: { title: "Requeue by reject", action: "Read and requeue" },
  ack_requeue_false: { title: "Remove", action: "Read and remove", destroys: true },
  reject_requeue_false: { title: "Dead-letter", action: "Read and dead-letter", destroys: true },
};

/** @type {import("../ui/table.js").Column<TakenMessage>[]} */
const TAKEN_COLUMNS = [
  { title: "Outcome", cell: outcomeBadge },
  COLUMNS.timestamp,
  COLUMNS.exchange,
  COLUMNS.routingKey,
  { title: "Redelivered", cell: (message) => (message.redelivered ? badge("yes", "warning") : "no") },
  COLUMNS.size,
  COLUMNS.payload,
];

/** @param {import("../api/types.js").QueueDetails} queue */
export function readPanel(queue) {
  const { consume, read_unmasked } = queue.rights;
  const address = `${queuePath(queue)}/get`;
  const modes = Object.entries(MODES).filter(([, mode]) => consume || !mode.destroys);
  const forecast = preview(
    ({ ackmode, count }) => (Number(count) >= 1 ? { ackmode, count } : null),
    async (order) => forecastView((await api.get(address, order)).effects),
    FORECAST_REFRESH_MS,
  );
  forecast.classList.add("own-line");
  const controls = form({
    inline: true,
    fields: [
      menuField(
        "ackmode",
        "Mode",
        modes.map(([ackmode, mode]) => [ackmode, mode.title]),
      ),
      textField("count", "Messages", { type: "number", min: 1, max: MOST_MESSAGES, value: 1, required: true }),
      read_unmasked && unmaskBox(),
      when(({ ackmode, unmask }) => Boolean(MODES[ackmode].destroys || unmask), reasonField()),
      unmaskWarning(),
      forecast,
    ],
    buttons: derived(({ ackmode }) =>
      submitButton(MODES[ackmode].action, MODES[ackmode].destroys ? "danger" : "primary"),
    ),
    submit: async ({ ackmode, count, unmask, reason }) => {
      const order = { count: Number(count), ackmode, encoding: "auto", unmask: Boolean(unmask) };
      return report(await api.post(address, order, { reason }));
    },
  });
  const warning = notice(
    "warning",
    "Every mode touches the queue",
    "A read takes deliveries as a consumer would. To look and change nothing, use Browse.",
  );
  return card(null, [warning, controls]);
}

/** @param {ReadEffect[]} effects */
function forecastView(effects) {
  if (effects.length === 0) return notice("info", "No message is ready now");
  const lines = effects.map(({ messages, text }) => effectLine(messages, text));
  if (effects.every(({ is_harmless }) => is_harmless)) return notice("info", "What the next read will do", lines);
  return notice("error", "The next read cannot be undone", lines);
}

/** @param {TakenMessage[]} messages */
function report(messages) {
  if (messages.length === 0) return empty("No message was ready", "Nothing was changed.");
  const isHarmless = messages.every(({ is_harmless }) => is_harmless);
  const outcomes = [...Map.groupBy(messages, ({ outcome_text }) => outcome_text)];
  return [
    notice(isHarmless ? "success" : "warning", `Read ${plural(messages.length, "message")}`, [
      outcomes.map(([text, alike]) => effectLine(alike.length, text)),
      !isHarmless && h("p", {}, "These rows go when you leave or read again."),
    ]),
    messageTable(TAKEN_COLUMNS, messages),
  ];
}

/**
 * @param {number} messages
 * @param {string} text
 */
function effectLine(messages, text) {
  return h("p", {}, `${plural(messages, "message")}: ${text}`);
}

/** @param {TakenMessage} message */
function outcomeBadge({ outcome, is_harmless }) {
  return badge(outcome.replaceAll("_", " "), is_harmless ? "success" : "error");
}
