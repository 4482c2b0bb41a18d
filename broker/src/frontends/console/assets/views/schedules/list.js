import { ifUnchanged } from "../../api/client.js";
import { ifPermitted, vhostsWhere } from "../../app/rights.js";
import { h } from "../../lib/dom.js";
import { duration } from "../../lib/format.js";
import { button, rowButtons } from "../../ui/button.js";
import { collection } from "../../ui/collection.js";
import { confirmRemoval } from "../../ui/dialog.js";
import { pageHeader } from "../../ui/layout.js";
import { exchangeLink, queueLink } from "../../ui/links.js";
import { code, muted, time, warningLines } from "../../ui/text.js";
import { editSchedule } from "./editor.js";
import { schedulePath } from "./schedule.js";

/** @import { Schedule } from "../../api/schedule-types.js" */

/** @type {import("../../ui/table.js").Column<Schedule>[]} */
const COLUMNS = [
  { title: "Name", cell: (schedule) => schedule.name },
  { title: "Vhost", cell: (schedule) => schedule.vhost },
  { title: "Runs", cell: timing },
  { title: "Publishes to", cell: (schedule) => [destination(schedule), warningLines(schedule.warnings)] },
  { title: "Last run", cell: lastRun },
  { title: "Next run", cell: (schedule) => time(schedule.next_run) ?? muted("None") },
  {
    title: "",
    kind: "tight",
    cell: (schedule) =>
      rowButtons(schedule.name, {
        Edit: () => editSchedule([schedule.vhost], schedule),
        Delete: () => confirmDelete(schedule),
      }),
  },
];

/** @type {import("../../app/sections.js").View} */
export const schedulesView = (page) => [
  pageHeader(
    "Schedules",
    "Messages that the broker publishes by the clock. You see those whose names you may configure.",
    ifPermitted(
      page,
      "configure",
      button("New schedule", () => editSchedule(vhostsWhere(page.user, "configure")), { kind: "primary" }),
    ),
  ),
  collection(page, {
    address: "/schedules",
    label: "schedules",
    columns: COLUMNS,
    key: schedulePath,
    hint: "A schedule publishes a message by a cron expression, or at an interval.",
  }),
];

/** @param {Schedule} schedule */
function timing({ cron, time_zone, interval }) {
  return cron ? [code(cron), h("small", {}, time_zone)] : `Every ${interval}`;
}

/** @param {Schedule} schedule */
function destination({ vhost, exchange, routing_key }) {
  if (exchange === "") return ["Queue ", queueLink({ vhost, name: routing_key })];
  return ["Exchange ", exchangeLink({ vhost, name: exchange }), routing_key && [" by ", code(routing_key)]];
}

/** @param {Schedule} schedule */
function lastRun({ last_run: run }) {
  if (!run) return muted("Not yet");
  const secondsLate = (Date.parse(run.published_at) - Date.parse(run.scheduled_at)) / 1000;
  return [time(run.scheduled_at), secondsLate >= 1 && h("small", {}, `published ${duration(secondsLate)} late`)];
}

/** @param {Schedule} schedule */
function confirmDelete(schedule) {
  confirmRemoval({
    action: "Delete schedule",
    consequence: [code(schedule.name), " stops publishing. The messages that it has published stay where they are."],
    address: schedulePath(schedule),
    condition: ifUnchanged(schedule),
    done: `Deleted ${schedule.name}.`,
  });
}
