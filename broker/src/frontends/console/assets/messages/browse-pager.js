import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { morph } from "../lib/morph.js";
import { button } from "../ui/button.js";
import { filterMenu } from "../ui/filters.js";
import { muted } from "../ui/text.js";

/**
 * @import { Page } from "../app/page.js"
 * @import { BrowsedPage } from "./browse-panel.js"
 */

const SIZES = [25, 100, 250, 500];

/**
 * The page that the URL names. It counts from 1, as the pager does.
 * @param {Page} page
 */
export function placeOf({ query }) {
  const from = Number(query.from);
  return {
    offset: Number.isSafeInteger(from) && from > 0 ? from - 1 : 0,
    size: SIZES.find((size) => String(size) === query.size) ?? SIZES[0],
  };
}

/**
 * @param {Page} page
 * @param {import("../app/feed.js").Feed<BrowsedPage>} feed
 */
export function browsePager(page, feed) {
  /** A page of large messages ends early, so where the one before it began cannot be worked out. */
  const earlierOffsets = /** @type {Map<number, number>} */ (new Map());
  /** @param {number} offset */
  const turnTo = (offset) => {
    page.remember({ from: offset > 0 ? String(offset + 1) : "" });
    return feed.refresh();
  };
  const sizeMenu = filterMenu(
    "Page size",
    SIZES.map((size) => [String(size), `${size} a page`]),
    page.query.size,
    (size) => {
      earlierOffsets.clear();
      page.remember({ size });
      void feed.refresh();
    },
  );

  /** @param {BrowsedPage} shown */
  const turningButtons = ({ messages, offset, next }) => {
    const back = () => turnTo(earlierOffsets.get(offset) ?? offset - placeOf(page).size);
    const forward = () => {
      earlierOffsets.set(offset + messages.length, offset);
      return turnTo(offset + messages.length);
    };
    return [
      button("Reload", () => feed.refresh()),
      button("Previous", back, { denied: offset === 0 && "This is the first page." }),
      button("Next", forward, { denied: next === null && "This is the last page." }),
    ];
  };
  const position = muted("");
  const buttons = h("div", { class: "buttons" });
  const pager = h("div", { class: "pager" }, position, positionBox(turnTo), sizeMenu, buttons);
  feed.subscribe(() => {
    pager.hidden = !feed.data;
    morph(position, feed.data && positionText(feed.data));
    morph(buttons, feed.data && turningButtons(feed.data));
  });
  return pager;
}

/** @param {BrowsedPage} shown */
function positionText({ messages, offset, total }) {
  if (messages.length === 0) return "";
  const range = `${count(offset + 1)}–${count(offset + messages.length)}`;
  return typeof total === "number" ? `${range} of ${count(total)}` : range;
}

/** @param {(offset: number) => unknown} turnTo */
function positionBox(turnTo) {
  const box = h("input", { type: "number", min: 1, placeholder: "Go to no.", "aria-label": "Go to position" });
  box.onchange = () => {
    if (box.value === "" || !box.reportValidity()) return;
    turnTo(box.valueAsNumber - 1);
    box.value = "";
  };
  return box;
}
