import assert from "node:assert/strict";
import { it } from "node:test";

import { call, cluster, declareQueue, eventually, exchangePath, publish, queuePath } from "../support/broker.js";
import { goTo, refresh, visit, visitAs } from "../support/browser.js";
import { column, dialog, expectColumn, press, see, seeNotice, tile } from "../support/screen.js";

export function navigating(): void {
  it("has a URL for every view, and each loads without an error", async (test) => {
    await declareQueue("tour", {}, ["hello"]);
    await declareQueue("tour-log", { "x-queue-type": "stream" });
    const page = await visit(test, "/");
    await expectColumn(page, "Nodes", "State", ["up", "up", "up"]);
    await page.getByRole("img", { name: /Ready, In flight over time/ }).hover();

    const sections = await page
      .locator("[data-section]")
      .evaluateAll((links) => links.map((link) => link.getAttribute("href") ?? ""));
    assert.equal(sections.length, 16);
    const views = [
      ...sections,
      ...["permissions", "grants", "keys"].map((tab) => `/users/${tab}`),
      ...["", "/browse", "/browse?state=dead", "/search", "/read", "/bindings"].map((tab) => queuePath("tour") + tab),
      ...["", "/read", "/bindings"].map((tab) => `/streams/%2F/tour-log${tab}`),
      ...["amq.default", "amq.topic"].map(exchangePath),
    ];
    for (const view of views) {
      await goTo(page, view);
      await page.locator(".loading").first().waitFor({ state: "detached" });
      assert.doesNotMatch(
        await page.locator("main").innerText(),
        /could not be loaded|Not found|No such (page|tab)|lack the right|undefined|NaN/,
        view,
      );
      assert.equal(await page.getByRole("heading", { level: 1 }).count(), 1, view);
    }

    await goTo(page, queuePath("absent"));
    await seeNotice(page, "warning", "Not found");
    await goTo(page, "/queues/%E0%A4%A");
    await see(page, "No such page");
  });

  it("searches, sorts and pages the queues, and keeps all of that in the URL", async (test) => {
    const names = Array.from({ length: 60 }, (_, index) => `many-${String(index).padStart(2, "0")}`);
    await call("POST", "/definitions", { queues: names.map((name) => ({ vhost: "/", name, durable: true })) });
    await publish("amq.default", "many-42", "hello");
    const page = await visit(test, "/queues");
    await page.keyboard.press("/");
    await page.keyboard.type("many-");
    await expectColumn(page, "Queues", "Name", names.slice(0, 50));
    await press(page, "Next");
    await expectColumn(page, "Queues", "Name", names.slice(50));
    await page.reload();
    await expectColumn(page, "Queues", "Name", names.slice(50));

    await press(page, "Ready");
    await eventually(async () => (await column(page, "Queues", "Name"))[0], "many-42");
    await goTo(page, "/queues?name=many-0[12]$&regex=true&page=9");
    await expectColumn(page, "Queues", "Name", ["many-01", "many-02"]);
  });

  it("keeps the focus through a refresh and a dialog, and the figures through an outage", async (test) => {
    await declareQueue("steady");
    const page = await visitAs(test, cluster.login, queuePath("steady"));
    const focused = (): Promise<string | undefined> => page.evaluate(() => document.activeElement?.textContent);
    await page.keyboard.press("Tab");
    await page.keyboard.press("Tab");
    await publish("amq.default", "steady", "hello");
    await refresh(page);
    await eventually(() => tile(page, "Ready"), "1");
    assert.equal(await focused(), "Publish…");
    await page.keyboard.press("Enter");
    await dialog(page).waitFor();
    await page.keyboard.press("Escape");
    await eventually(focused, "Publish…");

    await page.context().setOffline(true);
    await refresh(page);
    await seeNotice(page, "error", "Not updating");
    assert.equal(await tile(page, "Ready"), "1");
    await page.context().setOffline(false);
    await refresh(page);
    await page.getByText("Not updating").waitFor({ state: "detached" });
  });

  it("follows the system's light or dark, and remembers a choice", async (test) => {
    const page = await visitAs(test, cluster.login, "/shovels");
    const background = (): Promise<string> => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    await press(page, "Switch between light and dark");
    await page.reload();
    await see(page, "Shovels");
    assert.equal(await background(), light);
  });

  it("raises an alarm on the overview when a node falls silent", async (test) => {
    const { pid } = cluster.node(3);
    test.after(() => process.kill(pid, "SIGCONT"));
    const page = await visit(test, "/");
    process.kill(pid, "SIGSTOP");
    await refresh(page);
    await seeNotice(page, "error", "Not running: postern@3");
    assert.deepEqual(
      (await column(page, "Nodes", "State")).map((state) => state === "up"),
      [true, true, false],
    );
  });
}
