import { api } from "../../api/client.js";
import { queuePath } from "../../api/paths.js";
import { contentsDenied } from "../../messages/access.js";
import { browsePanel } from "../../messages/browse-panel.js";
import { readPanel } from "../../messages/read-panel.js";
import { searchPanel } from "../../messages/search-panel.js";
import { streamPanel } from "../../messages/stream-panel.js";
import { backLink, card, tabs } from "../../ui/layout.js";
import { queueHref } from "../../ui/links.js";
import { empty } from "../../ui/notice.js";
import { bindingsCard } from "../bindings/card.js";
import { queueHeader } from "./header.js";
import { queueSummary } from "./summary.js";

/**
 * @import { QueueDetails } from "../../api/types.js"
 * @import { Feed } from "../../app/feed.js"
 * @import { Page } from "../../app/page.js"
 * @import { Child } from "../../lib/dom.js"
 */

/** @type {import("../../app/sections.js").View} */
export function queueView(page, vhost, name, tab = "") {
  /** @type {Feed<QueueDetails>} */
  const feed = page.watch(() => api.get(queuePath({ vhost, name })));
  /** @param {QueueDetails} queue */
  const build = (queue) => {
    const panels = panelsOf(page, queue, feed);
    const choices = panels.map(({ id, title }) => ({ title, href: queueHref(queue, id), isCurrent: id === tab }));
    const panel = panels.find(({ id }) => id === tab)?.build() ?? empty("No such tab", "Choose one above.");
    return [feed.view(queueHeader), tabs("Views of the queue", choices), panel];
  };
  // Messages leave the screen with the right to see them.
  const content = feed.once(build, (queue) => queue.rights);
  return [page.segments[0] === "streams" ? backLink("Streams", "#/streams") : backLink("Queues", "#/queues"), content];
}

/**
 * @param {Page} page
 * @param {QueueDetails} queue
 * @param {Feed<QueueDetails>} feed
 * @returns {{ id: string, title: string, build: () => Child }[]}
 */
function panelsOf(page, queue, feed) {
  const { browse, read_messages, read_unmasked } = queue.rights;
  /** @type {(right: string) => () => Child} */
  const denied = (right) => () => card(null, contentsDenied(page.user.name, right));
  /** @param {() => Child} build */
  const toLook = (build) => (browse ? build : denied("messages.browse"));
  const scope = { vhost: queue.vhost, queue, mayUnmask: read_unmasked };
  const search = { id: "search", title: "Search", build: toLook(() => searchPanel(page, scope)) };
  const contents =
    queue.type === "stream"
      ? [{ id: "read", title: "Read", build: toLook(() => streamPanel(queue)) }, search]
      : [
          { id: "browse", title: "Browse", build: toLook(() => browsePanel(page, queue, feed)) },
          search,
          { id: "read", title: "Read", build: read_messages ? () => readPanel(queue) : denied("messages.read") },
        ];
  return [
    { id: "", title: "Summary", build: () => queueSummary(page, queue, feed) },
    ...contents,
    { id: "bindings", title: "Bindings", build: () => bindingsCard(page, "queue", queue) },
  ];
}
