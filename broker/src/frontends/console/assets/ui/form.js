import { ApiError } from "../api/client.js";
import { h, toNodes } from "../lib/dom.js";
import { errorText } from "../lib/format.js";
import { morph } from "../lib/morph.js";
import { notice } from "./notice.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @typedef {Record<string, string>} Values A box that is not ticked, or a field that is hidden, is absent.
 */

const TYPING_PAUSE_MS = 250;
const CONFLICT_ADVICE = "Nothing was changed. Close this to see how things stand now.";

/** @type {WeakMap<Element, (values: Values, isSubmitted: boolean) => void>} */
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
  const react = (isSubmitted = false) =>
    element.querySelectorAll("*").forEach((part) => reactions.get(part)?.(values(), isSubmitted));

  element.oninput = () => react();
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    outcome.replaceChildren();
    try {
      outcome.replaceChildren(...toNodes((await submit(values())) ?? null));
    } catch (error) {
      const isConflict = error instanceof ApiError && error.status === 412;
      outcome.replaceChildren(notice("error", errorText(error), isConflict && CONFLICT_ADVICE));
    }
    element.ariaBusy = null;
    react(true);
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

/**
 * The broker's answer to what has been entered, asked for again when that changes, and dimmed until it comes.
 * @template Question
 * @param {(values: Values) => Question | null} question Null while too little has been entered.
 * @param {(question: Question) => Promise<Child>} ask
 * @param {number} [refreshMs] For an answer that changes by itself: it is also asked for this often, and after a submit.
 */
export function preview(question, ask, refreshMs) {
  const region = h("div", { class: "preview stack", "aria-live": "polite" });
  /** @type {Question | null | undefined} */
  let asked;
  let latestTurn = 0;
  let timer = 0;

  async function answer() {
    const turn = ++latestTurn;
    clearTimeout(timer);
    const content = asked && (await ask(asked).catch((error) => notice("warning", errorText(error))));
    if (turn !== latestTurn) return;
    morph(region, content || null);
    region.ariaBusy = null;
    if (refreshMs) timer = setTimeout(refresh, refreshMs);
  }

  function refresh() {
    if (document.hidden && region.isConnected) timer = setTimeout(refresh, refreshMs);
    else if (region.isConnected) void answer();
  }

  reactions.set(region, (values, isSubmitted) => {
    const previous = asked;
    asked = question(values);
    if (JSON.stringify(asked) === JSON.stringify(previous)) return isSubmitted && refreshMs && refresh();
    latestTurn += 1;
    clearTimeout(timer);
    region.ariaBusy = "true";
    timer = setTimeout(answer, previous === undefined ? 0 : TYPING_PAUSE_MS);
  });
  return region;
}
