import { api, ifUnchanged, ifUnchangedOrNew } from "../api/client.js";
import { namesAt } from "../api/paths.js";
import { whileAllowed } from "../app/rights.js";
import { holds } from "../app/tags.js";
import { parseObject, stringifyJson } from "../lib/json.js";
import { path } from "../lib/url.js";
import { button, rowButtons } from "../ui/button.js";
import { collection } from "../ui/collection.js";
import { confirmRemoval, formDialog } from "../ui/dialog.js";
import { fieldRow, menuField, nameAndVhost, reasonField, textArea, textField } from "../ui/fields.js";
import { pageHeader } from "../ui/layout.js";
import { code, pairs, warningLines } from "../ui/text.js";
import { toastWarnings } from "../ui/toast.js";

/**
 * @import { Policy, User } from "../api/admin-types.js"
 * @import { Named } from "../api/types.js"
 */

const TARGETS = ["all", "queues", "classic_queues", "quorum_queues", "streams", "exchanges"];

/** @type {(user: User) => import("../ui/table.js").Column<Policy>[]} */
const columns = (user) => [
  { title: "Name", cell: (policy) => policy.name },
  { title: "Vhost", cell: (policy) => policy.vhost },
  { title: "Pattern", cell: (policy) => code(policy.pattern) },
  { title: "Applies to", cell: (policy) => policy["apply-to"] },
  { title: "Priority", kind: "number", cell: (policy) => policy.priority },
  { title: "Definition", cell: (policy) => [pairs(policy.definition), warningLines(policy.warnings)] },
  {
    title: "",
    kind: "tight",
    cell: (policy) =>
      mayChangeIn(user, policy.vhost) &&
      rowButtons(policy.name, { Edit: () => edit(user, policy), Delete: () => confirmDelete(policy) }),
  },
];

/** @type {import("../app/sections.js").View} */
export const policiesView = (page) => [
  pageHeader(
    "Policies",
    "Settings for every queue or exchange whose name matches. Only the match with the highest priority counts.",
    whileAllowed(
      page,
      (user) => holds(user, "administrator") || user.vhosts.length > 0,
      button("New policy", () => edit(page.user), { kind: "primary" }),
    ),
  ),
  collection(page, {
    address: "/policies",
    label: "policies",
    columns: columns(page.user),
    key: policyPath,
    hint: "Add one to set limits or a dead-letter exchange with no redeclaration.",
  }),
];

/** @param {Named} policy */
function policyPath({ vhost, name }) {
  return path`/policies/${vhost}/${name}`;
}

/**
 * The monitoring tag shows other vhosts too, but changes nothing there.
 * @param {User} user
 * @param {string} vhost
 */
function mayChangeIn(user, vhost) {
  return holds(user, "administrator") || user.vhosts.some(({ name }) => name === vhost);
}

/**
 * @param {User} user
 * @param {Policy} [policy]
 */
async function edit(user, policy) {
  const vhosts = (await namesAt("/vhosts")).filter((vhost) => mayChangeIn(user, vhost));
  formDialog({
    title: policy ? "Edit policy" : "New policy",
    fields: [
      nameAndVhost(vhosts, policy),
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
      const body = {
        pattern,
        "apply-to": target,
        priority: Number(priority),
        definition: parseObject("Definition", definition),
      };
      await api.put(policyPath({ vhost, name }), body, { reason }, ifUnchangedOrNew(policy));
      const saved = { vhost, name: name.trim() };
      // If this fails then so does the list, which has the same warnings.
      api.get(policyPath(saved), { details: true }).then(
        ({ warnings }) => toastWarnings(warnings),
        () => undefined,
      );
      return `Saved ${saved.name}.`;
    },
  });
}

/** @param {Policy} policy */
function confirmDelete(policy) {
  confirmRemoval({
    action: "Delete policy",
    consequence: [
      "Whatever ",
      code(policy.name),
      " governs falls back to the next policy that matches, or to its own arguments.",
    ],
    address: policyPath(policy),
    condition: ifUnchanged(policy),
    done: `Deleted ${policy.name}.`,
  });
}
