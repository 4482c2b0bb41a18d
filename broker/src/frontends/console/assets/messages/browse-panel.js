import { api } from "../api/client.js";
import { queuePath } from "../api/paths.js";
import { Feed } from "../app/feed.js";
import { h, toNodes } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { focusQuietly } from "../lib/morph.js";
import { withQuery } from "../lib/url.js";
import { card, tabs } from "../ui/layout.js";
import { queueHref } from "../ui/links.js";
import { empty, failure, loading, notice } from "../ui/notice.js";
import { muted } from "../ui/text.js";
import { browsePager, placeOf } from "./browse-pager.js";
import { originGroups } from "./origin-groups.js";
import { STATES } from "./states.js";
import { storedMessages } from "./stored-messages.js";
import { unmaskOffer } from "./unmasking.js";

/**
 * @import { State, StoredMessage } from "../api/message-types.js"
 * @import { QueueDetails } from "../api/types.js"
 * @import { Page } from "../app/page.js"
 * @import { Sight } from "./unmasking.js"
 * @typedef {{ messages: StoredMessage[], next: string | null, total?: number | null, offset: number,
 *   sight: Sight }} BrowsedPage
 */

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
  return card(null, [toolbar, pages(page, queue, state)]);
}

/**
 * Is not polled, since rows should hold still while they are read, and a load may be audited.
 * @param {Page} page
 * @param {QueueDetails} queue
 * @param {State} state
 */
function pages(page, queue, state) {
  /** @type {Sight} */
  let sight = { unmask: false };
  const feed = new Feed(() => loadPage(page, queue, state, sight));
  const reload = () => feed.refresh();
  /** @param {Sight} wanted */
  const changeSight = (wanted) => {
    sight = wanted;
    return reload();
  };
  const ticks = new Set();
  const groups = originGroups(page, queue, state);

  /** @param {BrowsedPage} shown */
  const contents = ({ messages, sight: loadedAs }) => {
    if (messages.length === 0) return empty(`No ${state.replace("_", "-")} messages`);
    return [
      queue.rights.read_unmasked && unmaskOffer(messages, loadedAs, changeSight),
      state === "dead" &&
        notice("info", "Dead messages are kept, but no consumer gets them", "Once the cause is fixed, replay them."),
      messages.some(({ death }) => death) && groups,
      storedMessages(queue, messages, ticks),
    ];
  };
  const rows = h("div", { class: "stack" });
  feed.subscribe(() => {
    const hadFocus = rows.contains(document.activeElement);
    const content = feed.error ? failure(feed.error, reload) : feed.data ? contents(feed.data) : loading();
    rows.replaceChildren(...toNodes(content));
    if (hadFocus) focusQuietly(rows);
  });
  page.afterChanges(() => rows.isConnected && reload());
  void reload();
  return h("div", { class: "stack" }, rows, browsePager(page, feed));
}

/**
 * Gives the last page instead of one past the end, as after its last row was deleted.
 * @param {Page} page
 * @param {QueueDetails} queue
 * @param {State} state
 * @param {Sight} sight
 * @returns {Promise<BrowsedPage>}
 */
async function loadPage(page, queue, state, sight) {
  const { offset, size } = placeOf(page);
  const query = { state, offset, limit: size, unmask: String(sight.unmask), reason: sight.reason };
  /** @type {BrowsedPage} */
  const answer = await api.get(`${queuePath(queue)}/messages`, query);
  if (answer.messages.length > 0 || offset === 0) {
    const messages = answer.messages.map((message) => ({ ...message, queue: queue.name, state }));
    return { ...answer, messages, offset, sight };
  }
  const last = Math.max(Math.min(answer.total ?? 0, offset) - 1, 0);
  page.remember({ from: String(last - (last % size) + 1) });
  return loadPage(page, queue, state, sight);
}
