import { path } from "../../lib/url.js";

/** @import { Schedule, ScheduleTiming } from "../../api/schedule-types.js" */

/** @param {import("../../api/types.js").Named} schedule */
export function schedulePath({ vhost, name }) {
  return path`/schedules/${vhost}/${name}`;
}

/**
 * What the editor says of when a schedule publishes, and where to.
 * @param {import("../../ui/form.js").Values} values
 * @param {Schedule} [edited]
 * @returns {ScheduleTiming & Pick<Schedule, "exchange" | "routing_key">}
 */
export function planIn({ cron, time_zone, interval, grace, missed, exchange, routing_key }, edited) {
  // A field of one line drops line breaks, which must not alter a key that was left alone.
  const isUntouched = edited?.routing_key.replace(/[\r\n]/g, "") === routing_key;
  const key = isUntouched ? edited.routing_key : routing_key;
  return { cron, time_zone, interval, grace, missed, exchange, routing_key: key };
}
