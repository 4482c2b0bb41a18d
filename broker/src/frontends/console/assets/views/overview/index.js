import { api } from "../../api/client.js";
import { holds } from "../../app/tags.js";
import { h } from "../../lib/dom.js";
import { count, plural, rate } from "../../lib/format.js";
import { filterMenu } from "../../ui/filters.js";
import { historyCharts } from "../../ui/history-charts.js";
import { pageHeader, tiles } from "../../ui/layout.js";
import { buttonLink } from "../../ui/links.js";
import { notice } from "../../ui/notice.js";
import { attentionCard } from "./attention.js";
import { healthCard, nodeAlarm } from "./health.js";
import { outboxAlarm } from "./outbox-alarm.js";

/**
 * @import { Overview } from "../../api/types.js"
 * @import { Page } from "../../app/page.js"
 */

/** @type {[string, string][]} */
const PERIODS = [
  ["600", "Last 10 minutes"],
  ["1800", "Last 30 minutes"],
  ["3600", "Last hour"],
];

/** @type {import("../../app/sections.js").View} */
export function overviewView(page) {
  /** @type {import("../../app/feed.js").Feed<Overview>} */
  const overview = page.watch(() => api.get("/overview"));
  const cluster = holds(page.user, "monitoring") ? watchCluster(page) : null;
  return [
    pageHeader("Overview", null, cluster?.periodMenu),
    cluster && [nodeAlarm(cluster.nodes), outboxAlarm(page)],
    overview.view((data) => [alarms(data), totals(data)]),
    cluster?.charts,
    attentionCard(page),
    healthCard(overview, cluster?.nodes),
  ];
}

/** @param {Page} page */
function watchCluster(page) {
  const history = page.watch(() => api.get("/history", { seconds: page.query.seconds ?? PERIODS[0][0] }));
  const periodMenu = filterMenu("Period of the charts", PERIODS, page.query.seconds, (seconds) => {
    page.remember({ seconds });
    void history.refresh();
  });
  return { periodMenu, charts: historyCharts(history), nodes: page.watch(() => api.get("/nodes")) };
}

/** @param {Overview} overview */
function alarms({ database, queues_unavailable: unavailable, local_mode }) {
  return [
    !database.up && notice("error", "The database is not answering", "No publish can be confirmed until it is back."),
    unavailable > 0 &&
      notice(
        "error",
        `${plural(unavailable, "queue")} unavailable`,
        "The totals leave out their messages.",
        buttonLink("Show them", "#/queues?needs_attention=true&sort=attention&reverse=true"),
      ),
    local_mode &&
      notice(
        "info",
        "Local mode",
        "guest/guest has every right, and only this machine can connect. Set admin_password to end it.",
      ),
  ];
}

/** @param {Overview} overview */
function totals({ queue_totals: depths, object_totals: objects, message_stats: rates }) {
  const findDead =
    depths.messages_dead > 0 && h("a", { href: "#/queues?sort=messages_dead&reverse=true" }, "Find them");
  return tiles([
    { label: "Ready", value: count(depths.messages_ready), hint: `in ${plural(objects.queues, "queue")}` },
    {
      label: "In flight",
      value: count(depths.messages_unacknowledged),
      hint: `with ${plural(objects.consumers, "consumer")}`,
    },
    { label: "Delayed", value: count(depths.messages_delayed) },
    { label: "Dead", value: count(depths.messages_dead), hint: findDead, tone: depths.messages_dead > 0 && "error" },
    { label: "Publishes", value: rate(rates.publish_details?.rate), hint: `${rate(rates.ack_details?.rate)} acked` },
    { label: "Connections", value: count(objects.connections) },
  ]);
}
