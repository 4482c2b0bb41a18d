import { api } from "../../api/client.js";
import { namesAt } from "../../api/paths.js";
import { path } from "../../lib/url.js";
import { rowButtons } from "../../ui/button.js";
import { confirmDeletion, formDialog } from "../../ui/dialog.js";
import { fieldRow, menuField, reasonField, textField } from "../../ui/fields.js";
import { derived, when } from "../../ui/form.js";
import { notice } from "../../ui/notice.js";
import { badge, code, muted } from "../../ui/text.js";

/** @import { Grant } from "../../api/types.js" */

const READ = "messages.read";
const READ_UNMASKED = "messages.read.unmasked";

/** @type {import("./index.js").AccessTab<Grant>} */
export const grants = {
  id: "grants",
  title: "Grants",
  purpose:
    "Who may see the contents of messages. Administrators may everywhere, but nobody sees masked values without a grant.",
  creation: { label: "New grant", open: create },
  list: {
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
  },
};

async function create() {
  const [users, vhosts] = await Promise.all(["/users", "/vhosts"].map(namesAt));
  formDialog({
    title: "New grant",
    fields: [
      fieldRow(menuField("user", "User", users), menuField("right", "Right", [READ, READ_UNMASKED])),
      menuField("vhost", "Vhost", [["", "The whole cluster"], ...vhosts]),
      when(
        ({ vhost }) => vhost !== "",
        textField("pattern", "Queues", { placeholder: "All", help: "A regular expression on their names." }),
      ),
      reasonField(),
      derived(
        ({ right }) =>
          right === READ_UNMASKED &&
          notice("warning", "This shows what masking rules hide", "Each such read is audited."),
      ),
    ],
    action: "Grant",
    submit: async ({ user, right, vhost, pattern, reason }) => {
      await api.post("/grants", { user, right, vhost: vhost || null, pattern: pattern || null }, { reason });
      return `Granted ${right} to ${user}.`;
    },
  });
}

/** @param {Grant} grant */
function confirmRevoke({ id, user, right }) {
  confirmDeletion({
    action: "Revoke grant",
    consequence: [code(user), " loses this grant of ", code(right), ". Their other grants stay."],
    address: path`/grants/${id}`,
    done: "Revoked the grant.",
  });
}
