import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { queueLink } from "../../ui/links.js";
import { codeList, firstOf } from "../../ui/text.js";

/**
 * @param {string} vhost
 * @param {import("../../api/admin-types.js").Coverage} coverage
 * @param {(queue: import("../../api/types.js").Named) => Node} [show]
 */
export function coveredQueues(vhost, { queue_count, queues, former_queues }, show = queueLink) {
  const names = queues.map((name) => show({ vhost, name }));
  return [
    h("div", {}, plural(queue_count, "queue"), queue_count > 0 && [": ", firstOf(names, queue_count)]),
    former_queues.length > 0 && h("small", {}, "Still covered, since they once were: ", codeList(former_queues)),
  ];
}
