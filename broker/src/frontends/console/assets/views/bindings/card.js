import { api } from "../../api/client.js";
import { bindingPath, exchangePath, queuePath } from "../../api/paths.js";
import { vhostsWhere, whileAllowed } from "../../app/rights.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { path } from "../../lib/url.js";
import { button, rowButtons } from "../../ui/button.js";
import { confirmRemoval } from "../../ui/dialog.js";
import { searchBox } from "../../ui/filters.js";
import { card } from "../../ui/layout.js";
import { exchangeLink } from "../../ui/links.js";
import { empty } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { badge, code, muted, pairs } from "../../ui/text.js";
import { openNewBinding } from "./create.js";
import { bindingDrawing, destinationLink } from "./drawing.js";

/**
 * @import { Binding, Named } from "../../api/types.js"
 * @typedef {Named & { rights: { bind?: boolean, bind_from?: boolean } }} Subject
 */

const MOST_ROWS = 100;

/** @type {import("../../ui/table.js").Column<Binding>[]} */
const COLUMNS = [
  { title: "From", cell: ({ vhost, source }) => exchangeLink({ vhost, name: source }) },
  { title: "To", cell: (binding) => [destinationLink(binding), badge(binding.destination_type)] },
  { title: "Routing key", cell: (binding) => code(binding.routing_key) },
  { title: "Arguments", cell: (binding) => pairs(binding.arguments) },
  {
    title: "",
    kind: "tight",
    cell: (binding) =>
      binding.source === ""
        ? muted("Implicit")
        : binding.removable &&
          rowButtons(`${binding.destination} from ${binding.source}`, { Unbind: () => confirmUnbind(binding) }),
  },
];

/**
 * The bindings of a queue or an exchange, drawn and listed.
 * @param {import("../../app/page.js").Page} page
 * @param {"queue" | "exchange"} kind
 * @param {Subject} subject
 */
export function bindingsCard(page, kind, subject) {
  const feed = page.watch(() => load(kind, subject));
  const search = searchBox("Search bindings", page.query.name, (name) => {
    page.remember({ name });
    void feed.refresh();
  });
  const content = feed.view((directions) => {
    const [incoming, outgoing] = directions.map((bindings) => matching(bindings, page.query.name ?? ""));
    const all = [...incoming, ...outgoing];
    const whenEmpty = page.query.name
      ? empty("No bindings match")
      : empty("No bindings", "Bind a queue for messages to reach it.");
    return [
      bindingDrawing(kind, subject, incoming, outgoing),
      table({ label: "Bindings", columns: COLUMNS, rows: all.slice(0, MOST_ROWS), key: bindingAddress, whenEmpty }),
      all.length > MOST_ROWS && muted(`The first ${MOST_ROWS} of ${count(all.length)}. Search to see others.`),
    ];
  });
  const bind = button("Bind…", () => openNewBinding(kind, subject));
  const offered = whileAllowed(page, (user) => mayBind(user, kind, subject), bind);
  return card("Bindings", content, h("div", { class: "toolbar" }, search, offered));
}

/**
 * A binding needs a right at this end, and the opposite one on some name for the other end.
 * @param {import("../../api/admin-types.js").User} user
 * @param {"queue" | "exchange"} kind
 * @param {Subject} subject
 */
function mayBind(user, kind, { vhost, rights }) {
  const isQueue = kind === "queue";
  return (
    Boolean(isQueue ? rights.bind : rights.bind_from) && vhostsWhere(user, isQueue ? "read" : "write").includes(vhost)
  );
}

/**
 * @param {"queue" | "exchange"} kind
 * @param {Named} subject
 * @returns {Promise<Binding[][]>} Those that lead to it, and those that lead from it.
 */
async function load(kind, subject) {
  const list = (/** @type {string} */ address) => api.get(address, { rights: true });
  if (kind === "queue") return [await list(`${queuePath(subject)}/bindings`), []];
  return Promise.all(["destination", "source"].map((end) => list(`${exchangePath(subject)}/bindings/${end}`)));
}

/**
 * @param {Binding[]} bindings
 * @param {string} text
 */
function matching(bindings, text) {
  return bindings.filter(({ source, destination, routing_key }) =>
    [source, destination, routing_key].some((field) => field.toLowerCase().includes(text.toLowerCase())),
  );
}

/** @param {Binding} binding */
function bindingAddress(binding) {
  return bindingPath(binding) + path`/${binding.properties_key}`;
}

/** @param {Binding} binding */
function confirmUnbind(binding) {
  confirmRemoval({
    action: "Remove binding",
    consequence: [
      [code(binding.source), " stops routing to ", code(binding.destination), " by this binding"],
      binding.routing_key && [", whose key is ", code(binding.routing_key)],
      ". Messages that are stored already stay.",
    ],
    address: bindingAddress(binding),
    done: "Removed the binding.",
  });
}
