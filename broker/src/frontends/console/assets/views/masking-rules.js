import { api } from "../api/client.js";
import { namesAt, refuseIfTaken } from "../api/paths.js";
import { h, uniqueId } from "../lib/dom.js";
import { path } from "../lib/url.js";
import { button, rowButtons } from "../ui/button.js";
import { collection } from "../ui/collection.js";
import { confirmDeletion, formDialog } from "../ui/dialog.js";
import { menuField, nameAndVhost, reasonField, textArea, textField } from "../ui/fields.js";
import { when } from "../ui/form.js";
import { pageHeader } from "../ui/layout.js";
import { exchangeLink } from "../ui/links.js";
import { nameField } from "../ui/name-field.js";
import { badge, code, codeList, muted } from "../ui/text.js";

/** @import { MaskedField, MaskingRule, Named } from "../api/types.js" */

/** @type {Record<string, [string, string][]>} */
const CHOICES = {
  targets: [
    ["queues", "Queues, by name"],
    ["exchange", "Whatever is bound to an exchange"],
  ],
  places: [
    ["json", "JSON path"],
    ["header", "Header"],
    ["property", "Property"],
  ],
  methods: [
    ["redact", "redact"],
    ["last4", "last4"],
  ],
};

/** @type {import("../ui/table.js").Column<MaskingRule>[]} */
const COLUMNS = [
  { title: "Name", cell: (rule) => rule.name },
  { title: "Vhost", cell: (rule) => rule.vhost },
  {
    title: "Covers",
    cell: ({ vhost, exchange, queues }) =>
      exchange ? ["Bound to ", exchangeLink({ vhost, name: exchange })] : codeList(queues ?? []),
  },
  {
    title: "Fields",
    cell: (rule) =>
      rule.fields.map((field) => h("div", {}, muted(field.in), " ", code(field.name), badge(field.method))),
  },
  {
    title: "",
    kind: "tight",
    cell: (rule) => rowButtons(rule.name, { Edit: () => edit(rule), Delete: () => confirmDelete(rule) }),
  },
];

/** @type {import("../app/sections.js").View} */
export const maskingRulesView = (page) => [
  pageHeader(
    "Masking rules",
    "Hide fields from people who read messages. Stored messages and consumers are unaffected.",
    button("New rule", () => edit(), { kind: "primary" }),
  ),
  collection(page, {
    address: "/masking-rules",
    label: "masking rules",
    columns: COLUMNS,
    key: rulePath,
    hint: "Whoever may read messages sees all of their contents.",
  }),
];

/** @param {Named} rule */
function rulePath({ vhost, name }) {
  return path`/masking-rules/${vhost}/${name}`;
}

/** @param {MaskingRule} [rule] */
async function edit(rule) {
  const rows = h("div", { class: "stack" }, (rule?.fields ?? [undefined]).map(fieldEditor));
  const addRow = () => rows.appendChild(fieldEditor()).querySelector("select")?.focus();
  formDialog({
    title: rule ? "Edit masking rule" : "New masking rule",
    fields: [
      nameAndVhost(await namesAt("/vhosts"), rule),
      menuField("target", "Covers", CHOICES.targets, { value: rule?.exchange ? "exchange" : "queues" }),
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
      rows,
      h("div", {}, button("Add a field", addRow)),
      reasonField(),
    ],
    action: "Save rule",
    submit: async ({ vhost, name, queues, exchange, reason, ...values }) => {
      if (!rule) await refuseIfTaken("/masking-rules", { vhost, name });
      const fields = [...rows.children].map(({ id }) => ({
        in: values[`${id}-in`],
        name: values[`${id}-name`],
        method: values[`${id}-method`],
      }));
      await api.put(
        rulePath({ vhost, name }),
        { queues: queues?.split("\n").filter(Boolean), exchange, fields },
        { reason },
      );
      return `Saved ${name}.`;
    },
  });
}

/** @param {MaskedField} [field] */
function fieldEditor(field) {
  const id = uniqueId();
  /** @type {HTMLElement} */
  const row = h(
    "div",
    { class: "masked-field", id },
    menuField(`${id}-in`, "Kind", CHOICES.places, { value: field?.in }),
    textField(`${id}-name`, "Field", { required: true, value: field?.name, placeholder: "$.card.number" }),
    menuField(`${id}-method`, "Method", CHOICES.methods, { value: field?.method }),
    button("Remove", () => row.remove(), { kind: "quiet destructive" }),
  );
  return row;
}

/** @param {MaskingRule} rule */
function confirmDelete(rule) {
  confirmDeletion({
    action: "Delete masking rule",
    consequence: [
      "Everyone who may read messages will see the values that ",
      code(rule.name),
      " hides, with no audit record.",
    ],
    address: rulePath(rule),
    done: `Deleted ${rule.name}.`,
  });
}
