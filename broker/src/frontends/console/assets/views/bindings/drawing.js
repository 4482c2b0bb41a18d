import { classes, h, svg } from "../../lib/dom.js";
import { asText, count, exchangeName } from "../../lib/format.js";
import { icon } from "../../ui/icons.js";
import { exchangeLink, queueLink } from "../../ui/links.js";

/**
 * @import { Binding, Named } from "../../api/types.js"
 * @typedef {{ kind: string, link: Node | string, label: string, isFallback?: boolean }} Spoke
 */

const MOST_SPOKES = 10;
/** The height of `.spoke` in the style sheet. */
const SPOKE_HEIGHT = 48;

/** @param {Binding} binding */
export function destinationLink({ vhost, destination: name, destination_type }) {
  return destination_type === "queue" ? queueLink({ vhost, name }) : exchangeLink({ vhost, name });
}

/**
 * Draws the way that messages go: from the exchanges on the left, through the subject, to what is on the right.
 * @param {"queue" | "exchange"} kind
 * @param {Named & { alternate_exchange?: string | null }} subject
 * @param {Binding[]} incoming
 * @param {Binding[]} outgoing
 */
export function bindingDrawing(kind, { vhost, name, alternate_exchange }, incoming, outgoing) {
  const sources = spokes(incoming, (binding) => ["exchange", exchangeLink({ vhost, name: binding.source })]);
  const destinations = spokes(outgoing, (binding) => [binding.destination_type, destinationLink(binding)]);
  if (alternate_exchange) {
    const link = exchangeLink({ vhost, name: alternate_exchange });
    destinations.push({ kind: "exchange", link, label: "if nothing matches", isFallback: true });
  }
  if (sources.length + destinations.length === 0) return null;
  const hub = h("div", { class: "hub" }, box(kind, exchangeName(name)));
  return h(
    "figure",
    { class: "bindings", "aria-label": "Drawing of the bindings" },
    side("in", sources),
    hub,
    side("out", destinations),
  );
}

/**
 * @param {Binding[]} bindings
 * @param {(binding: Binding) => [kind: string, link: Node]} farEnd
 * @returns {Spoke[]}
 */
function spokes(bindings, farEnd) {
  const drawn = bindings.slice(0, MOST_SPOKES).map((binding) => {
    const [kind, link] = farEnd(binding);
    const matches = Object.entries(binding.arguments).map(([name, value]) => `${name}=${asText(value)}`);
    return { kind, link, label: [binding.routing_key, ...matches].join(" ").trim() };
  });
  const left = bindings.length - drawn.length;
  return left > 0 ? [...drawn, { kind: "more", link: `${count(left)} more`, label: "", isFallback: true }] : drawn;
}

/**
 * @param {"in" | "out"} direction
 * @param {Spoke[]} ends
 */
function side(direction, ends) {
  if (ends.length === 0) return null;
  const height = ends.length * SPOKE_HEIGHT;
  const curves = ends.map(({ isFallback }, index) => {
    const y = (index + 0.5) * SPOKE_HEIGHT;
    return svg("path", { class: isFallback && "fallback", d: `M0 ${height / 2}C40 ${height / 2} 40 ${y} 80 ${y}` });
  });
  const rows = ends.map(({ kind, link, label, isFallback }) => {
    const wire = h("div", { class: "wire" }, label && h("code", { title: label }, label));
    return h("div", { class: classes("spoke", isFallback && "fallback") }, wire, box(kind, link));
  });
  const fan = svg("svg", { class: "fan", width: 80, height, "aria-hidden": "true" }, curves);
  return h("div", { class: `side ${direction}` }, fan, h("div", { class: "spokes" }, rows));
}

/**
 * @param {string} kind
 * @param {Node | string} name
 */
function box(kind, name) {
  return h(
    "div",
    { class: `box ${kind}` },
    kind !== "more" && icon(kind === "queue" ? "queues" : "exchanges"),
    h("span", {}, name),
  );
}
