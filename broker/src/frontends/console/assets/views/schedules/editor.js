import { api, ifUnchangedOrNew } from "../../api/client.js";
import { h, uniqueId } from "../../lib/dom.js";
import { contentFields, contentIn } from "../../messages/content-fields.js";
import { formDialog } from "../../ui/dialog.js";
import { fieldRow, menuField, nameAndVhost, options, reasonField, textField } from "../../ui/fields.js";
import { when } from "../../ui/form.js";
import { nameField } from "../../ui/name-field.js";
import { toastWarnings } from "../../ui/toast.js";
import { forecast } from "./forecast.js";
import { planIn, schedulePath } from "./schedule.js";

/** @import { Schedule } from "../../api/schedule-types.js" */

/** @type {Record<string, import("../../ui/fields.js").Choice[]>} */
const CHOICES = {
  timings: [
    ["cron", "By a cron expression"],
    ["interval", "At an interval"],
  ],
  missed: [
    ["catch_up_once", "Publish the last of them"],
    ["skip", "Skip them"],
  ],
};

/**
 * @param {string[]} vhosts
 * @param {Schedule} [schedule]
 */
export function editSchedule(vhosts, schedule) {
  formDialog({
    title: schedule ? "Edit schedule" : "New schedule",
    fields: [
      nameAndVhost(vhosts, schedule),
      fieldRow(
        nameField("exchange", "Exchange", "exchanges", { value: schedule?.exchange, placeholder: "(default)" }),
        textField("routing_key", "Routing key", {
          value: schedule?.routing_key,
          help: "For the default exchange, the name of the queue.",
        }),
      ),
      timingFields(schedule),
      forecast(),
      missedTickFields(schedule),
      contentFields(schedule, { rows: 3 }),
      reasonField(),
    ],
    action: "Save schedule",
    submit: async (values) => {
      const { vhost, name, reason } = values;
      const body = { ...planIn(values, schedule), ...contentIn(values, schedule) };
      await api.put(schedulePath({ vhost, name }), body, { reason }, ifUnchangedOrNew(schedule));
      const saved = { vhost, name: name.trim() };
      // If this fails then so does the list, which has the same warnings.
      api.get(schedulePath(saved), { details: true }).then(
        ({ warnings }) => toastWarnings(warnings),
        () => undefined,
      );
      return `Saved ${saved.name}.`;
    },
  });
}

/** @param {Schedule} [schedule] */
function timingFields(schedule) {
  const zones = h("datalist", { id: uniqueId() }, options(Intl.supportedValuesOf("timeZone")));
  return [
    menuField("timing", "Runs", CHOICES.timings, { value: schedule?.interval ? "interval" : "cron" }),
    when(
      ({ timing }) => timing === "cron",
      fieldRow(
        textField("cron", "Cron expression", {
          required: true,
          value: schedule?.cron,
          placeholder: "30 6 * * MON-FRI",
          help: "Five fields from minute to weekday, or six that begin with the second.",
        }),
        textField("time_zone", "Time zone", {
          value: schedule?.time_zone,
          placeholder: "UTC",
          list: zones.id,
          help: "For example Europe/Berlin.",
        }),
      ),
      zones,
    ),
    when(
      ({ timing }) => timing === "interval",
      textField("interval", "Interval", {
        required: true,
        value: schedule?.interval,
        help: "For example 30s or 1h 30m, and at least 1s.",
      }),
    ),
  ];
}

/** @param {Schedule} [schedule] */
function missedTickFields(schedule) {
  return fieldRow(
    textField("grace", "Grace", {
      value: schedule?.grace,
      placeholder: "1m",
      help: "A tick that cannot be published within this time is missed.",
    }),
    menuField("missed", "Missed ticks", CHOICES.missed, { value: schedule?.missed }),
  );
}
