import { api, apiEvents } from "../api/client.js";
import { Feed } from "../app/feed.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { path } from "../lib/url.js";
import { button } from "../ui/button.js";
import { openDialog } from "../ui/dialog.js";
import { buttonLink } from "../ui/links.js";
import { notice } from "../ui/notice.js";

/** @import { Move } from "../api/types.js" */

const POLL_MS = 500;

/** @param {Move} move */
export function movePath({ vhost, name }) {
  return path`/moves/${vhost}/${name}`;
}

/** @param {Move} move */
export function progressBar({ moved, total }) {
  const figures =
    moved === null ? `${count(total)} in all; waiting for the queue's owner` : `${count(moved)} of ${count(total)}`;
  const bar = h("progress", { max: Math.max(total, 1), value: moved, "aria-label": "Messages moved" });
  return h("div", { class: "progress" }, bar, h("small", {}, figures));
}

/**
 * Shows a move until it ends, since a short one is gone from Shovels before anyone could look there.
 * @param {Move} started
 */
export function followMove(started) {
  /** @type {Feed<Move>} */
  const feed = new Feed(() => api.get(movePath(started)));
  const dialog = openDialog(`Move from ${started.queue}`, (close) => [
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

/** @param {Move} move */
function status(move) {
  const moved = move.moved === null ? "the messages" : plural(move.moved, "message");
  switch (move.state) {
    case "running":
      return [
        progressBar(move),
        h("p", {}, "The broker does the work, so it goes on if you close this. Cancel it under Shovels."),
      ];
    case "done":
      return notice("success", `Moved ${moved}`);
    case "stopped":
      return [notice("error", "The move stopped", move.stopped_because), progressBar(move)];
    case "cancelled":
      return [notice("warning", "The move was cancelled"), progressBar(move)];
  }
}
