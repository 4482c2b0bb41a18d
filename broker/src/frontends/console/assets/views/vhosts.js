import { api } from "../api/client.js";
import { count } from "../lib/format.js";
import { h } from "../lib/dom.js";
import { path, withQuery } from "../lib/url.js";
import { button, rowButtons } from "../ui/button.js";
import { collection } from "../ui/collection.js";
import { confirmDeletion, formDialog } from "../ui/dialog.js";
import { textField } from "../ui/fields.js";
import { pageHeader } from "../ui/layout.js";
import { code } from "../ui/text.js";

/** @import { Vhost } from "../api/types.js" */

/** @type {import("../ui/table.js").Column<Vhost>[]} */
const COLUMNS = [
  { title: "Name", cell: ({ name }) => h("a", { class: "name", href: withQuery("#/queues", { vhost: name }) }, name) },
  { title: "Ready", kind: "number", cell: (vhost) => count(vhost.messages_ready) },
  { title: "In flight", kind: "number", cell: (vhost) => count(vhost.messages_unacknowledged) },
  { title: "", kind: "tight", cell: (vhost) => rowButtons(vhost.name, { Delete: () => confirmDelete(vhost) }) },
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
      await api.put(path`/vhosts/${name}`);
      return `Saved ${name}.`;
    },
  });
}

/** @param {Vhost} vhost */
function confirmDelete({ name, messages }) {
  confirmDeletion({
    action: "Delete vhost",
    consequence: [
      ["This deletes ", code(name), ` with every queue, exchange, policy and message in it (${count(messages)} now), `],
      "and closes its connections. It cannot be undone.",
    ],
    address: path`/vhosts/${name}`,
    done: `Deleted ${name}.`,
  });
}
