import { api } from "../../api/client.js";
import { refuseIfTaken } from "../../api/paths.js";
import { TAGS } from "../../app/tags.js";
import { path } from "../../lib/url.js";
import { rowButtons } from "../../ui/button.js";
import { confirmDeletion, formDialog } from "../../ui/dialog.js";
import { checkbox, fieldRow, reasonField, textField } from "../../ui/fields.js";
import { badge, code, muted } from "../../ui/text.js";

/** @import { User } from "../../api/types.js" */

/** @type {import("./index.js").AccessTab<User>} */
export const users = {
  id: "",
  title: "Users",
  purpose: "People and applications. Tags open the console and the management API; an application needs none.",
  creation: { label: "New user", open: () => edit() },
  list: {
    address: "/users",
    label: "users",
    key: (user) => user.name,
    hint: "In local mode, guest logs in without being listed.",
    columns: [
      { title: "Name", cell: (user) => user.name },
      { title: "Tags", cell: ({ tags }) => (tags.length > 0 ? tags.map((tag) => badge(tag)) : muted("None")) },
      {
        title: "",
        kind: "tight",
        cell: (user) => rowButtons(user.name, { Edit: () => edit(user), Delete: () => confirmDelete(user) }),
      },
    ],
  },
};

/** @param {User} [user] */
function edit(user) {
  const held = user?.tags ?? [];
  // An imported user may have tags that mean nothing here, and should not lose them by an edit.
  const offered = new Map([
    ...Object.entries(TAGS),
    ...held.filter((tag) => !Object.hasOwn(TAGS, tag)).map((tag) => /** @type {const} */ ([tag, ""])),
  ]);
  formDialog({
    title: user ? "Edit user" : "New user",
    fields: [
      fieldRow(
        textField("name", "Name", { required: true, value: user?.name, readonly: Boolean(user) }),
        textField("password", "Password", {
          type: "password",
          autocomplete: "new-password",
          required: !user,
          placeholder: user && "Unchanged",
        }),
      ),
      [...offered].map(([tag, help]) => checkbox(`tag-${tag}`, tag, { help, checked: held.includes(tag) })),
      reasonField(),
    ],
    action: "Save user",
    submit: async ({ name, password, reason, ...ticked }) => {
      if (!user) await refuseIfTaken("/users", { name });
      const tags = [...offered.keys()].filter((tag) => ticked[`tag-${tag}`]);
      await api.put(path`/users/${name}`, { password: password || undefined, tags }, { reason });
      return `Saved ${name}.`;
    },
  });
}

/** @param {User} user */
function confirmDelete({ name }) {
  confirmDeletion({
    action: "Delete user",
    consequence: [code(name), " can no longer log in, and loses every permission, grant and API key."],
    address: path`/users/${name}`,
    done: `Deleted ${name}.`,
  });
}
