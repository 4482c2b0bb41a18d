import { api, ifUnchanged, ifUnchangedOrNew, renewingSession } from "../../api/client.js";
import { TAGS } from "../../app/tags.js";
import { errorText } from "../../lib/format.js";
import { path } from "../../lib/url.js";
import { rowButtons } from "../../ui/button.js";
import { confirmRemoval, formDialog } from "../../ui/dialog.js";
import { checkbox, fieldRow, reasonField, textField } from "../../ui/fields.js";
import { derived } from "../../ui/form.js";
import { notice } from "../../ui/notice.js";
import { badge, code, muted } from "../../ui/text.js";
import { toast } from "../../ui/toast.js";
import { offerToEndAccess } from "./new-password.js";

/** @import { ListedUser } from "../../api/admin-types.js" */

/** @type {import("./index.js").AccessTab<ListedUser>} */
export const users = {
  id: "",
  title: "Users",
  purpose: "People and applications. Tags open the console and the management API; an application needs none.",
  creation: { label: "New user", open: () => edit() },
  list: (self) => ({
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
        cell: (user) =>
          rowButtons(user.name, {
            Edit: () => edit(user, user.name === self.name),
            Delete: !user.is_last_administrator && (() => confirmDelete(user)),
          }),
      },
    ],
  }),
};

/** @param {ListedUser} [user] */
function edit(user, isSelf = false) {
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
      user && derived(({ password }) => password && passwordNotice()),
      [...offered].map(([tag, help]) => tagBox(tag, help, user)),
      reasonField(),
    ],
    action: "Save user",
    submit: async ({ name, password, reason, ...ticked }) => {
      const tags = [...offered.keys()].filter((tag) => ticked[`tag-${tag}`] || isLocked(tag, user));
      const body = { password: password || undefined, tags };
      const save = () => api.put(path`/users/${name}`, body, { reason }, ifUnchangedOrNew(user));
      await (isSelf && password ? renewingSession(save, { username: name, password }) : save());
      if (user && password) {
        offerToEndAccess(name).catch((error) => toast(`Connections and keys still work. ${errorText(error)}`, "error"));
      }
      return `Saved ${name.trim()}.`;
    },
  });
}

function passwordNotice() {
  return notice(
    "warning",
    "A new password leaves open connections and API keys working",
    "It ends only the user's console sessions. If there are connections or keys, you can end them next.",
  );
}

/**
 * @param {string} tag
 * @param {ListedUser} [user]
 */
function isLocked(tag, user) {
  return tag === "administrator" && Boolean(user?.is_last_administrator);
}

/**
 * @param {string} tag
 * @param {string} meaning
 * @param {ListedUser} [user]
 */
function tagBox(tag, meaning, user) {
  const disabled = isLocked(tag, user);
  const help = disabled ? "The last administrator keeps this tag. Give it to someone else first." : meaning;
  return checkbox(`tag-${tag}`, tag, { help, disabled, checked: user?.tags.includes(tag) });
}

/** @param {ListedUser} user */
function confirmDelete(user) {
  confirmRemoval({
    action: "Delete user",
    consequence: [code(user.name), " can no longer log in, and loses every connection, permission, grant and API key."],
    address: path`/users/${user.name}`,
    condition: ifUnchanged(user),
    done: `Deleted ${user.name}.`,
  });
}
