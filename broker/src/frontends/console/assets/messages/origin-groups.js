import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { morph } from "../lib/morph.js";
import { withQuery } from "../lib/url.js";
import { rowButtons } from "../ui/button.js";
import { filterSwitch } from "../ui/filters.js";
import { queueHref, queueLink } from "../ui/links.js";
import { table } from "../ui/table.js";
import { muted } from "../ui/text.js";
import { bulkActions } from "./bulk-actions.js";
import { causeOfDeath } from "./death.js";
import { Search, searchProgress } from "./search.js";

/**
 * @import { Group, State } from "../api/message-types.js"
 * @import { QueueDetails } from "../api/types.js"
 */

/**
 * Counts all of a queue's messages in one state by where and why they died, while its switch is on.
 * @param {import("../app/page.js").Page} page
 * @param {QueueDetails} queue
 * @param {State} state
 */
export function originGroups(page, queue, state) {
  const results = h("div", { class: "stack" });
  const columns = columnsOf(queue, state);
  const question = { vhost: queue.vhost, queue: queue.name, states: [state], filter: {}, limit: 0 };
  /** @type {Search | undefined} */
  let search;

  /** @param {Search} counted */
  const draw = (counted) => {
    // The last count stays until a new one has figures, so that the rows below do not jump.
    if (counted.state === "running" && counted.examined === 0 && results.hasChildNodes()) return;
    const rows = counted.groups;
    morph(results, [
      searchProgress(counted),
      table({ label: "Origins", columns, rows, key: filterOf, whenEmpty: null }),
    ]);
  };
  const recount = () => {
    search?.cancel();
    if (!page.query.grouped) return results.replaceChildren();
    search = new Search(question, page.signal, draw);
    void search.run();
  };
  const toggle = filterSwitch("Group by origin and reason", Boolean(page.query.grouped), (isOn) => {
    page.remember({ grouped: isOn ? "true" : "" });
    recount();
  });
  page.afterChanges(() => results.isConnected && recount());
  recount();
  return h("div", { class: "stack origins" }, toggle, results);
}

/** @param {Group} group */
function filterOf({ died_in, reason }) {
  return { died_in: died_in ?? undefined, reason: reason ?? undefined };
}

/**
 * @param {QueueDetails} queue
 * @param {State} state
 * @returns {import("../ui/table.js").Column<Group>[]}
 */
function columnsOf(queue, state) {
  /** @param {Group} group */
  const buttons = (group) => {
    const filter = filterOf(group);
    const show = () => location.assign(withQuery(queueHref(queue, "search"), { state, ...filter }));
    const actions = { Show: show, ...bulkActions(queue, { from: state, filter }, true) };
    return rowButtons(`those ${group.reason} in ${group.died_in}`, actions);
  };
  return [
    {
      title: "Died in",
      cell: ({ died_in }) => (died_in ? queueLink({ vhost: queue.vhost, name: died_in }) : muted("Not dead letters")),
    },
    { title: "Because", cell: ({ reason }) => reason && causeOfDeath(reason) },
    { title: "Messages", kind: "number", cell: (group) => count(group.count) },
    { title: "", kind: "tight", cell: (group) => group.died_in && buttons(group) },
  ];
}
