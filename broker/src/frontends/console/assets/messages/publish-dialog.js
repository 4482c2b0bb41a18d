import { api } from "../api/client.js";
import { exchangePath } from "../api/paths.js";
import { h } from "../lib/dom.js";
import { exchangeName } from "../lib/format.js";
import { formDialog } from "../ui/dialog.js";
import { textField } from "../ui/fields.js";
import { notice } from "../ui/notice.js";
import { cancellationOffer } from "./cancellation.js";
import { contentFields, contentIn } from "./content-fields.js";

/**
 * @import { Publication } from "../api/message-types.js"
 * @import { Exchange, Named } from "../api/types.js"
 */

const DEFAULT_KEY_HELP = "For the default exchange, the key is the name of the queue.";

/** @type {Partial<Record<string, string>>} */
const KEY_HELP = {
  direct: "Goes where a binding has exactly this key.",
  topic: "Words separated by dots, matched against the pattern of each binding.",
  fanout: "A fanout exchange does not use the key: every binding gets a copy.",
  headers: "A headers exchange does not use the key: it routes by the headers below.",
  "x-consistent-hash": "Its hash chooses one of the bindings.",
};

/** @param {Exchange} exchange */
export function publishToExchange(exchange) {
  const routing = String(exchange.arguments["x-delayed-type"] ?? exchange.type);
  open(
    exchange,
    exchangeName(exchange.name),
    "This tests the bindings: the exchange routes the message as it would any other.",
    {
      help: exchange.name === "" ? DEFAULT_KEY_HELP : KEY_HELP[routing],
    },
  );
}

/** @param {Named} queue */
export function publishToQueue({ vhost, name }) {
  const tested = "This tests only the consumer: the message goes by the default exchange, past every binding.";
  open({ vhost, name: "" }, name, tested, { value: name, readonly: true, help: DEFAULT_KEY_HELP });
}

/**
 * @param {Named} exchange
 * @param {string} subject
 * @param {string} tested
 * @param {import("../ui/fields.js").FieldOptions} routingKey
 */
function open(exchange, subject, tested, routingKey) {
  formDialog({
    title: `Publish to ${subject}`,
    fields: [
      h("p", {}, tested, " A confirm means that a queue stored it, and says nothing of whether a consumer got it."),
      textField("routing_key", "Routing key", routingKey),
      contentFields(undefined, { rows: 5, autofocus: routingKey.readonly }),
    ],
    action: "Publish",
    dismissal: "Close",
    submit: async (values) => {
      const message = { routing_key: values.routing_key, ...contentIn(values) };
      /** @type {Publication} */
      const publication = await api.post(`${exchangePath(exchange)}/publish`, message, { strict: true });
      const { id } = publication;
      return h("div", { class: "stack" }, report(publication), id && cancellationOffer(exchange.vhost, id));
    },
  });
}

/** @param {Publication} publication */
function report({ outcome, summary, stored_in, duplicate_in, reply_code, reply_text }) {
  if (outcome === "returned") return notice("error", `Returned: ${reply_code} ${reply_text}`, summary);
  if (outcome === "refused") return notice("error", "Refused", summary);
  if (stored_in.length === 0) return notice("warning", "Not stored", summary);
  return notice(duplicate_in.length > 0 ? "warning" : "success", "Confirmed", summary);
}
