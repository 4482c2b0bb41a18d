import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { morph } from "../../lib/morph.js";
import { buttonLink } from "../../ui/links.js";
import { notice } from "../../ui/notice.js";
import { failedCount } from "../outbox/actions.js";

/** Slower than the rest, since the database has to count rows. */
const REFRESH_MS = 15_000;
const ADVICE = "They came from SQL or from a schedule, and are kept until they are replayed or discarded.";

/**
 * It is empty while no publish has failed, or that is unknown.
 * @param {import("../../app/page.js").Page} page
 */
export function outboxAlarm(page) {
  const region = h("div", { class: "stack" });
  // This needs the database, whose outage has its own alarm and leaves the other figures fresh.
  /** @type {import("../../app/feed.js").Feed<import("../../api/admin-types.js").OutboxLevels | null>} */
  const levels = page.watch(() => api.get("/outbox").catch(() => null), REFRESH_MS);
  levels.subscribe(() => {
    const failed = levels.data?.failed ?? 0;
    const link = buttonLink("See the outbox", "#/outbox");
    morph(region, failed > 0 && notice("warning", `${failedCount(failed)} in the outbox`, ADVICE, link));
  });
  return region;
}
