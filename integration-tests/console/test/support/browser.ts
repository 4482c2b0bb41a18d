import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { TestContext } from "node:test";

import { type Browser, type BrowserContext, chromium, type Page } from "playwright-core";

import { cluster, consoleUrl, type Login, PATIENCE_MS, sessionOf } from "./broker.js";

/** Chromium logs each answer of 400 and above. The tests judge those by what the page then shows. */
const FAILED_API_CALL = /^Failed to load resource.*\/api\//;

const problems: string[] = [];
let browser: Browser | undefined;
let sharedPage: Page | undefined;

export async function startBrowser(): Promise<void> {
  browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
}

export async function stopBrowser(): Promise<void> {
  await browser?.close();
}

/** Opens a view as the administrator. The tests share this page, since loading one takes longer than most of them. */
export async function visit(test: TestContext, view: string): Promise<Page> {
  test.after(expectNoProblems);
  sharedPage ??= await openPage("/nowhere", cluster.login);
  // Leaving first drops whatever the last test had on screen, even if it was at this view.
  await goTo(sharedPage, "/nowhere");
  await goTo(sharedPage, view);
  return sharedPage;
}

/** Opens a view with cookies and storage of its own, logged in unless `login` is null. */
export async function visitAs(test: TestContext, login: Login | null, view: string): Promise<Page> {
  const page = await openPage(view, login);
  test.after(async () => {
    await page.context().close();
    expectNoProblems();
  });
  return page;
}

/** Opens a page that is not the console's. */
export async function visitSite(test: TestContext, url: string): Promise<Page> {
  assert.ok(browser, "the browser is not running");
  const page = await browser.newPage();
  test.after(() => page.close());
  await page.goto(url);
  return page;
}

/** A test fails if a page throws, logs an error or breaks its content security policy. */
function expectNoProblems(): void {
  assert.deepEqual(problems.splice(0), []);
}

async function openPage(view: string, login: Login | null): Promise<Page> {
  assert.ok(browser, "the browser is not running");
  const viewport = { width: 1280, height: 800 };
  const context = await browser.newContext({ viewport, timezoneId: "Asia/Kolkata", reducedMotion: "reduce" });
  context.setDefaultTimeout(PATIENCE_MS);
  if (process.env.CONSOLE_ASSETS) await serveAssets(context, process.env.CONSOLE_ASSETS);
  if (login) {
    const [name, value] = (await sessionOf(login)).split(/=(.*)/);
    await context.addCookies([{ name, value, url: consoleUrl() }]);
  }

  const page = await context.newPage();
  page.on("pageerror", (error) => problems.push(error.stack ?? error.message));
  page.on("console", (message) => {
    const line = `${message.text()} ${message.location().url}`;
    if (message.type() === "error" && !FAILED_API_CALL.test(line)) problems.push(line);
  });
  await page.addInitScript(() => {
    document.addEventListener("securitypolicyviolation", (event) =>
      reportError(new Error(`CSP: ${event.violatedDirective}`)),
    );
  });
  const response = await page.goto(`${consoleUrl()}#${view}`);
  assert.match(response?.headers()["content-security-policy"] ?? "", /default-src 'none'/);
  if (login) await page.locator("main[aria-busy=false]").waitFor();
  return page;
}

/** Serves the scripts and styles from a folder, so that an edit needs no build. The page and its policy stay the node's. */
async function serveAssets(context: BrowserContext, folder: string): Promise<void> {
  const base = `${consoleUrl()}console/`;
  await context.route(`${base}**`, (route) =>
    route.fulfill({ path: join(folder, route.request().url().slice(base.length)) }),
  );
}

/** Makes the page refresh now, as it does every few seconds and whenever its tab is shown again. */
export async function refresh(page: Page): Promise<void> {
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
}

/** Changes the address as a link would, and waits for the view's data. */
export async function goTo(page: Page, view: string): Promise<void> {
  await page.evaluate(
    (fragment) =>
      new Promise((resolve) => {
        addEventListener("hashchange", () => resolve(null), { once: true });
        const before = location.hash;
        location.hash = fragment;
        if (location.hash === before) resolve(null);
      }),
    view,
  );
  await page.locator("main[aria-busy=false]").waitFor();
}

function findChromium(): string {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const found = (process.env.CHROMIUM ? [process.env.CHROMIUM] : onPath).find((path) => existsSync(path));
  assert.ok(found, "put chromium on PATH, or set CHROMIUM to its path");
  return found;
}
