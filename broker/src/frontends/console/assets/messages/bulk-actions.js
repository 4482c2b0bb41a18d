import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { button } from "../ui/button.js";
import { muted } from "../ui/text.js";
import { mayAlterMessages } from "./access.js";
import { canBeMadeReady, confirmReady } from "./message-actions.js";
import { openBulkDeletion, openMoveDialog, openReplayDialog } from "./move-dialogs.js";

/**
 * @import { Choice, State, StoredMessage } from "../api/message-types.js"
 * @import { QueueDetails } from "../api/types.js"
 */

/**
 * What the user may do to many messages at once, by the verb on its button.
 * @param {QueueDetails} queue
 * @param {Choice} choice
 * @param {boolean} haveDied
 */
export function bulkActions(queue, choice, haveDied) {
  const { move, publish } = queue.rights;
  const isMovable = choice.from === "ready" || choice.from === "dead";
  return {
    Replay: isMovable && haveDied && move && publish && (() => openReplayDialog(queue, choice)),
    Move: isMovable && move && (() => openMoveDialog(queue, choice)),
    Delete: isMovable && mayAlterMessages(queue) && (() => openBulkDeletion(queue, choice)),
  };
}

/**
 * @param {QueueDetails} queue
 * @param {State} state
 */
export function hasBulkActions(queue, state) {
  const mayMakeReady = canBeMadeReady(state) && mayAlterMessages(queue);
  return mayMakeReady || Object.values(bulkActions(queue, { from: state }, true)).some(Boolean);
}

/**
 * The buttons for the selected messages, or for all if none is. A move takes from one state, so each has its own line.
 * @param {QueueDetails} queue
 * @param {StoredMessage[]} shown
 * @param {StoredMessage[]} selected
 * @param {Choice} [search]
 */
export function bulkBars(queue, shown, selected, search) {
  const isSelection = selected.length > 0;
  const scope = isSelection ? "selected" : search?.filter ? "all that match" : "all";
  return [...Map.groupBy(isSelection ? selected : shown, ({ state }) => state)].map(([from, messages]) => {
    const choice = isSelection ? { from, positions: messages.map(({ position }) => position) } : { ...search, from };
    const haveDied = messages.some(({ death }) => death);
    const buttons = Object.entries(bulkActions(queue, choice, haveDied)).map(
      ([verb, act]) => act && button(`${verb} ${scope}…`, act, { kind: kindOf(verb) }),
    );
    if (isSelection && canBeMadeReady(from) && mayAlterMessages(queue)) {
      buttons.unshift(button("Make selected ready…", () => confirmReady(queue, messages)));
    }
    const subject = isSelection ? plural(messages.length, `${from} message`) : search && `Of the ${from} messages`;
    return buttons.some(Boolean) && h("div", { class: "buttons bulk", "data-key": from }, muted(subject), buttons);
  });
}

/** @param {string} verb */
function kindOf(verb) {
  return verb === "Replay" ? "primary" : verb === "Delete" ? "destructive" : undefined;
}
