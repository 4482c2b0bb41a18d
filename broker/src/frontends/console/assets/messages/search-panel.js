import { h, toNodes } from "../lib/dom.js";
import { morph } from "../lib/morph.js";
import { withQuery } from "../lib/url.js";
import { submitButton } from "../ui/button.js";
import { form } from "../ui/form.js";
import { card } from "../ui/layout.js";
import { queueHref } from "../ui/links.js";
import { empty } from "../ui/notice.js";
import { deathColumn } from "./death.js";
import { COLUMNS, messageTable } from "./message-table.js";
import { Search, searchProgress } from "./search.js";
import { filterOf, searchFields, termsOf } from "./search-fields.js";
import { STATES } from "./states.js";
import { STATE_COLUMN, storedMessages } from "./stored-messages.js";
import { unmaskFields } from "./unmasking.js";

/**
 * @import { StoredMessage } from "../api/message-types.js"
 * @import { QueueDetails } from "../api/types.js"
 * @typedef {{ vhost: string, queue?: QueueDetails, mayUnmask: boolean }} Scope Without a queue, all of the vhost.
 */

const MATCHES_AT_A_TIME = 50;

/**
 * @param {import("../app/page.js").Page} page
 * @param {Scope} scope
 */
export function searchPanel(page, { vhost, queue, mayUnmask }) {
  const progress = h("div", { class: "stack" });
  const matches = h("div", { class: "stack" });
  const ticks = new Set();
  /** @type {Search | undefined} */
  let search;
  /** @type {(() => void) | undefined} */
  let repeat;

  /** @param {import("./unmasking.js").Sight} sight */
  function start(sight) {
    const filter = filterOf(page.query);
    const state = STATES.find((choice) => choice.state === page.query.state)?.state;
    const question = { vhost, queue: queue?.name, states: state && [state], filter: filter ?? {}, ...sight };
    /** @param {StoredMessage[]} messages */
    const rows = (messages) =>
      queue ? storedMessages(queue, messages, ticks, { filter, unmask: sight.unmask }) : vhostRows(vhost, messages);
    let drawn = 0;
    repeat = () => start(sight);
    search?.cancel();
    matches.replaceChildren();
    search = new Search({ ...question, limit: MATCHES_AT_A_TIME }, page.signal, (current) => {
      const { messages, state: reached } = current;
      morph(progress, searchProgress(current));
      if (messages.length > drawn) matches.replaceChildren(...toNodes(rows(messages)));
      if (messages.length === 0 && reached === "done") matches.replaceChildren(nothingFound(sight.unmask));
      drawn = messages.length;
    });
    void search.run();
  }

  const controls = form({
    inline: true,
    fields: [searchFields(page.query, queue?.type !== "stream"), mayUnmask && unmaskFields()],
    buttons: submitButton("Search"),
    submit: async (values) => {
      page.remember(termsOf(values));
      start({ unmask: Boolean(values.unmask), reason: values.reason });
    },
  });
  page.afterChanges(() => controls.isConnected && repeat?.());
  // Secrets never appear merely because a link was followed.
  if (filterOf(page.query)) start({ unmask: false });
  return card(null, [controls, progress, matches]);
}

/** @param {boolean} isUnmasked */
function nothingFound(isUnmasked) {
  return empty("No message matches", !isUnmasked && "What a masking rule hides is not searched.");
}

/**
 * Each row leads to the message in its queue, where it can be acted on.
 * @param {string} vhost
 * @param {StoredMessage[]} messages
 */
function vhostRows(vhost, messages) {
  /** @param {StoredMessage} message */
  const link = ({ queue, id }) =>
    h("a", { class: "name", href: withQuery(queueHref({ vhost, name: queue }, "search"), { id }) }, queue);
  const { published, routingKey, payload } = COLUMNS;
  return messageTable(
    [{ title: "Queue", cell: link }, STATE_COLUMN, published, deathColumn(vhost, messages), routingKey, payload],
    messages,
  );
}
