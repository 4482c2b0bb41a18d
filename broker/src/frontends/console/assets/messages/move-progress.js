import { api, apiEvents } from "../api/client.js";
import { Feed } from "../app/feed.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { path } from "../lib/url.js";
import { button } from "../ui/button.js";
import { formDialog, openDialog } from "../ui/dialog.js";
import { reasonField } from "../ui/fields.js";
import { buttonLink } from "../ui/links.js";
import { notice } from "../ui/notice.js";
import { code } from "../ui/text.js";

/** @import { Move } from "../api/message-types.js" */

const POLL_MS = 250;
const NOUNS = { move: "move", replay: "replay", delete: "deletion" };

/** @param {Move} move */
export function movePath({ vhost, name }) {
  return path`/moves/${vhost}/${name}`;
}

/** @param {Move} move */
export function moveName({ kind, queue }) {
  return `${NOUNS[kind]} from ${queue}`;
}

/** @param {Move} move */
export function progressBar({ moved, total, is_filtered, state }) {
  if (moved === null) return progress(null, total, `${count(total)} in all; waiting for the queue's owner`);
  if (!is_filtered) return progress(moved, total, `${count(moved)} of ${count(total)}`);
  return progress(state === "running" ? null : moved, total, `${count(moved)} that match, among ${count(total)}`);
}

/**
 * @param {number | null} value
 * @param {number} total
 * @param {string} figures
 */
function progress(value, total, figures) {
  const bar = h("progress", { max: Math.max(total, 1), value, "aria-label": "Messages moved" });
  return h("div", { class: "progress" }, bar, h("small", {}, figures));
}

/**
 * Shows a move until it ends, since a short one is gone from Shovels before anyone could look there.
 * @param {Move} started
 */
export function followMove(started) {
  /** @type {Feed<Move>} */
  const feed = new Feed(() => api.get(movePath(started)));
  const dialog = openDialog(`The ${moveName(started)}`, (close) => [
    h("div", { "aria-live": "polite" }, feed.view(status)),
    h("div", { class: "buttons" }, button("Close", close), buttonLink("Go to Shovels", "#/shovels")),
  ]);
  const timer = setInterval(() => {
    if (dialog.isConnected && (feed.data?.state ?? "running") === "running") return void feed.poll();
    clearInterval(timer);
    apiEvents.dispatchEvent(new Event("changed"));
  }, POLL_MS);
  void feed.refresh();
}

/**
 * The move may have ended by the time that this is confirmed, so the broker says how it did.
 * @param {Move} move
 */
export function confirmCancel(move) {
  formDialog({
    title: `Cancel the ${moveName(move)}`,
    fields: [h("p", {}, "What has been done stays done, and the rest stays in ", code(move.queue), "."), reasonField()],
    action: `Cancel the ${NOUNS[move.kind]}`,
    kind: "danger",
    dismissal: "Go back",
    submit: async ({ reason }, close) => {
      /** @type {Move} */
      const ended = await api.post(`${movePath(move)}/cancel`, {}, { reason });
      close();
      followMove(ended);
    },
  });
}

/** @param {Move} move */
function status(move) {
  const noun = NOUNS[move.kind];
  switch (move.state) {
    case "running":
      return [
        progressBar(move),
        h("p", {}, "The broker does the work, so it goes on if you close this. Cancel it under Shovels."),
      ];
    case "done":
      return notice(move.displacing ? "warning" : "success", `The ${noun} has finished`, move.summary);
    case "stopped":
      return [notice("error", `The ${noun} stopped`, move.summary), progressBar(move)];
    case "cancelled":
      return [notice("warning", `The ${noun} was cancelled`, move.summary), progressBar(move)];
  }
}
