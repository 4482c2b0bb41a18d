import { api } from "../api/client.js";
import { queuePath } from "../api/paths.js";
import { Feed } from "../app/feed.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { focusQuietly } from "../lib/morph.js";
import { withQuery } from "../lib/url.js";
import { button, submitButton } from "../ui/button.js";
import { reasonField } from "../ui/fields.js";
import { form } from "../ui/form.js";
import { card, tabs } from "../ui/layout.js";
import { queueHref } from "../ui/links.js";
import { failure } from "../ui/notice.js";
import { muted } from "../ui/text.js";
import { readsUnmasked, unmaskedWarning } from "./access.js";
import { browsedMessages } from "./browsed-messages.js";

/**
 * @import { BrowsedMessage, QueueDetails } from "../api/types.js"
 * @import { Page } from "../app/page.js"
 */

const PAGE_SIZE = 25;

const STATES = /** @type {const} */ ([
  { state: "ready", title: "Ready", depth: "messages_ready" },
  { state: "in_flight", title: "In flight", depth: "messages_unacknowledged" },
  { state: "delayed", title: "Delayed", depth: "messages_delayed" },
  { state: "dead", title: "Dead", depth: "messages_dead" },
]);

/**
 * @param {Page} page
 * @param {QueueDetails} queue
 * @param {Feed<QueueDetails>} feed
 */
export function browsePanel(page, queue, feed) {
  const { state } = STATES.find((choice) => choice.state === page.query.state) ?? STATES[0];
  const choices = feed.view((fresh) =>
    tabs(
      "Message states",
      STATES.map((choice) => ({
        title: [choice.title, " ", muted(count(fresh[choice.depth]))],
        href: withQuery(queueHref(queue, "browse"), { state: choice.state }),
        isCurrent: choice.state === state,
      })),
      "segmented",
    ),
  );
  const toolbar = h("div", { class: "toolbar spread" }, choices, muted("Browsing changes nothing in the queue."));
  if (!readsUnmasked(queue)) return card(null, [toolbar, pages(page, queue, state)]);

  // Secrets never appear merely because a link was followed.
  const gate = form({
    inline: true,
    fields: reasonField(),
    buttons: submitButton("Show real values"),
    submit: async ({ reason }) => {
      const shown = pages(page, queue, state, reason);
      gate.replaceWith(shown);
      focusQuietly(shown);
    },
  });
  return card(null, [toolbar, unmaskedWarning(queue), gate]);
}

/**
 * Is not polled, since rows should hold still while they are read, and a load may be audited.
 * @param {Page} page
 * @param {QueueDetails} queue
 * @param {string} state
 * @param {string} [reason]
 */
function pages(page, queue, state, reason) {
  /** @type {Feed<{ messages: BrowsedMessage[], next: string | null }>} */
  const feed = new Feed(() =>
    api.get(`${queuePath(queue)}/messages`, { state, limit: PAGE_SIZE, after: page.query.after, reason }),
  );
  /** @type {string[]} */
  const earlierCursors = [];
  const reload = () => feed.refresh();
  /** @param {string} after */
  const turnTo = (after) => {
    page.remember({ after });
    return reload();
  };
  /** @param {string | null} next */
  const forward = (next) => {
    if (next === null || next === page.query.after) return;
    earlierCursors.push(page.query.after ?? "");
    return turnTo(next);
  };

  const rows = h("div", { class: "stack" });
  feed.subscribe(() => {
    const hadFocus = rows.contains(document.activeElement);
    if (feed.isStale) rows.replaceChildren(failure(feed.error, reload));
    else rows.replaceChildren(feed.data ? browsedMessages(queue, state, feed.data.messages) : "");
    if (hadFocus) focusQuietly(rows);
  });
  const pager = feed.view(({ next }) =>
    h(
      "div",
      { class: "pager" },
      button("Reload", reload),
      button("Previous", () => turnTo(earlierCursors.pop() ?? ""), {
        denied: !page.query.after && "This is the first page.",
      }),
      button("Next", () => forward(next), { denied: next === null && "This is the last page." }),
    ),
  );
  page.afterChanges(reload);
  void reload();
  return h("div", { class: "stack" }, rows, pager);
}
