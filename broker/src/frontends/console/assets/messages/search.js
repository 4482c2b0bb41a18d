import { api } from "../api/client.js";
import { h } from "../lib/dom.js";
import { count, errorText, plural } from "../lib/format.js";
import { path } from "../lib/url.js";
import { button } from "../ui/button.js";
import { notice, warningNotices } from "../ui/notice.js";

/**
 * @import { Filter, Group, SearchStep, State, StoredMessage } from "../api/message-types.js"
 * @typedef {object} Question
 * @property {string} vhost
 * @property {string} [queue]
 * @property {State[]} [states]
 * @property {Filter} filter
 * @property {number} limit How many matches to find before it pauses. With 0 it only counts them, to the end.
 * @property {boolean} [unmask]
 * @property {string} [reason]
 */

/** A look through stored messages. The broker takes one short step for each call, so not calling again cancels it. */
export class Search {
  /** @type {StoredMessage[]} */
  messages = [];
  /** @type {"running" | "paused" | "cancelled" | "failed" | "done"} */
  state = "running";
  examined = 0;
  /** @type {number | null | undefined} */
  total;
  /** @type {Set<string>} */
  warnings = new Set();
  /** @type {unknown} */
  error;
  /** @type {Map<string, Group>} */
  #groups = new Map();
  /** @type {string | null | undefined} */
  #cursor;
  #latestRun = 0;
  #signal;
  #onProgress;

  /**
   * @param {Question} question
   * @param {AbortSignal} signal
   * @param {(search: Search) => void} onProgress
   */
  constructor(question, signal, onProgress) {
    this.question = question;
    this.#signal = signal;
    this.#onProgress = onProgress;
  }

  /** The largest first. */
  get groups() {
    return [...this.#groups.values()].sort((one, other) => other.count - one.count);
  }

  /** Starts, or goes on from where it paused, failed or was cancelled. */
  async run() {
    const run = ++this.#latestRun;
    const { vhost, reason, limit, ...rest } = this.question;
    const wanted = this.messages.length + limit;
    this.state = "running";
    this.#onProgress(this);
    while (this.state === "running") {
      const step = { ...rest, limit: wanted - this.messages.length, after: this.#cursor };
      const [answer] = await Promise.allSettled([api.query(path`/search/${vhost}`, step, { reason })]);
      if (run !== this.#latestRun || this.#signal.aborted) return;
      if (answer.status === "fulfilled") this.#add(answer.value, wanted);
      else [this.state, this.error] = ["failed", answer.reason];
      this.#onProgress(this);
    }
  }

  cancel() {
    if (this.state !== "running") return;
    this.#latestRun += 1;
    this.state = "cancelled";
    this.#onProgress(this);
  }

  /**
   * @param {SearchStep} step
   * @param {number} wanted
   */
  #add({ messages, examined, total, groups, warnings, next }, wanted) {
    this.messages.push(...messages);
    this.examined += examined;
    this.total ??= total;
    for (const warning of warnings) this.warnings.add(warning);
    for (const group of groups) {
      const key = JSON.stringify([group.died_in, group.reason]);
      this.#groups.set(key, { ...group, count: group.count + (this.#groups.get(key)?.count ?? 0) });
    }
    this.#cursor = next;
    if (!next) this.state = "done";
    else if (wanted > 0 && this.messages.length >= wanted) this.state = "paused";
  }
}

/**
 * How far a search has come and what it had to pass over, with the button that stops it or makes it go on.
 * @param {Search} search
 */
export function searchProgress(search) {
  return [progressLine(search), warningNotices([...search.warnings])];
}

/** @param {Search} search */
function progressLine(search) {
  const { state, examined, total, messages, question } = search;
  if (state === "failed") {
    const retry = button("Try again", () => search.run());
    return notice("error", "The search failed", errorText(search.error), retry);
  }
  const found = question.limit > 0 ? `Found ${count(messages.length)}. ` : "";
  if (state === "done") return h("p", { class: "muted" }, `${found}Looked at ${plural(examined, "message")}.`);

  const ofAll = typeof total === "number" ? ` of ${count(total)}` : "";
  const figures = `${state === "cancelled" ? "Cancelled. " : ""}${found}Looked at ${count(examined)}${ofAll} so far.`;
  const bar = h("progress", { max: total || 1, value: total ? examined : null, "aria-label": "Messages looked at" });
  const control =
    state === "running"
      ? button("Cancel", () => search.cancel(), { name: "Cancel the search" })
      : button(state === "paused" ? "Find more" : "Go on", () => search.run());
  return h("div", { class: "search-progress" }, h("div", { class: "progress" }, bar, h("small", {}, figures)), control);
}
