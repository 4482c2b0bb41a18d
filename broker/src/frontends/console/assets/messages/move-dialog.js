import { api } from "../api/client.js";
import { namesAt } from "../api/paths.js";
import { h } from "../lib/dom.js";
import { formDialog } from "../ui/dialog.js";
import { fieldRow, menuField, reasonField, textField } from "../ui/fields.js";
import { derived, when } from "../ui/form.js";
import { nameField } from "../ui/name-field.js";
import { notice } from "../ui/notice.js";
import { code } from "../ui/text.js";
import { followMove } from "./move-progress.js";

/**
 * @import { Named } from "../api/types.js"
 * @import { Values } from "../ui/form.js"
 * @typedef {{ queue?: string, exchange?: string }} Target If it has both, the exchange is preferred.
 */

/**
 * @param {Named} source
 * @param {Target} [suggestion]
 */
export async function openMoveDialog(source, suggestion = {}) {
  const kinds = /** @type {[string, string][]} */ ([
    ["queue", "A queue"],
    ["exchange", "An exchange (replay)"],
  ]);
  formDialog({
    title: `Move messages from ${source.name}`,
    fields: [
      fieldRow(
        menuField("kind", "Move to", kinds, { value: suggestion.exchange ? "exchange" : "queue" }),
        menuField("vhost", "In vhost", await namesAt("/vhosts"), { value: source.vhost }),
      ),
      when(
        ({ kind }) => kind === "queue",
        nameField("to_queue", "Queue", "queues", { required: true, value: suggestion.queue }),
      ),
      when(
        ({ kind }) => kind === "exchange",
        nameField("to_exchange", "Exchange", "exchanges", {
          value: suggestion.exchange,
          placeholder: "The default exchange",
        }),
        textField("routing_key", "Routing key", {
          help: "Leave it blank to route each message by the key that it carries.",
        }),
      ),
      reasonField(true),
      derived((values) => forewarning(source, values)),
    ],
    action: "Start the move",
    submit: async ({ vhost, to_queue, to_exchange, routing_key, reason }, close) => {
      const target = { to_vhost: vhost, to_queue, to_exchange, routing_key: routing_key || undefined };
      const move = await api.post("/moves", { vhost: source.vhost, queue: source.name, ...target, reason });
      close();
      followMove(move);
    },
  });
}

/**
 * @param {Named} source
 * @param {Values} values
 */
function forewarning(source, { kind, to_queue, to_exchange, routing_key }) {
  const exchange = to_exchange ? ["the exchange ", code(to_exchange)] : "the default exchange";
  const key = routing_key ? [" with the key ", code(routing_key)] : " with its own key, to every queue that matches";
  const target = kind === "queue" ? ["the queue ", code(to_queue || "…")] : [exchange, key];
  return notice("info", "What will happen", [
    h("p", {}, "Every message that is now ready in ", code(source.name), " goes to ", target, "."),
    h(
      "p",
      {},
      "A message leaves only as the destination takes it. If one is unroutable or refused, it stays and the move stops.",
    ),
  ]);
}
