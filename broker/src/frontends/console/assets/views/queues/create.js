import { api } from "../../api/client.js";
import { namesAt, queuePath } from "../../api/paths.js";
import { parseObject } from "../../lib/json.js";
import { formDialog } from "../../ui/dialog.js";
import { checkbox, fieldRow, menuField, nameAndVhost, textArea, textField } from "../../ui/fields.js";
import { queueHref } from "../../ui/links.js";
import { nameField } from "../../ui/name-field.js";

/** @import { Values } from "../../ui/form.js" */

const NUMBER = { type: "number", min: 0, placeholder: "No limit" };
const NUMERIC_ARGUMENTS = ["x-max-length", "x-max-length-bytes", "x-message-ttl", "x-delivery-limit"];

/** @type {[string, string][]} */
const OVERFLOWS = [
  ["", "Drop the oldest"],
  ["reject-publish", "Refuse the new message"],
  ["reject-publish-dlx", "Refuse and dead-letter it"],
];

/** @param {string} [vhost] */
export async function openNewQueue(vhost) {
  formDialog({
    title: "New queue",
    fields: [
      nameAndVhost(await namesAt("/vhosts"), { vhost }),
      fieldRow(
        menuField("x-queue-type", "Type", [["", "classic"], "quorum"]),
        textField("x-message-ttl", "Time to live (ms)", NUMBER),
      ),
      fieldRow(textField("x-max-length", "Most messages", NUMBER), menuField("x-overflow", "When full", OVERFLOWS)),
      fieldRow(
        nameField("x-dead-letter-exchange", "Dead-letter exchange", "exchanges", { placeholder: "None" }),
        textField("x-delivery-limit", "Delivery limit", { ...NUMBER, placeholder: "The type's default" }),
      ),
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

/** @param {string} [vhost] */
export async function openNewStream(vhost) {
  formDialog({
    title: "New stream",
    fields: [
      nameAndVhost(await namesAt("/vhosts"), { vhost }),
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
async function declare({ vhost, name, durable, auto_delete, others, ...named }) {
  const given = Object.entries(named)
    .filter(([, value]) => value !== "")
    .map(([key, value]) => [key, NUMERIC_ARGUMENTS.includes(key) ? Number(value) : value]);
  await api.put(queuePath({ vhost, name }), {
    durable: Boolean(durable),
    auto_delete: Boolean(auto_delete),
    arguments: { ...Object.fromEntries(given), ...parseObject("Other arguments", others) },
  });
  location.hash = queueHref({ vhost, name, type: named["x-queue-type"] });
  return `Declared ${name}.`;
}
