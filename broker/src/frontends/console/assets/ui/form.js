import { h, toNodes } from "../lib/dom.js";
import { errorText } from "../lib/format.js";
import { morph } from "../lib/morph.js";
import { notice } from "./notice.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @typedef {Record<string, string>} Values A box that is not ticked, or a field that is hidden, is absent.
 */

/** @type {WeakMap<Element, (values: Values) => void>} */
const reactions = new WeakMap();

/**
 * Shows above its buttons what `submit` gives or throws, and is never submitted twice at once.
 * @param {{ fields: Child, buttons?: Child, submit(values: Values): Promise<Child | void>, inline?: boolean }} options
 */
export function form({ fields, buttons, submit, inline }) {
  const outcome = h("div", { class: "outcome stack", "aria-live": "polite" });
  const footer = h("div", { class: "buttons" }, buttons);
  const element = h(
    "form",
    { class: inline ? "inline" : "stack" },
    fields,
    inline ? [footer, outcome] : [outcome, footer],
  );
  const values = () => /** @type {Values} */ (Object.fromEntries(new FormData(element)));
  const react = () => element.querySelectorAll("*").forEach((part) => reactions.get(part)?.(values()));

  element.oninput = react;
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    outcome.replaceChildren();
    try {
      outcome.replaceChildren(...toNodes((await submit(values())) ?? null));
    } catch (error) {
      outcome.replaceChildren(notice("error", errorText(error)));
    }
    element.ariaBusy = null;
    if (outcome.hasChildNodes()) footer.scrollIntoView({ block: "nearest" });
  };
  react();
  return element;
}

/**
 * Fields that are part of the form only while a condition holds.
 * @param {(values: Values) => boolean} condition
 * @param {Child[]} fields
 */
export function when(condition, ...fields) {
  const group = h("fieldset", { class: "stack" }, fields);
  reactions.set(group, (values) => {
    group.hidden = group.disabled = !condition(values);
  });
  return group;
}

/**
 * Content that follows what has been entered.
 * @param {(values: Values) => Child} render
 */
export function derived(render) {
  const region = h("div", { class: "derived stack" });
  reactions.set(region, (values) => morph(region, render(values)));
  return region;
}
