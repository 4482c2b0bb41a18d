import { api } from "../../api/client.js";
import { namesAt } from "../../api/paths.js";
import { h } from "../../lib/dom.js";
import { path } from "../../lib/url.js";
import { button, rowButtons } from "../../ui/button.js";
import { confirmRemoval, formDialog, openDialog } from "../../ui/dialog.js";
import { fieldRow, menuField, reasonField, textField } from "../../ui/fields.js";
import { notice } from "../../ui/notice.js";
import { code, time } from "../../ui/text.js";

/** @import { ApiKey } from "../../api/admin-types.js" */

/** @type {import("./index.js").AccessTab<ApiKey>} */
export const keys = {
  id: "keys",
  title: "API keys",
  purpose: "For HTTP messaging. A key acts with the permissions of its user.",
  creation: { label: "New key", open: create },
  list: () => ({
    address: "/keys",
    label: "API keys",
    key: (key) => key.id,
    hint: "Create one for each application that publishes or consumes over HTTP.",
    columns: [
      { title: "Name", cell: (key) => key.name },
      { title: "User", cell: (key) => key.user },
      { title: "Created", cell: (key) => time(key.created_at) },
      { title: "", kind: "tight", cell: (key) => rowButtons(key.name, { Revoke: () => confirmRevoke(key) }) },
    ],
  }),
};

async function create() {
  formDialog({
    title: "New API key",
    fields: [
      fieldRow(textField("name", "Name", { required: true }), menuField("user", "User", await namesAt("/users"))),
      reasonField(),
    ],
    action: "Create key",
    submit: async ({ name, user, reason }, close) => {
      const { key } = await api.post("/keys", { name, user }, { reason });
      close();
      reveal(name, key);
    },
  });
}

/**
 * @param {string} name
 * @param {string} key
 */
function reveal(name, key) {
  openDialog(`API key ${name}`, (close) => [
    notice("warning", "Copy it now", "It is shown only this once."),
    textField("key", "Key", { value: key, readonly: true, onfocus: (event) => event.target.select() }),
    h("div", { class: "buttons" }, button("Done", close, { kind: "primary" })),
  ]);
}

/** @param {ApiKey} key */
function confirmRevoke({ id, name }) {
  confirmRemoval({
    action: "Revoke key",
    consequence: ["Every request that uses ", code(name), " will be refused from now on."],
    address: path`/keys/${id}`,
    done: `Revoked ${name}.`,
  });
}
