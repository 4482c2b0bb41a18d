import { ApiError } from "../api/client.js";
import { h, toNodes } from "../lib/dom.js";
import { morph } from "../lib/morph.js";
import { failure, loading } from "../ui/notice.js";

/** @import { Child } from "../lib/dom.js" */

const REFRESH_MS = 5000;

/**
 * Something from the API that is loaded again and again, and the parts of a page that show it.
 * @template Data
 */
export class Feed {
  /** @type {Data | undefined} */
  data;
  /** @type {unknown} */
  error;
  #load;
  #latestTurn = 0;
  #isLoading = false;
  /** @type {(() => void)[]} */
  #listeners = [];

  /** @param {() => Promise<Data>} load */
  constructor(load) {
    this.#load = load;
  }

  /** Whether the last load failed, so that what is shown is older. */
  get isStale() {
    return this.data !== undefined && this.error !== undefined;
  }

  /** Loads now. The answer to any earlier load is ignored. */
  async refresh() {
    const turn = ++this.#latestTurn;
    this.#isLoading = true;
    const [result] = await Promise.allSettled([this.#load()]);
    if (turn !== this.#latestTurn) return;
    this.#isLoading = false;
    if (result.status === "fulfilled") {
      this.data = result.value;
      this.error = undefined;
    } else {
      this.error = result.reason;
      if (!isOutage(this.error)) this.data = undefined;
    }
    for (const listener of this.#listeners) listener();
  }

  /** Loads unless it is doing so, so that a slow node is not given more work. */
  async poll() {
    if (!this.#isLoading) await this.refresh();
  }

  /**
   * Calls now, and after every load.
   * @param {() => void} listener
   */
  subscribe(listener) {
    this.#listeners.push(listener);
    listener();
  }

  /**
   * A region that is drawn anew after every load.
   * @param {(data: Data) => Child} render
   */
  view(render) {
    const region = h("div", { class: "stack" });
    this.subscribe(() => {
      region.classList.toggle("stale", this.isStale);
      morph(region, this.data === undefined ? this.#placeholder() : render(this.data));
    });
    return region;
  }

  /**
   * A region that is built when the data first comes and then left alone, for content that has state of its own.
   * @param {(data: Data) => Child} build
   * @param {(data: Data) => unknown} [basis] It is built anew when this changes.
   */
  once(build, basis = () => null) {
    const region = h("div", { class: "stack" });
    /** @type {string | null} */
    let builtOn = null;
    this.subscribe(() => {
      const current = this.data === undefined ? null : JSON.stringify(basis(this.data));
      if (current === null && builtOn === null) return morph(region, this.#placeholder());
      if (current === builtOn) return;
      builtOn = current;
      region.replaceChildren(...toNodes(this.data === undefined ? this.#placeholder() : build(this.data)));
    });
    return region;
  }

  #placeholder() {
    return this.error === undefined ? loading() : failure(this.error, () => this.refresh());
  }
}

/**
 * Polls every few seconds while the tab is visible, and when it is shown again.
 * @param {Feed<unknown>} feed
 * @param {AbortSignal} signal
 */
export function keepPolling(feed, signal, intervalMs = REFRESH_MS) {
  const poll = () => document.hidden || feed.poll();
  const timer = setInterval(poll, intervalMs);
  signal.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", poll, { signal });
}

/**
 * During an outage the last answer is still worth seeing. After a refusal it is not.
 * @param {unknown} error
 */
function isOutage(error) {
  return error instanceof ApiError && (error.status === 0 || error.status >= 500);
}
