import { api } from "../../api/client.js";
import { namesAt } from "../../api/paths.js";
import { plural } from "../../lib/format.js";
import { path } from "../../lib/url.js";
import { rowButtons } from "../../ui/button.js";
import { confirmRemoval, formDialog } from "../../ui/dialog.js";
import { fieldRow, menuField, reasonField, textField } from "../../ui/fields.js";
import { derived, preview, when } from "../../ui/form.js";
import { notice, warningNotices } from "../../ui/notice.js";
import { badge, code, firstOf, muted } from "../../ui/text.js";
import { toastWarnings } from "../../ui/toast.js";

/** @import { Grant, GrantReach } from "../../api/admin-types.js" */

const READ_UNMASKED = "messages.read.unmasked";

/** @type {Record<string, string>} */
const RIGHTS = {
  "messages.browse": "Browses, searches and reads streams. It changes nothing.",
  "messages.read": "Also takes deliveries and requeues them, which can delay or dead-letter a message.",
  [READ_UNMASKED]: "Also shows what masking rules hide. Each such read is audited.",
};

const PATTERN_HELP =
  "A regular expression that may match any part of a name: payments also matches payments-archive, and ^payments$ does not.";

/** @type {import("./index.js").AccessTab<Grant>} */
export const grants = {
  id: "grants",
  title: "Grants",
  purpose:
    "Who may see the contents of messages. Administrators may everywhere, but nobody sees masked values without a grant.",
  creation: { label: "New grant", open: create },
  list: () => ({
    address: "/grants",
    label: "grants",
    key: (grant) => grant.id,
    hint: "Only administrators can see the contents of messages.",
    columns: [
      { title: "User", cell: (grant) => grant.user },
      { title: "Right", cell: ({ right }) => badge(right, right === READ_UNMASKED ? "warning" : "info") },
      { title: "Vhost", cell: (grant) => grant.vhost ?? muted("The whole cluster") },
      { title: "Queues", cell: ({ pattern }) => (pattern === null ? muted("All") : code(pattern)) },
      {
        title: "",
        kind: "tight",
        cell: (grant) => rowButtons(`${grant.right} from ${grant.user}`, { Revoke: () => confirmRevoke(grant) }),
      },
    ],
  }),
};

async function create() {
  const [users, vhosts] = await Promise.all(["/users", "/vhosts"].map(namesAt));
  formDialog({
    title: "New grant",
    fields: [
      fieldRow(menuField("user", "User", users), menuField("right", "Right", Object.keys(RIGHTS))),
      derived(({ right }) => (right === READ_UNMASKED ? notice("warning", RIGHTS[right]) : muted(RIGHTS[right]))),
      menuField("vhost", "Vhost", [["", "The whole cluster"], ...vhosts], {
        help: "A grant works only in a vhost where the user also has a permission.",
      }),
      when(({ vhost }) => vhost !== "", textField("pattern", "Queues", { placeholder: "All", help: PATTERN_HELP })),
      preview(grantIn, async (grant) => reachNotices(grant, await api.query("/grants", grant, { dry_run: true }))),
      reasonField(),
    ],
    action: "Grant",
    submit: async (values) => {
      /** @type {GrantReach} */
      const { queue_count, warnings } = await api.post("/grants", grantIn(values), { reason: values.reason });
      toastWarnings(warnings);
      return `Granted ${values.right} to ${values.user}. It matches ${plural(queue_count, "queue")} now.`;
    },
  });
}

/**
 * @param {import("../../ui/form.js").Values} values
 * @returns {Omit<Grant, "id">}
 */
function grantIn({ user, right, vhost, pattern }) {
  return { user, right, vhost: vhost || null, pattern: pattern || null };
}

/**
 * @param {Pick<Grant, "vhost">} grant
 * @param {GrantReach} reach
 */
function reachNotices(grant, { queue_count, queues, warnings }) {
  const names = queues.map(({ vhost, name }) => [code(name), grant.vhost === null && muted(` in ${vhost}`)]);
  return [
    notice("info", `It matches ${plural(queue_count, "queue")} now`, queue_count > 0 && firstOf(names, queue_count)),
    warningNotices(warnings),
  ];
}

/** @param {Grant} grant */
function confirmRevoke({ id, user, right }) {
  confirmRemoval({
    action: "Revoke grant",
    consequence: [code(user), " loses this grant of ", code(right), ". Their other grants stay."],
    address: path`/grants/${id}`,
    done: "Revoked the grant.",
  });
}
