import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { button } from "../../ui/button.js";
import { formDialog } from "../../ui/dialog.js";
import { reasonField } from "../../ui/fields.js";

/**
 * @typedef {{ ids: number[] } | { up_to: number }} Chosen
 * @typedef {{ verb: string, effect: string, opener: ButtonKind, kind: ButtonKind }} Action
 * @import { ButtonKind } from "../../ui/button.js"
 */

/** @type {Action[]} */
const ACTIONS = [
  {
    verb: "Replay",
    effect: "will be routed again, as published. One that a queue refused goes to that queue alone.",
    opener: "primary",
    kind: "primary",
  },
  { verb: "Discard", effect: "will be deleted. This cannot be undone.", opener: "destructive", kind: "danger" },
];

/** @param {number} number */
export function failedCount(number) {
  return `${count(number)} failed ${number === 1 ? "publish" : "publishes"}`;
}

/**
 * @param {Chosen} chosen
 * @param {number} number How many that is.
 */
export function actionButtons(chosen, number) {
  const scope = "ids" in chosen ? "selected" : "all";
  return ACTIONS.map((action) =>
    button(`${action.verb} ${scope}…`, () => confirmAction(action, chosen, number), { kind: action.opener }),
  );
}

/**
 * @param {Action} action
 * @param {Chosen} chosen
 * @param {number} number
 */
function confirmAction({ verb, effect, kind }, chosen, number) {
  const limit = "up_to" in chosen && " Any that have failed since they were counted are left alone.";
  formDialog({
    title: `${verb} failed publishes`,
    fields: [h("p", {}, `${failedCount(number)} ${effect}`, limit), reasonField()],
    action: verb,
    kind,
    dismissal: "Go back",
    submit: async ({ reason }) => {
      /** @type {{ count: number, summary: string }} */
      const taken = await api.post(`/outbox/failed/${verb.toLowerCase()}`, chosen, { reason });
      const gone = number - taken.count;
      return taken.summary + (gone > 0 ? ` ${count(gone)} had gone already.` : "");
    },
  });
}
