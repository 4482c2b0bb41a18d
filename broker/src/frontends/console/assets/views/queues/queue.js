import { api } from "../../api/client.js";
import { queuePath } from "../../api/paths.js";
import { contentsDenied } from "../../messages/access.js";
import { browsePanel } from "../../messages/browse-panel.js";
import { readPanel } from "../../messages/read-panel.js";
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
  const content = feed.once((queue) => {
    const panels = panelsOf(page, queue, feed);
    const choices = panels.map(({ id, title }) => ({ title, href: queueHref(queue, id), isCurrent: id === tab }));
    const panel = panels.find(({ id }) => id === tab)?.build() ?? empty("No such tab", "Choose one above.");
    return [feed.view(queueHeader), tabs("Views of the queue", choices), panel];
  });
  return [page.segments[0] === "streams" ? backLink("Streams", "#/streams") : backLink("Queues", "#/queues"), content];
}

/**
 * @param {Page} page
 * @param {QueueDetails} queue
 * @param {Feed<QueueDetails>} feed
 * @returns {{ id: string, title: string, build: () => Child }[]}
 */
function panelsOf(page, queue, feed) {
  /** @param {() => Child} build */
  const ifAllowed = (build) => (queue.rights.read_messages ? build : () => card(null, contentsDenied(page.user.name)));
  const contents =
    queue.type === "stream"
      ? [{ id: "read", title: "Read", build: ifAllowed(() => streamPanel(queue)) }]
      : [
          { id: "browse", title: "Browse", build: ifAllowed(() => browsePanel(page, queue, feed)) },
          { id: "read", title: "Read", build: ifAllowed(() => readPanel(queue)) },
        ];
  return [
    { id: "", title: "Summary", build: () => queueSummary(page, queue, feed) },
    ...contents,
    { id: "bindings", title: "Bindings", build: () => bindingsCard(page, "queue", queue) },
  ];
}
