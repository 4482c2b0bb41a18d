import { api } from "../../api/client.js";
import { bindingPath } from "../../api/paths.js";
import { parseObject } from "../../lib/json.js";
import { formDialog } from "../../ui/dialog.js";
import { menuField, textArea, textField } from "../../ui/fields.js";
import { when } from "../../ui/form.js";
import { nameField } from "../../ui/name-field.js";

/**
 * A queue is bound from an exchange, and an exchange to a queue or another exchange.
 * @param {"queue" | "exchange"} kind
 * @param {import("../../api/types.js").Named} subject
 */
export function openNewBinding(kind, { vhost, name }) {
  const required = { vhost, required: true };
  const otherEnd =
    kind === "queue"
      ? nameField("source", "From exchange", "exchanges", required)
      : [
          menuField("destination_type", "Bind to", [
            ["queue", "A queue"],
            ["exchange", "An exchange"],
          ]),
          when((values) => values.destination_type === "queue", nameField("destination", "Queue", "queues", required)),
          when(
            (values) => values.destination_type === "exchange",
            nameField("destination", "Exchange", "exchanges", required),
          ),
        ];
  formDialog({
    title: `Bind ${name}`,
    fields: [
      otherEnd,
      textField("routing_key", "Routing key", {
        help: "For a topic exchange, * stands for one word and # for any number.",
      }),
      textArea("matches", "Arguments", { placeholder: '{"x-match": "all", "tenant": "north"}' }),
    ],
    action: "Bind",
    submit: async ({ source = name, destination = name, destination_type = "queue", routing_key, matches }) => {
      const address = bindingPath({ vhost, source, destination, destination_type });
      await api.post(address, { routing_key, arguments: parseObject("Arguments", matches) });
      return `Bound ${source} to ${destination}.`;
    },
  });
}
