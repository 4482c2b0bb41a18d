import { h } from "../lib/dom.js";
import { count, rate } from "../lib/format.js";
import { morph } from "../lib/morph.js";
import { chart } from "./chart.js";
import { card, sideBySide } from "./layout.js";

/**
 * @import { Series } from "./chart.js"
 * @typedef {import("../app/feed.js").Feed<import("../api/types.js").Sample[]>} History
 */

/** @type {Series[]} */
const DEPTHS = [
  { label: "Ready", field: "ready" },
  { label: "In flight", field: "unacked" },
];

/** @type {Series[]} */
const RATES = [
  { label: "Publishes", field: "publish_rate" },
  { label: "Deliveries", field: "deliver_rate" },
  { label: "Acks", field: "ack_rate" },
];

/** @param {History} history */
export function historyCharts(history) {
  return sideBySide(card("Depth", liveChart(history, DEPTHS, count)), card("Rates", liveChart(history, RATES, rate)));
}

/**
 * @param {History} history
 * @param {Series[]} series
 * @param {(value: number) => string} format
 */
function liveChart(history, series, format) {
  /** @type {number | null} */
  let pointer = null;
  const region = history.view((samples) => chart(samples, series, format, pointer));
  /** @param {number | null} position */
  const point = (position) => {
    pointer = position;
    if (history.data) morph(region, chart(history.data, series, format, pointer));
  };
  /** @param {PointerEvent} event */
  const onpointermove = ({ clientX }) => {
    const plot = region.querySelector(".plot")?.getBoundingClientRect();
    if (plot) point((clientX - plot.left) / plot.width);
  };
  return h("div", { onpointermove, onpointerleave: () => point(null) }, region);
}
