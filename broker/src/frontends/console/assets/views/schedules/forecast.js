import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { preview } from "../../ui/form.js";
import { notice, warningNotices } from "../../ui/notice.js";
import { time } from "../../ui/text.js";
import { planIn, schedulePath } from "./schedule.js";

/** @import { Values } from "../../ui/form.js" */

/** Keeps runs that have passed out of the list. */
const REFRESH_MS = 5000;

/** The part of the editor that shows when the schedule would run. */
export function forecast() {
  return preview(question, nextRuns, REFRESH_MS);
}

/** @param {Values} values */
function question(values) {
  const { vhost, name, cron, interval, exchange, routing_key } = values;
  // The broker checks the rights to the name and to the destination even for a dry run.
  const isComplete = name.trim() && (cron || interval) && (exchange || routing_key);
  return isComplete ? { address: schedulePath({ vhost, name }), plan: planIn(values) } : null;
}

/** @param {NonNullable<ReturnType<typeof question>>} asked */
async function nextRuns({ address, plan }) {
  /** @type {import("../../api/schedule-types.js").ScheduleForecast} */
  const { next_runs, warnings } = await api.rehearsePut(address, plan);
  const runs = next_runs.map((run) => h("div", {}, time(run)));
  return [
    runs.length > 0
      ? notice("info", "Next runs, in your browser's time zone", runs)
      : notice("warning", "It would never run", "Every time that it names has passed."),
    warningNotices(warnings),
  ];
}
