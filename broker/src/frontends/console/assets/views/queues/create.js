import { api, IF_NEW } from "../../api/client.js";
import { queuePath } from "../../api/paths.js";
import { parseObject } from "../../lib/json.js";
import { formDialog } from "../../ui/dialog.js";
import { checkbox, fieldRow, menuField, nameAndVhost, textArea, textField } from "../../ui/fields.js";
import { queueHref } from "../../ui/links.js";
import { nameField } from "../../ui/name-field.js";
import { orderArgument, orderFields } from "./ordering.js";

/** @import { Values } from "../../ui/form.js" */

const NUMBER = { type: "number", min: 0, placeholder: "No limit" };
const NUMERIC_ARGUMENTS = ["x-max-length", "x-max-length-bytes", "x-message-ttl", "x-delivery-limit"];

/** @type {[string, string][]} */
const OVERFLOWS = [
  ["", "Drop the oldest"],
  ["reject-publish", "Refuse the new message"],
  ["reject-publish-dlx", "Refuse and dead-letter it"],
];

/**
 * @param {string[]} vhosts
 * @param {string} [vhost]
 */
export function openNewQueue(vhosts, vhost) {
  formDialog({
    title: "New queue",
    fields: [
      nameAndVhost(vhosts, { vhost }),
      fieldRow(
        menuField("x-queue-type", "Type", [["", "classic"], "quorum"]),
        textField("x-message-ttl", "Time to live (ms)", NUMBER),
      ),
      fieldRow(textField("x-max-length", "Most messages", NUMBER), menuField("x-overflow", "When full", OVERFLOWS)),
      fieldRow(
        nameField("x-dead-letter-exchange", "Dead-letter exchange", "exchanges", { placeholder: "None" }),
        textField("x-delivery-limit", "Delivery limit", { ...NUMBER, placeholder: "The type's default" }),
      ),
      orderFields(),
      otherArguments('{"x-max-priority": 10}'),
      fieldRow(
        checkbox("durable", "Durable", { checked: true }),
        checkbox("auto_delete", "Delete with its last consumer"),
      ),
    ],
    action: "Create queue",
    submit: declare,
  });
}

/**
 * @param {string[]} vhosts
 * @param {string} [vhost]
 */
export function openNewStream(vhosts, vhost) {
  formDialog({
    title: "New stream",
    fields: [
      nameAndVhost(vhosts, { vhost }),
      fieldRow(
        textField("x-max-age", "Keep for", { placeholder: "Ever", help: "For example 12h or 7D." }),
        textField("x-max-length-bytes", "Keep at most (bytes)", NUMBER),
      ),
      otherArguments('{"x-message-deduplication": true}'),
    ],
    action: "Create stream",
    submit: (values) => declare({ ...values, durable: "on", "x-queue-type": "stream" }),
  });
}

/** @param {string} placeholder */
function otherArguments(placeholder) {
  return textArea("others", "Other arguments", { placeholder });
}

/** @param {Values} values */
async function declare({ vhost, name, durable, auto_delete, others, order = "", order_header, ...named }) {
  const given = Object.entries({ ...named, ...orderArgument(order, order_header) })
    .filter(([, value]) => value !== "")
    .map(([key, value]) => [key, NUMERIC_ARGUMENTS.includes(key) ? Number(value) : value]);
  const settings = {
    durable: Boolean(durable),
    auto_delete: Boolean(auto_delete),
    arguments: { ...Object.fromEntries(given), ...parseObject("Other arguments", others) },
  };
  const queue = { vhost, name: name.trim(), type: named["x-queue-type"] };
  await api.put(queuePath(queue), settings, {}, IF_NEW);
  // Its page lists what the broker finds wrong with it, such as a dead-letter exchange that does not exist.
  location.hash = queueHref(queue);
  return `Created ${queue.name}.`;
}
