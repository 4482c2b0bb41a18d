import { ifPermitted, vhostsWhere } from "../../app/rights.js";
import { queuePath } from "../../api/paths.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { button, rowButtons } from "../../ui/button.js";
import { collection } from "../../ui/collection.js";
import { confirmDeletion } from "../../ui/deletion-dialog.js";
import { pageHeader } from "../../ui/layout.js";
import { queueHref } from "../../ui/links.js";
import { badge, code, muted, time, warningLines } from "../../ui/text.js";
import { newWebhook } from "./editor.js";

/** @import { Webhook } from "../../api/webhook-types.js" */

/** @type {Record<Webhook["state"], [string, import("../../ui/notice.js").Tone | undefined]>} */
const STATES = {
  untried: ["no recent call", undefined],
  working: ["working", "success"],
  failing: ["failing", "warning"],
  slowed: ["failing, slowed", "error"],
  down: ["queue down", "error"],
};

/** @type {import("../../ui/table.js").Column<Webhook>[]} */
const COLUMNS = [
  { title: "Topic", cell: (webhook) => webhook.topic },
  { title: "Vhost", cell: (webhook) => webhook.vhost },
  { title: "Calls", cell: endpoint },
  { title: "State", cell: state },
  { title: "Waiting", cell: ({ vhost, queue, messages }) => depth(vhost, queue, messages?.waiting) },
  { title: "Delayed", cell: ({ vhost, queue, messages }) => depth(vhost, queue, messages?.delayed) },
  { title: "Dead letters", cell: (one) => depth(one.vhost, one.dead_letter_queue, one.messages?.dead_letters) },
  { title: "Last success", cell: (webhook) => time(webhook.last_success_at) ?? muted("None lately") },
  {
    title: "",
    kind: "tight",
    cell: ({ vhost, queue, topic, url, may_delete }) =>
      may_delete &&
      rowButtons(`the webhook of ${topic} to ${url}`, {
        Delete: () => confirmDeletion({ path: queuePath({ vhost, name: queue }), title: "Delete webhook" }),
      }),
  },
];

/** @type {import("../../app/sections.js").View} */
export const webhooksView = (page) => [
  pageHeader(
    "Webhooks",
    "URLs to which the broker sends a topic's messages. You see those whose topics you may read.",
    ifPermitted(
      page,
      "configure",
      button("New webhook", () => newWebhook(vhostsWhere(page.user, "configure")), { kind: "primary" }),
    ),
  ),
  collection(page, {
    address: "/webhooks",
    label: "webhooks",
    columns: COLUMNS,
    key: ({ vhost, queue }) => [vhost, queue],
    hint: "A webhook posts each message of a topic to a URL, and tries again until that succeeds.",
  }),
];

/** @param {Webhook} webhook */
function endpoint({ url, is_signed, concurrency }) {
  return [code(url), h("small", {}, `${is_signed ? "Signed" : "Unsigned"}, ${concurrency} at a time`)];
}

/** @param {Webhook} webhook */
function state(webhook) {
  const { failures_in_a_row: failures, last_error: error } = webhook;
  const cause = `Failures in a row: ${count(failures)}. The last time, ${error}.`;
  return [badge(...STATES[webhook.state]), failures > 0 && warningLines([cause])];
}

/**
 * A link to the queue, if that has any of them.
 * @param {string} vhost
 * @param {string | null} name
 * @param {number | null | undefined} messages
 */
function depth(vhost, name, messages) {
  if (name === null || messages === null || messages === undefined) return muted("Unknown");
  return messages > 0 ? h("a", { href: queueHref({ vhost, name }) }, count(messages)) : "0";
}
