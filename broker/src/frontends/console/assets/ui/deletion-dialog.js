import { api } from "../api/client.js";
import { Feed } from "../app/feed.js";
import { h } from "../lib/dom.js";
import { formDialog } from "./dialog.js";
import { reasonField } from "./fields.js";
import { warningNotices } from "./notice.js";

/** @typedef {{ summary: string, warnings: string[] }} Deletion What deleting would destroy, or did. */

const RECOUNT_MS = 1000;

/**
 * Deletes a queue, an exchange or a vhost. The broker says what that would destroy for as long as the dialog is open,
 * and afterwards what it did destroy.
 * @param {object} options
 * @param {string} options.path
 * @param {string} options.title The dialog's title and its button's label.
 * @param {import("../api/client.js").Condition} [options.condition]
 * @param {() => unknown} [options.then]
 */
export async function confirmDeletion({ path, title, condition, then }) {
  /** @type {Feed<Deletion>} */
  const forecast = new Feed(() => api.get(`${path}/deletion`));
  // Nobody should be able to confirm before there is something to read.
  await forecast.refresh();
  const consequence = forecast.view(({ summary, warnings }) => [h("p", {}, summary), warningNotices(warnings)]);
  formDialog({
    title,
    fields: [consequence, reasonField()],
    action: title,
    kind: "danger",
    dismissal: "Go back",
    submit: async ({ reason }) => {
      /** @type {Deletion} */
      const { summary } = await api.delete(path, { reason, report: true }, condition);
      then?.();
      return summary;
    },
  });
  const timer = setInterval(() => (consequence.isConnected ? forecast.poll() : clearInterval(timer)), RECOUNT_MS);
}
