import { api, ifUnchangedOrNew } from "../../api/client.js";
import { namesAt } from "../../api/paths.js";
import { h, uniqueId } from "../../lib/dom.js";
import { button } from "../../ui/button.js";
import { formDialog } from "../../ui/dialog.js";
import { menuField, nameAndVhost, reasonField, textArea, textField } from "../../ui/fields.js";
import { when } from "../../ui/form.js";
import { nameField } from "../../ui/name-field.js";
import { ruleIn, rulePath } from "./rule.js";
import { trialFields } from "./trial.js";

/** @type {Record<string, import("../../ui/fields.js").Choice[]>} */
const CHOICES = {
  targets: [
    ["queues", "Queues, by name"],
    ["exchange", "Whatever is bound to an exchange"],
  ],
  places: [
    ["json", "JSON path"],
    ["header", "Header"],
    ["property", "Property"],
    ["routing_key", "Routing key"],
  ],
  methods: ["redact", "last4"],
};

/** @param {import("../../api/admin-types.js").MaskingRule} [rule] */
export async function editRule(rule) {
  formDialog({
    title: rule ? "Edit masking rule" : "New masking rule",
    fields: [
      nameAndVhost(await namesAt("/vhosts"), rule),
      menuField("target", "Applies to", CHOICES.targets, { value: rule?.exchange ? "exchange" : "queues" }),
      when(
        ({ target }) => target === "queues",
        textArea("queues", "Queue names", {
          required: true,
          value: rule?.queues?.join("\n"),
          help: "One on each line; * is a wildcard.",
        }),
      ),
      when(
        ({ target }) => target === "exchange",
        nameField("exchange", "Exchange", "exchanges", { required: true, value: rule?.exchange }),
      ),
      fieldRows(rule?.fields),
      trialFields(),
      reasonField(),
    ],
    action: "Save rule",
    submit: async (values) => {
      const { vhost, name, reason } = values;
      await api.put(rulePath({ vhost, name }), ruleIn(values), { reason }, ifUnchangedOrNew(rule));
      return `Saved ${name.trim()}.`;
    },
  });
}

/** @param {(import("../../api/types.js").MaskedField | undefined)[]} fields */
function fieldRows(fields = [undefined]) {
  const rows = h("div", { class: "stack" });
  const tellForm = () => rows.dispatchEvent(new Event("input", { bubbles: true }));
  const addRow = () => {
    rows.appendChild(fieldRow(undefined, tellForm)).querySelector("select")?.focus();
    tellForm();
  };
  rows.append(...fields.map((field) => fieldRow(field, tellForm)));
  return [rows, h("div", {}, button("Add a field", addRow))];
}

/**
 * @param {import("../../api/types.js").MaskedField | undefined} field
 * @param {() => void} onRemoved
 */
function fieldRow(field, onRemoved) {
  const id = uniqueId();
  const remove = () => {
    row.remove();
    onRemoved();
  };
  /** @type {HTMLElement} */
  const row = h(
    "div",
    { class: "masked-field" },
    menuField(`${id}-in`, "Kind", CHOICES.places, { value: field?.in }),
    when(
      (values) => values[`${id}-in`] !== "routing_key",
      textField(`${id}-name`, "Field", { required: true, value: field?.name, placeholder: "$.card.number" }),
    ),
    menuField(`${id}-method`, "Method", CHOICES.methods, { value: field?.method }),
    button("Remove", remove, { kind: "quiet destructive" }),
  );
  return row;
}
