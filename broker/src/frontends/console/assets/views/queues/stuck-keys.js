import { api } from "../../api/client.js";
import { queuePath } from "../../api/paths.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { contentsDenied, mayAlterMessages } from "../../messages/access.js";
import { messagePath } from "../../messages/message-actions.js";
import { rowButtons } from "../../ui/button.js";
import { confirmRemoval } from "../../ui/dialog.js";
import { card } from "../../ui/layout.js";
import { empty } from "../../ui/notice.js";
import { table } from "../../ui/table.js";
import { code, muted, time } from "../../ui/text.js";

/**
 * @import { StuckKey } from "../../api/message-types.js"
 * @import { QueueDetails } from "../../api/types.js"
 * @typedef {import("../../ui/table.js").Column<StuckKey>} Column
 */

const TITLE = "Stuck keys";
const MEANING = "A key is stuck if its first message has failed, or has been unsettled for 5 s.";

/** @type {Column[]} */
const COLUMNS = [
  { title: "Key", cell: (stuck) => code(stuck.key) },
  { title: "Held up by", cell: (stuck) => code(stuck.message_id) },
  { title: "Published", cell: (stuck) => time(stuck.published_at) },
  { title: "State", cell: stateOf },
  { title: "Failures", kind: "number", cell: (stuck) => count(stuck.failures) },
];

/**
 * The keys of an ordered queue whose later messages wait for their first.
 * @param {import("../../app/page.js").Page} page
 * @param {QueueDetails} queue
 */
export function stuckKeysCard(page, queue) {
  if (!queue.rights.browse) return card(TITLE, contentsDenied(page.user.name, "messages.browse"));

  /** @type {import("../../app/feed.js").Feed<{ keys: StuckKey[], total: number }>} */
  const feed = page.watch(() => api.get(`${queuePath(queue)}/stuck-keys`));
  /** @type {Column} */
  const actions = {
    title: "",
    kind: "tight",
    cell: (stuck) => rowButtons(`the message that holds up ${stuck.key}`, { Delete: () => confirmDelete(queue, stuck) }),
  };
  const content = feed.view(({ keys, total }) => [
    table({
      label: TITLE,
      columns: mayAlterMessages(queue) ? [...COLUMNS, actions] : COLUMNS,
      rows: keys,
      key: (stuck) => stuck.position,
      whenEmpty: total === 0 && empty("No key is stuck"),
    }),
    total > keys.length && muted(`And ${count(total - keys.length)} more, held up by newer messages`),
  ]);
  return card(TITLE, content, muted(MEANING));
}

/** @param {StuckKey} stuck */
function stateOf({ state, delivered_at, retry_at }) {
  if (state === "in_flight") return ["In flight", h("small", {}, "since ", time(delivered_at))];
  if (state === "backing_off") return ["Waiting to be retried", h("small", {}, "at ", time(retry_at))];
  return "Ready";
}

/**
 * @param {QueueDetails} queue
 * @param {StuckKey} stuck
 */
function confirmDelete(queue, stuck) {
  confirmRemoval({
    action: "Delete message",
    consequence: [
      ["Message ", code(stuck.message_id), " leaves ", code(queue.name), " for good. It is not dead-lettered. "],
      ["The next one with the key ", code(stuck.key), " can then be delivered, "],
      "even if a consumer is still working on this one.",
    ],
    address: messagePath(queue, stuck),
    done: "Deleted the message.",
  });
}
