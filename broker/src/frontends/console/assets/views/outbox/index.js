import { api } from "../../api/client.js";
import { holds } from "../../app/tags.js";
import { count, duration } from "../../lib/format.js";
import { card, pageHeader, tiles } from "../../ui/layout.js";
import { empty } from "../../ui/notice.js";
import { failedPublishes } from "./failed.js";

/** @import { OutboxLevels } from "../../api/admin-types.js" */

/** @type {import("../../app/sections.js").View} */
export function outboxView(page) {
  /** @type {import("../../app/feed.js").Feed<OutboxLevels>} */
  const levels = page.watch(() => api.get("/outbox"));
  const failed = holds(page.user, "administrator")
    ? failedPublishes(page, levels)
    : empty("Failed publishes are hidden", "They need the administrator tag.");
  return [
    pageHeader("Outbox", "Publishes from SQL and from schedules that wait to be routed, and those that have failed."),
    levels.view(figures),
    card("Failed publishes", failed),
  ];
}

/** @param {OutboxLevels} levels */
function figures({ pending, oldest_pending_seconds, failed }) {
  return tiles([
    { label: "Waiting", value: count(pending), hint: "to be routed" },
    { label: "Oldest waiting", value: duration(oldest_pending_seconds) },
    { label: "Failed", value: count(failed), tone: failed > 0 && "error" },
  ]);
}
