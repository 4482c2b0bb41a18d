import { api, IF_NEW, ifUnchanged } from "../api/client.js";
import { count } from "../lib/format.js";
import { h } from "../lib/dom.js";
import { path, withQuery } from "../lib/url.js";
import { button, rowButtons } from "../ui/button.js";
import { collection } from "../ui/collection.js";
import { confirmDeletion } from "../ui/deletion-dialog.js";
import { formDialog } from "../ui/dialog.js";
import { textField } from "../ui/fields.js";
import { pageHeader } from "../ui/layout.js";
import { muted } from "../ui/text.js";

/** @import { Vhost } from "../api/admin-types.js" */

/** @type {import("../ui/table.js").Column<Vhost>[]} */
const COLUMNS = [
  { title: "Name", cell: ({ name }) => h("a", { class: "name", href: withQuery("#/queues", { vhost: name }) }, name) },
  { title: "Ready", kind: "number", cell: (vhost) => count(vhost.messages_ready) },
  { title: "In flight", kind: "number", cell: (vhost) => count(vhost.messages_unacknowledged) },
  { title: "Delayed", kind: "number", cell: (vhost) => count(vhost.messages_delayed) },
  { title: "Dead", kind: "number", cell: (vhost) => count(vhost.messages_dead) },
  {
    title: "",
    kind: "tight",
    cell: (vhost) =>
      vhost.protected_from_deletion
        ? muted("Protected")
        : rowButtons(vhost.name, { Delete: () => confirmDelete(vhost) }),
  },
];

/** @type {import("../app/sections.js").View} */
export const vhostsView = (page) => [
  pageHeader(
    "Vhosts",
    "Separate spaces of queues, exchanges and permissions.",
    button("New vhost", create, { kind: "primary" }),
  ),
  collection(page, {
    address: "/vhosts",
    label: "vhosts",
    columns: COLUMNS,
    key: (vhost) => vhost.name,
    hint: "Clients need one to connect to.",
  }),
];

function create() {
  formDialog({
    title: "New vhost",
    fields: textField("name", "Name", { required: true, help: "You get every permission in it." }),
    action: "Create vhost",
    submit: async ({ name }) => {
      await api.put(path`/vhosts/${name}`, {}, {}, IF_NEW);
      return `Created ${name.trim()}.`;
    },
  });
}

/** @param {Vhost} vhost */
function confirmDelete(vhost) {
  return confirmDeletion({ path: path`/vhosts/${vhost.name}`, title: "Delete vhost", condition: ifUnchanged(vhost) });
}
