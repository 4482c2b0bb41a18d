import { api, IF_NEW } from "../../api/client.js";
import { exchangePath } from "../../api/paths.js";
import { ifPermitted, vhostsWhere } from "../../app/rights.js";
import { parseObject } from "../../lib/json.js";
import { button } from "../../ui/button.js";
import { formDialog } from "../../ui/dialog.js";
import { checkbox, fieldRow, menuField, nameAndVhost, textArea } from "../../ui/fields.js";
import { pageHeader } from "../../ui/layout.js";
import { exchangeHref, exchangeLink } from "../../ui/links.js";
import { nameField } from "../../ui/name-field.js";
import { pagedList } from "../../ui/paged-list.js";
import { alternateLink, exchangeFlags } from "./exchange.js";

const TYPES = ["direct", "topic", "fanout", "headers", "x-consistent-hash"];

/** @type {import("../../ui/table.js").Column<import("../../api/types.js").Exchange>[]} */
const COLUMNS = [
  { title: "Name", sort: "name", cell: exchangeLink },
  { title: "Vhost", sort: "vhost", cell: (exchange) => exchange.vhost },
  { title: "Type", sort: "type", cell: (exchange) => exchange.type },
  { title: "Features", cell: exchangeFlags },
  { title: "Alternate exchange", cell: alternateLink },
  { title: "Policy", cell: (exchange) => exchange.policy },
];

/** @type {import("../../app/sections.js").View} */
export const exchangesView = (page) => [
  pageHeader(
    "Exchanges",
    "Each routes what is published to it by its bindings.",
    ifPermitted(
      page,
      "configure",
      button("New exchange", () => openNewExchange(page), { kind: "primary" }),
    ),
  ),
  pagedList(
    page,
    { address: "/exchanges", byVhost: true },
    { label: "Exchanges", columns: COLUMNS, hint: "No vhost is open to you." },
  ),
];

/** @param {import("../../app/page.js").Page} page */
function openNewExchange({ user, query }) {
  formDialog({
    title: "New exchange",
    fields: [
      nameAndVhost(vhostsWhere(user, "configure"), { vhost: query.vhost }),
      fieldRow(
        menuField("type", "Type", TYPES),
        nameField("alternate", "Alternate exchange", "exchanges", { placeholder: "None" }),
      ),
      textArea("others", "Other arguments", { placeholder: '{"hash-header": "tenant"}' }),
      checkbox("durable", "Durable", { checked: true }),
      checkbox("auto_delete", "Delete with its last binding"),
      checkbox("internal", "Internal", { help: "Only other exchanges may publish to it." }),
    ],
    action: "Create exchange",
    submit: async ({ vhost, name, type, alternate, others, durable, auto_delete, internal }) => {
      const settings = {
        type,
        durable: Boolean(durable),
        auto_delete: Boolean(auto_delete),
        internal: Boolean(internal),
        arguments: { "alternate-exchange": alternate || undefined, ...parseObject("Other arguments", others) },
      };
      await api.put(exchangePath({ vhost, name }), settings, {}, IF_NEW);
      location.hash = exchangeHref({ vhost, name });
      return `Created ${name}.`;
    },
  });
}
