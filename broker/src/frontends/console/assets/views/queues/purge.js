import { api } from "../../api/client.js";
import { queuePath } from "../../api/paths.js";
import { h } from "../../lib/dom.js";
import { count, plural } from "../../lib/format.js";
import { formDialog } from "../../ui/dialog.js";
import { reasonField } from "../../ui/fields.js";
import { preview } from "../../ui/form.js";
import { code } from "../../ui/text.js";

/** @import { Queue } from "../../api/types.js" */

const RECOUNT_MS = 1000;

/** @param {Queue} queue */
export function confirmPurge(queue) {
  const consequence = [
    ["This deletes every ready and delayed message in ", code(queue.name), ". "],
    "They are not dead-lettered, and this cannot be undone. In-flight and dead messages stay.",
  ];
  const figures = preview(
    () => queuePath(queue),
    async (address) => depths(await api.get(address)),
    RECOUNT_MS,
  );
  formDialog({
    title: "Purge queue",
    fields: [h("p", {}, consequence), figures, reasonField()],
    action: "Purge queue",
    kind: "danger",
    dismissal: "Go back",
    submit: async ({ reason }) => {
      const { purged } = await api.delete(`${queuePath(queue)}/contents`, { reason, report: true });
      return `Purged ${plural(purged, "message")} from ${queue.name}.`;
    },
  });
}

/** @param {Queue} queue */
function depths({ state, messages_ready, messages_delayed }) {
  if (state === "down") return h("strong", {}, "The queue is down, so its messages cannot be counted.");
  return h("strong", {}, `At the moment: ${count(messages_ready)} ready and ${count(messages_delayed)} delayed.`);
}
