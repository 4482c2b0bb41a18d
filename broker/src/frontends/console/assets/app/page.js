import { apiEvents } from "../api/client.js";
import { h } from "../lib/dom.js";
import { errorText } from "../lib/format.js";
import { morph } from "../lib/morph.js";
import { withQuery } from "../lib/url.js";
import { notice } from "../ui/notice.js";
import { Feed, keepPolling } from "./feed.js";

/** @import { User } from "../api/admin-types.js" */

const SETTLING_MS = 80;

/** One visit to a view: what its URL says, and the feeds that keep it fresh until the user leaves. */
export class Page {
  /** Says so when the figures have stopped following the broker. */
  outageBanner = h("div", { class: "stack" });
  /** @type {Feed<any>[]} */
  #feeds = [];
  /** @type {Promise<void>[]} */
  #firstLoads = [];
  #path;
  #signal;

  /**
   * @param {User} user
   * @param {string} fragment
   * @param {AbortSignal} signal
   */
  constructor(user, fragment, signal) {
    const [path, search] = fragment.split(/\?(.*)/);
    this.user = user;
    this.#path = path;
    this.#signal = signal;
    /** @type {Partial<Record<string, string>>} */
    this.query = Object.fromEntries(new URLSearchParams(search));
  }

  /** Aborted when the user leaves. */
  get signal() {
    return this.#signal;
  }

  /** The decoded segments of the path; none if it is malformed. */
  get segments() {
    try {
      return this.#path
        .replace(/^#?\/?/, "")
        .split("/")
        .map(decodeURIComponent);
    } catch {
      return [];
    }
  }

  /**
   * Keeps a filter or a position in the URL, without adding to the browser's history.
   * @param {Record<string, string>} changes
   */
  remember(changes) {
    Object.assign(this.query, changes);
    if (!this.#signal.aborted) history.replaceState(null, "", withQuery(this.#path || "#/", this.query));
  }

  /**
   * Loads now, every few seconds while the page is visible, and after each change made in the console.
   * @template Data
   * @param {() => Promise<Data>} load
   * @param {number} [intervalMs]
   */
  watch(load, intervalMs) {
    const feed = new Feed(load);
    const signal = this.#signal;
    if (signal.aborted) return feed;

    keepPolling(feed, signal, intervalMs);
    this.afterChanges(() => feed.refresh());
    this.#feeds.push(feed);
    this.#firstLoads.push(feed.refresh());
    feed.subscribe(() => this.#showOutage());
    return feed;
  }

  /**
   * Calls after something was changed from the console; once for a quick run of changes.
   * @param {() => unknown} listener
   */
  afterChanges(listener) {
    const signal = this.#signal;
    let timer = 0;
    const schedule = () => {
      clearTimeout(timer);
      timer = setTimeout(() => signal.aborted || listener(), SETTLING_MS);
    };
    apiEvents.addEventListener("changed", schedule, { signal });
  }

  /** Loads every feed now, for a change of the URL to show. */
  refresh() {
    for (const feed of this.#feeds) void feed.refresh();
  }

  /** Resolves once each feed has had an answer, those too that were started by an answer. */
  async loaded() {
    for (const load of this.#firstLoads) await load;
  }

  #showOutage() {
    const stale = this.#feeds.find((feed) => feed.isStale);
    const advice = "The dimmed figures are the last known. The console keeps trying.";
    morph(this.outageBanner, stale && notice("error", "Not updating", `${errorText(stale.error)} ${advice}`));
  }
}
