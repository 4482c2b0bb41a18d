import { ifUnchanged } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { button, rowButtons } from "../../ui/button.js";
import { collection } from "../../ui/collection.js";
import { confirmRemoval } from "../../ui/dialog.js";
import { pageHeader } from "../../ui/layout.js";
import { exchangeLink } from "../../ui/links.js";
import { badge, code, codeList, muted, warningLines } from "../../ui/text.js";
import { coveredQueues } from "./coverage.js";
import { editRule } from "./editor.js";
import { rulePath } from "./rule.js";

/** @import { MaskingRule } from "../../api/admin-types.js" */

/** @type {import("../../ui/table.js").Column<MaskingRule>[]} */
const COLUMNS = [
  { title: "Name", cell: (rule) => rule.name },
  { title: "Vhost", cell: (rule) => rule.vhost },
  {
    title: "Applies to",
    cell: ({ vhost, exchange, queues }) =>
      exchange ? ["Bound to ", exchangeLink({ vhost, name: exchange })] : codeList(queues ?? []),
  },
  { title: "Covers", cell: ({ vhost, coverage }) => [coveredQueues(vhost, coverage), warningLines(coverage.warnings)] },
  {
    title: "Fields",
    cell: (rule) =>
      rule.fields.map((field) =>
        h("div", {}, muted(field.in), field.name && [" ", code(field.name)], badge(field.method)),
      ),
  },
  {
    title: "",
    kind: "tight",
    cell: (rule) => rowButtons(rule.name, { Edit: () => editRule(rule), Delete: () => confirmDelete(rule) }),
  },
];

/** @type {import("../../app/sections.js").View} */
export const maskingRulesView = (page) => [
  pageHeader(
    "Masking rules",
    "Hide fields from people who read messages, wherever those are moved. Stored messages and consumers are unaffected.",
    button("New rule", () => editRule(), { kind: "primary" }),
  ),
  collection(page, {
    address: "/masking-rules",
    label: "masking rules",
    columns: COLUMNS,
    key: rulePath,
    hint: "Whoever may read messages sees all of their contents.",
  }),
];

/** @param {MaskingRule} rule */
function confirmDelete(rule) {
  confirmRemoval({
    action: "Delete masking rule",
    consequence: [
      ["Everyone who may read messages will see the values that ", code(rule.name), " hides, with no audit record. "],
      "That includes the messages that were moved out of its queues.",
    ],
    address: rulePath(rule),
    condition: ifUnchanged(rule),
    done: `Deleted ${rule.name}.`,
  });
}
