import { h, toNodes } from "../lib/dom.js";
import { focusQuietly } from "../lib/morph.js";
import { closeDialogs } from "../ui/dialog.js";
import { pageHeader } from "../ui/layout.js";
import { notice } from "../ui/notice.js";
import { Page } from "./page.js";
import { SECTIONS } from "./sections.js";
import { shell } from "./shell.js";
import { holds } from "./tags.js";

/** The old view stays this long while the new one loads, so that a quick answer causes no flicker. */
const PATIENCE_MS = 250;

/**
 * Gives the console's frame, in which it shows the view that the URL names until the session ends.
 * @param {import("../api/admin-types.js").User} user
 * @param {() => Promise<void>} logOut
 * @param {AbortSignal} session
 */
export function startRouter(user, logOut, session) {
  const main = h("main", { class: "stack" });
  const frame = shell(user, logOut, main);
  let visit = new AbortController();

  async function navigate() {
    visit.abort();
    visit = new AbortController();
    const signal = AbortSignal.any([visit.signal, session]);
    const page = new Page(user, location.hash, signal);
    const { section, title, content } = open(page);
    closeDialogs();
    main.ariaBusy = "true";
    await Promise.race([page.loaded(), new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]);
    if (signal.aborted) return;

    document.title = `${title} · Postern`;
    for (const link of frame.querySelectorAll("[data-section]")) {
      link.ariaCurrent = link.getAttribute("data-section") === section ? "page" : null;
    }
    swap(main, [page.outageBanner, ...toNodes(content)]);
    await page.loaded();
    if (!signal.aborted) main.ariaBusy = "false";
  }

  addEventListener("hashchange", navigate, { signal: session });
  document.addEventListener("keydown", focusSearch, { signal: session });
  void navigate();
  return frame;
}

/** @param {Page} page */
function open(page) {
  const [id, ...rest] = page.segments;
  const section = SECTIONS.find((candidate) => candidate.id === (id === "" ? "overview" : id));
  const view = section?.views[rest.length];
  if (!section || !view) {
    const content = pageHeader("No such page", [
      "Check the address, or go to ",
      h("a", { href: "#/" }, "the overview"),
    ]);
    return { title: "No such page", content };
  }
  const title = rest[1] ?? section.title;
  if (holds(page.user, section.needs)) return { section: id || "overview", title, content: view(page, ...rest) };

  const advice = `It needs the ${section.needs} tag, which an administrator can give to ${page.user.name}.`;
  return { title, content: [pageHeader(section.title), notice("info", "This page is closed to you", advice)] };
}

/**
 * Focus stays on a tab that was just chosen, and otherwise goes to the start of the new view.
 * @param {HTMLElement} main
 * @param {Node[]} content
 */
function swap(main, content) {
  const tabBar = document.activeElement?.closest(".tabs")?.ariaLabel;
  main.replaceChildren(...content);
  const tab = tabBar && main.querySelector(`.tabs[aria-label="${tabBar}"] [aria-current]`);
  if (tab instanceof HTMLElement) return tab.focus();
  focusQuietly(main);
  scrollTo(0, 0);
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  if (event.key !== "/" || document.activeElement?.matches("input, textarea, select, dialog *")) return;
  const search = document.querySelector("input[type=search]");
  if (!(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
}
