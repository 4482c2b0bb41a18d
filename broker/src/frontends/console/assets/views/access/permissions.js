import { api, ifUnchanged, ifUnchangedOrNew } from "../../api/client.js";
import { namesAt } from "../../api/paths.js";
import { path } from "../../lib/url.js";
import { rowButtons } from "../../ui/button.js";
import { confirmRemoval, formDialog } from "../../ui/dialog.js";
import { fieldRow, menuField, reasonField, textField } from "../../ui/fields.js";
import { code, muted } from "../../ui/text.js";

/** @import { Permission } from "../../api/admin-types.js" */

const PATTERNS = /** @type {const} */ ([
  { field: "configure", title: "Configure", help: "What the user may declare and delete." },
  { field: "write", title: "Write", help: "Exchanges to publish to, and destinations to bind." },
  { field: "read", title: "Read", help: "Queues to consume or purge, and exchanges to bind from." },
]);

/** @type {import("./index.js").AccessTab<Permission>} */
export const permissions = {
  id: "permissions",
  title: "Permissions",
  purpose: "What a user may do in a vhost, as regular expressions on names. An empty one matches nothing.",
  creation: { label: "New permission", open: () => edit() },
  list: () => ({
    address: "/permissions",
    label: "permissions",
    key: permissionPath,
    hint: "A user needs one to enter a vhost.",
    columns: [
      { title: "User", cell: (permission) => permission.user },
      { title: "Vhost", cell: (permission) => permission.vhost },
      ...PATTERNS.map(({ field, title }) => ({
        title,
        cell: (/** @type {Permission} */ permission) =>
          permission[field] ? code(permission[field]) : muted("Nothing"),
      })),
      {
        title: "",
        kind: "tight",
        cell: (permission) =>
          rowButtons(`${permission.user} in ${permission.vhost}`, {
            Edit: () => edit(permission),
            Revoke: () => confirmRevoke(permission),
          }),
      },
    ],
  }),
};

/** @param {{ vhost: string, user: string }} permission */
function permissionPath({ vhost, user }) {
  return path`/permissions/${vhost}/${user}`;
}

/** @param {Permission} [permission] */
async function edit(permission) {
  const [users, vhosts] = permission
    ? [[permission.user], [permission.vhost]]
    : await Promise.all(["/users", "/vhosts"].map(namesAt));
  formDialog({
    title: permission ? "Edit permission" : "New permission",
    fields: [
      fieldRow(menuField("user", "User", users), menuField("vhost", "Vhost", vhosts)),
      PATTERNS.map(({ field, title, help }) => textField(field, title, { help, value: permission?.[field] ?? ".*" })),
      reasonField(),
    ],
    action: "Save permission",
    submit: async ({ user, vhost, reason, ...patterns }) => {
      await api.put(permissionPath({ vhost, user }), patterns, { reason }, ifUnchangedOrNew(permission));
      return `Saved the permission of ${user} in ${vhost}.`;
    },
  });
}

/** @param {Permission} permission */
function confirmRevoke(permission) {
  confirmRemoval({
    action: "Revoke permission",
    consequence: [
      code(permission.user),
      " can do nothing more in ",
      code(permission.vhost),
      ", and their consumers there are cancelled.",
    ],
    address: permissionPath(permission),
    condition: ifUnchanged(permission),
    done: "Revoked the permission.",
  });
}
