import { api } from "../api/client.js";
import { vhostsWhere } from "../app/rights.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { formDialog } from "../ui/dialog.js";
import { checkbox, fieldRow, menuField, reasonField, textField } from "../ui/fields.js";
import { preview, when } from "../ui/form.js";
import { facts } from "../ui/layout.js";
import { nameField } from "../ui/name-field.js";
import { notice, warningNotices } from "../ui/notice.js";
import { followMove } from "./move-progress.js";

/**
 * @import { Choice, MoveForecast } from "../api/message-types.js"
 * @import { Named } from "../api/types.js"
 * @import { Values } from "../ui/form.js"
 */

const FORECAST_REFRESH_MS = 5000;

/** @type {[string, string][]} */
const TARGET_KINDS = [
  ["queue", "A queue"],
  ["exchange", "An exchange"],
];

/**
 * @param {Named} source
 * @param {Choice} [choice]
 */
export async function openMoveDialog(source, choice = {}) {
  const vhosts = vhostsWhere(await api.get("/whoami", { rights: true }), "write");
  open(source, choice, {
    title: `Move ${subject(choice)} from ${source.name}`,
    fields: [
      fieldRow(
        menuField("kind", "Move to", TARGET_KINDS),
        menuField("vhost", "In vhost", vhosts, { value: source.vhost }),
      ),
      when(({ kind }) => kind === "queue", nameField("to_queue", "Queue", "queues", { required: true })),
      when(
        ({ kind }) => kind === "exchange",
        nameField("to_exchange", "Exchange", "exchanges", { placeholder: "The default exchange" }),
        textField("routing_key", "Routing key", {
          help: "Leave it blank to route each message by the key that it carries.",
        }),
      ),
    ],
    action: "Start the move",
    targetOf: ({ kind, vhost, to_queue, to_exchange, routing_key }) =>
      kind === "queue" && !to_queue
        ? null
        : { to_vhost: vhost, to_queue, to_exchange, routing_key: routing_key || undefined },
  });
}

/**
 * @param {Named} source
 * @param {Choice} choice
 */
export function openReplayDialog(source, choice) {
  const way = "Each returns to the queue where it died, with its first exchange and routing key, and to no other.";
  open(source, choice, {
    title: `Replay ${subject(choice)} from ${source.name}`,
    fields: h("p", {}, way),
    action: "Start the replay",
    targetOf: () => ({ to_origin: true }),
  });
}

/**
 * @param {Named} source
 * @param {Choice} choice
 */
export function openBulkDeletion(source, choice) {
  open(source, choice, {
    title: `Delete ${subject(choice)} from ${source.name}`,
    fields: h("p", {}, "They are not dead-lettered, and this cannot be undone."),
    action: "Delete messages",
    kind: "danger",
    targetOf: () => ({ delete: true }),
  });
}

/** @param {Choice} choice */
function subject({ from = "ready", positions, filter }) {
  if (positions) return plural(positions.length, `selected ${from} message`);
  return filter ? `the matching ${from} messages` : `all ${from} messages`;
}

/**
 * Shows the broker's dry run of the very order that its button sends.
 * @param {Named} source
 * @param {Choice} choice
 * @param {object} dialog
 * @param {string} dialog.title
 * @param {import("../lib/dom.js").Child} dialog.fields
 * @param {string} dialog.action
 * @param {import("../ui/button.js").ButtonKind} [dialog.kind]
 * @param {(values: Values) => object | null} dialog.targetOf Null while too little has been entered.
 */
function open(source, choice, { fields, targetOf, ...look }) {
  /** @param {Values} values */
  const orderOf = (values) => {
    const target = targetOf(values);
    const may_drop = dropField(target) in values;
    return target && { vhost: source.vhost, queue: source.name, ...choice, ...target, may_drop };
  };
  /** The last dry run, so that the order takes no message that has come since it was shown. */
  let shown = { order: "", as_of: "" };
  const forecast = preview(
    (values) => ({ order: orderOf(values), field: dropField(targetOf(values)) }),
    async ({ order, field }) => {
      if (!order) return null;
      /** @type {MoveForecast} */
      const answer = await api.query("/moves", order, { dry_run: true });
      shown = { order: JSON.stringify(order), as_of: answer.as_of };
      return [forecastView(source, answer), (answer.would_drop || order.may_drop) && dropBox(field)];
    },
    // Each look at real values is audited.
    choice.unmask ? undefined : FORECAST_REFRESH_MS,
  );
  formDialog({
    ...look,
    fields: [fields, reasonField(true), forecast],
    submit: async (values, close) => {
      const order = orderOf(values);
      const as_of = shown.order === JSON.stringify(order) ? shown.as_of : undefined;
      const move = await api.post("/moves", { ...order, as_of, reason: values.reason });
      close();
      followMove(move);
    },
  });
}

/**
 * @param {Named} source
 * @param {MoveForecast} forecast
 */
function forecastView(source, { summary, destinations, warnings }) {
  const shares = facts(
    destinations.map(({ vhost, queue, messages }) => [
      vhost === source.vhost ? queue : `${queue} in ${vhost}`,
      plural(messages, "message"),
    ]),
  );
  const words = [h("p", {}, summary), destinations.length > 1 && shares];
  return [notice("info", "What will happen", words), warningNotices(warnings)];
}

/**
 * Leave to drop messages is given for one target, so each has a field of its own.
 * @param {object | null} target
 */
function dropField(target) {
  return `may drop in ${JSON.stringify(target)}`;
}

/** @param {string} field */
function dropBox(field) {
  const box = checkbox(field, "Go on when a queue is full, and let it push out its oldest messages");
  return h("div", { "data-key": field }, box);
}
