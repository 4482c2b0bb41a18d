import { api } from "../api/client.js";
import { namesAt, refuseIfTaken } from "../api/paths.js";
import { parseObject, stringifyJson } from "../lib/json.js";
import { path } from "../lib/url.js";
import { button, rowButtons } from "../ui/button.js";
import { collection } from "../ui/collection.js";
import { confirmDeletion, formDialog } from "../ui/dialog.js";
import { fieldRow, menuField, nameAndVhost, reasonField, textArea, textField } from "../ui/fields.js";
import { pageHeader } from "../ui/layout.js";
import { code, pairs } from "../ui/text.js";

/** @import { Named, Policy } from "../api/types.js" */

const TARGETS = ["all", "queues", "classic_queues", "quorum_queues", "streams", "exchanges"];

/** @type {import("../ui/table.js").Column<Policy>[]} */
const COLUMNS = [
  { title: "Name", cell: (policy) => policy.name },
  { title: "Vhost", cell: (policy) => policy.vhost },
  { title: "Pattern", cell: (policy) => code(policy.pattern) },
  { title: "Applies to", cell: (policy) => policy["apply-to"] },
  { title: "Priority", kind: "number", cell: (policy) => policy.priority },
  { title: "Definition", cell: (policy) => pairs(policy.definition) },
  {
    title: "",
    kind: "tight",
    cell: (policy) => rowButtons(policy.name, { Edit: () => edit(policy), Delete: () => confirmDelete(policy) }),
  },
];

/** @type {import("../app/sections.js").View} */
export const policiesView = (page) => [
  pageHeader(
    "Policies",
    "Settings for every queue or exchange whose name matches. Only the match with the highest priority counts.",
    button("New policy", () => edit(), { kind: "primary" }),
  ),
  collection(page, {
    address: "/policies",
    label: "policies",
    columns: COLUMNS,
    key: policyPath,
    hint: "Add one to set limits or a dead-letter exchange with no redeclaration.",
  }),
];

/** @param {Named} policy */
function policyPath({ vhost, name }) {
  return path`/policies/${vhost}/${name}`;
}

/** @param {Policy} [policy] */
async function edit(policy) {
  formDialog({
    title: policy ? "Edit policy" : "New policy",
    fields: [
      nameAndVhost(await namesAt("/vhosts"), policy),
      textField("pattern", "Pattern", {
        value: policy?.pattern,
        required: true,
        help: "A regular expression that may match any part of a name.",
      }),
      fieldRow(
        menuField("target", "Applies to", TARGETS, { value: policy?.["apply-to"] }),
        textField("priority", "Priority", { type: "number", value: policy?.priority ?? 0, required: true }),
      ),
      textArea("definition", "Definition", {
        rows: 4,
        required: true,
        value: policy && stringifyJson(policy.definition),
        placeholder: '{"max-length": 10000, "dead-letter-exchange": "failed"}',
        help: "A length limit or a retention acts at once, and can drop messages that are stored now.",
      }),
      reasonField(),
    ],
    action: "Save policy",
    submit: async ({ vhost, name, pattern, target, priority, definition, reason }) => {
      if (!policy) await refuseIfTaken("/policies", { vhost, name });
      const body = {
        pattern,
        "apply-to": target,
        priority: Number(priority),
        definition: parseObject("Definition", definition),
      };
      await api.put(policyPath({ vhost, name }), body, { reason });
      return `Saved ${name}.`;
    },
  });
}

/** @param {Policy} policy */
function confirmDelete(policy) {
  confirmDeletion({
    action: "Delete policy",
    consequence: [
      "Whatever ",
      code(policy.name),
      " governs falls back to the next policy that matches, or to its own arguments.",
    ],
    address: policyPath(policy),
    done: `Deleted ${policy.name}.`,
  });
}
