import { h, svg } from "../lib/dom.js";
import { clock, compact } from "../lib/format.js";
import { empty } from "./notice.js";

/**
 * @import { Sample } from "../api/types.js"
 * @typedef {{ label: string, field: keyof Sample }} Series
 */

const WIDTH = 600;
const HEIGHT = 100;

/**
 * Lines over time. The legend gives the values of the sample under the pointer, or else of the newest.
 * @param {Sample[]} samples
 * @param {Series[]} series
 * @param {(value: number) => string} format
 * @param {number | null} pointer How far across the pointer is, from 0 to 1.
 */
export function chart(samples, series, format, pointer) {
  if (samples.length < 2) return empty("Collecting samples", "One is taken every 5 seconds.");
  const [first, last] = [samples[0], samples[samples.length - 1]];
  const peak = Math.max(...samples.flatMap((sample) => series.map(({ field }) => sample[field])));
  const top = roundUp(peak);
  /** @param {Sample} sample */
  const x = (sample) => ((sample.time - first.time) / (last.time - first.time)) * WIDTH;
  const shown = pointer === null ? last : (samples.find((sample) => x(sample) >= pointer * WIDTH) ?? last);

  const lines = series.map(({ field }, index) => {
    const points = samples.map(
      (sample) => `${x(sample).toFixed(1)},${(HEIGHT * (1 - sample[field] / top)).toFixed(1)}`,
    );
    return svg(
      "g",
      { class: `series-${index}` },
      index === 0 && svg("polygon", { points: `0,${HEIGHT} ${points.join(" ")} ${WIDTH},${HEIGHT}` }),
      svg("polyline", { points: points.join(" ") }),
    );
  });
  const summary = `${series.map(({ label }) => label).join(", ")} over time, peaking at ${format(peak)}`;
  const plot = svg(
    "svg",
    {
      class: "plot",
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": summary,
    },
    svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") }),
    lines.reverse(),
    pointer !== null && svg("path", { class: "cursor", d: `M${x(shown)} 0V${HEIGHT}` }),
  );
  const legend = series.map(({ label, field }, index) =>
    h("span", { class: `key series-${index}` }, label, h("b", {}, format(shown[field]))),
  );
  const times = [first.time, (first.time + last.time) / 2, last.time].map((time) => clock(new Date(time)));
  return h(
    "figure",
    { class: "chart" },
    h("figcaption", {}, legend, pointer !== null && h("time", {}, clock(new Date(shown.time)))),
    axis("y-axis", [top, top / 2, 0].map(compact)),
    plot,
    axis("x-axis", times),
  );
}

/**
 * @param {string} name
 * @param {string[]} labels
 */
function axis(name, labels) {
  return h(
    "div",
    { class: name, "aria-hidden": "true" },
    labels.map((label) => h("span", {}, label)),
  );
}

/**
 * The top of a scale whose middle is a round number too.
 * @param {number} peak
 */
function roundUp(peak) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(peak, 2)));
  return magnitude * ([2, 3, 4, 6, 8].find((step) => step * magnitude >= peak && (step * magnitude) % 2 === 0) ?? 10);
}
