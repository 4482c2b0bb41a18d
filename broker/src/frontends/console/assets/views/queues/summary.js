import { api } from "../../api/client.js";
import { exchangePath, queuePath } from "../../api/paths.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { withQuery } from "../../lib/url.js";
import { historyCharts } from "../../ui/history-charts.js";
import { card, facts, sideBySide } from "../../ui/layout.js";
import { buttonLink, exchangeLink, queueHref, queueLink } from "../../ui/links.js";
import { notice } from "../../ui/notice.js";
import { code, codeList, muted, pairs } from "../../ui/text.js";
import { destinationLink } from "../bindings/drawing.js";
import { consumerTable } from "../connections/consumers.js";
import { orderKey } from "./ordering.js";
import { stuckKeysCard } from "./stuck-keys.js";

/**
 * @import { Binding, QueueDetails } from "../../api/types.js"
 * @import { Feed } from "../../app/feed.js"
 * @import { Page } from "../../app/page.js"
 */

const MOST_DESTINATIONS = 8;
/** @type {Partial<Record<string, string>>} */
const PROTOCOLS = { native: "the native protocol", amqp: "AMQP", http: "HTTP" };

/**
 * @param {Page} page
 * @param {QueueDetails} queue
 * @param {Feed<QueueDetails>} feed
 */
export function queueSummary(page, queue, feed) {
  return [
    feed.view(problemNotices),
    orderKey(queue) && stuckKeysCard(page, queue),
    historyCharts(page.watch(() => api.get(`${queuePath(queue)}/history`))),
    sideBySide(
      queue.type !== "stream" && card("Dead letters", deadLetters(page, feed)),
      card("Settings", feed.view(settings)),
    ),
    card(
      "Consumers",
      feed.view((fresh) => consumerTable(fresh.consumer_details ?? [], page)),
    ),
  ];
}

/** @param {QueueDetails} queue */
function problemNotices(queue) {
  return queue.problems.map(({ severity, title, text, browse: state }) =>
    notice(
      severity,
      title,
      text,
      state && queue.rights.browse && buttonLink("See the messages", withQuery(queueHref(queue, "browse"), { state })),
    ),
  );
}

/** @param {QueueDetails} queue */
function settings(queue) {
  return facts([
    ["Owner", queue.node],
    ["Defaults of", PROTOCOLS[queue.created_by] ?? queue.created_by],
    ["Group of the topic", queue.group_of && queueLink({ vhost: queue.vhost, name: queue.group_of })],
    ["Keeps order by", orderKey(queue)],
    ["Arguments", pairs(queue.arguments) ?? muted("None")],
    ["Policy", queue.policy ? [queue.policy, pairs(queue.effective_policy_definition)] : muted("None")],
    ["Masking rules", queue.masking_rules.length > 0 && codeList(queue.masking_rules)],
  ]);
}

/**
 * @param {Page} page
 * @param {Feed<QueueDetails>} feed
 */
function deadLetters(page, feed) {
  const route = page.watch(async () => {
    const queue = /** @type {QueueDetails} */ (feed.data);
    return { queue, onward: await deadLetterBindings(queue) };
  });
  return route.view(({ queue, onward }) =>
    facts([
      ...deadLetterRoute(queue, onward),
      ["Delivery limit", typeof queue.delivery_limit === "number" ? count(queue.delivery_limit) : muted("None")],
    ]),
  );
}

/**
 * @param {QueueDetails} queue
 * @returns {Promise<Binding[]>}
 */
async function deadLetterBindings({ vhost, dead_letter: target }) {
  if (!target || "queue" in target || target.exchange === "") return [];
  return api.get(`${exchangePath({ vhost, name: target.exchange })}/bindings/source`).catch((error) => {
    if (error.status === 404) return [];
    throw error;
  });
}

/**
 * @param {QueueDetails} queue
 * @param {Binding[]} onward
 * @returns {[string, import("../../lib/dom.js").Child][]}
 */
function deadLetterRoute({ vhost, dead_letter: target }, onward) {
  if (!target) {
    return [
      [
        "Go to",
        "No target. A message that uses up its attempts stays here as dead; a rejected or expired one is dropped.",
      ],
    ];
  }
  if ("queue" in target) return [["Go to queue", queueLink({ vhost, name: target.queue })]];
  const { exchange, routing_key } = target;
  if (exchange === "" && routing_key) return [["Go to queue", queueLink({ vhost, name: routing_key })]];

  const destinations = onward
    .slice(0, MOST_DESTINATIONS)
    .map((binding) =>
      h("div", {}, destinationLink(binding), binding.routing_key && [" by ", code(binding.routing_key)]),
    );
  const more = onward.length > MOST_DESTINATIONS && muted(`and ${count(onward.length - MOST_DESTINATIONS)} more`);
  return [
    ["Go to exchange", exchangeLink({ vhost, name: exchange })],
    ["With the key", routing_key === null ? "that each message carries" : code(routing_key)],
    ["Which is bound to", exchange !== "" && (onward.length > 0 ? [destinations, more] : "Nothing")],
  ];
}
