import { api } from "../../api/client.js";
import { exchangePath } from "../../api/paths.js";
import { exchangeName } from "../../lib/format.js";
import { publishToExchange } from "../../messages/publish-dialog.js";
import { button } from "../../ui/button.js";
import { confirmDeletion } from "../../ui/deletion-dialog.js";
import { backLink, card, facts, pageHeader } from "../../ui/layout.js";
import { exchangeLink } from "../../ui/links.js";
import { notice } from "../../ui/notice.js";
import { badge, code, flags, muted, pairs } from "../../ui/text.js";
import { bindingsCard } from "../bindings/card.js";

/**
 * @import { Exchange } from "../../api/types.js"
 * @typedef {Exchange & { rights: Record<"delete" | "publish" | "bind_from" | "bind_to", boolean> }} ExchangeDetails
 */

/** @type {import("../../app/sections.js").View} */
export function exchangeView(page, vhost, name) {
  /** @type {import("../../app/feed.js").Feed<ExchangeDetails>} */
  const feed = page.watch(() => api.get(exchangePath({ vhost, name })));
  /** @param {ExchangeDetails} exchange */
  const build = (exchange) => [
    feed.view(header),
    exchange.name === ""
      ? notice(
          "info",
          "The default exchange takes no bindings",
          "It routes a message to the queue that its routing key names.",
        )
      : bindingsCard(page, "exchange", exchange),
    card("Settings", feed.view(settings)),
  ];
  return [backLink("Exchanges", "#/exchanges"), feed.once(build, (exchange) => exchange.rights)];
}

/** @param {Exchange} exchange */
export function exchangeFlags({ durable, auto_delete, internal }) {
  return flags({ durable, "auto-delete": auto_delete, internal });
}

/** @param {Exchange} exchange */
export function alternateLink({ vhost, alternate_exchange: name }) {
  return name === null ? null : exchangeLink({ vhost, name });
}

/** @param {ExchangeDetails} exchange */
function header(exchange) {
  const { name, vhost, type, rights } = exchange;
  return pageHeader(
    exchangeName(name),
    ["In vhost ", code(vhost), " ", badge(type, "info"), exchangeFlags(exchange)],
    [
      rights.publish && button("Publish…", () => publishToExchange(exchange)),
      rights.delete && button("Delete…", () => confirmDelete(exchange), { kind: "destructive" }),
    ],
  );
}

/** @param {Exchange} exchange */
function settings(exchange) {
  return facts([
    ["Alternate exchange", alternateLink(exchange) ?? muted("None")],
    ["Arguments", pairs(exchange.arguments) ?? muted("None")],
    ["Policy", exchange.policy ?? muted("None")],
  ]);
}

/** @param {Exchange} exchange */
function confirmDelete(exchange) {
  const then = () => location.assign("#/exchanges");
  return confirmDeletion({ path: exchangePath(exchange), title: "Delete exchange", then });
}
