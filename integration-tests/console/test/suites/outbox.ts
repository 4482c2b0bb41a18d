import assert from "node:assert/strict";
import { it } from "node:test";

import { call, declareQueue, eventually, queuePath, segment } from "../support/broker.js";
import { goTo, visit, visitAs } from "../support/browser.js";
import { numbered } from "../support/messages.js";
import { buttonLabels, column, complete, dialog, follow, press, see, seeNotice, tile } from "../support/screen.js";

const PAGE_SIZE = 50;

const levels = () => call<{ pending: number; failed: number }>("GET", "/outbox");

/** Lets schedules publish to a queue that does not exist, until that has failed often enough. Gives how often. */
async function failPublishes(queue: string, atLeast: number): Promise<number> {
  const names = numbered("doomed", 30);
  const schedules = names.map((name) => ({ vhost: "/", name, interval: "1s", routing_key: queue, payload: name }));
  await call("POST", "/definitions", { schedules });
  await eventually(async () => (await levels()).failed >= atLeast, true);
  await Promise.all(names.map((name) => call("DELETE", `/schedules/%2F/${segment(name)}`)));
  await eventually(async () => (await levels()).pending, 0);
  return (await levels()).failed;
}

export function outbox(): void {
  it("leads from the overview to failed publishes, pages them, and replays or discards them", async (test) => {
    const failed = await failPublishes("belated", PAGE_SIZE + 3);
    const page = await visit(test, "/");
    await seeNotice(page, "warning", `${failed} failed publishes in the outbox`);
    await follow(page, "See the outbox");
    await eventually(() => tile(page, "Failed"), String(failed));
    assert.equal(await tile(page, "Waiting"), "0");
    const shownIds = () => column(page, "Failed publishes", "Message");
    const { failed: rows } = await call<{ failed: Record<string, string>[] }>("GET", "/outbox/failed?limit=200");
    const ids = rows.map((row) => row.message_id);
    await eventually(shownIds, ids.slice(0, PAGE_SIZE));
    assert.equal((await column(page, "Failed publishes", "Why"))[0], rows[0].reason);
    await press(page, "Newer");
    await eventually(shownIds, ids.slice(PAGE_SIZE, 2 * PAGE_SIZE));
    await press(page, "Oldest");

    await page.getByRole("row", { name: ids[1] }).getByLabel("Select this publish").check();
    await press(page, "Discard selected…");
    await see(dialog(page), "1 failed publish will be deleted");
    assert.equal((await levels()).failed, failed);
    await press(dialog(page), "Discard");
    await see(page, "Deleted 1 message.");
    await eventually(shownIds, ids.toSpliced(1, 1).slice(0, PAGE_SIZE));

    await declareQueue("belated");
    await page.getByLabel("Select all that are shown").check();
    await complete(page, "Replay selected…", { Reason: "the queue is there" }, "Replay");
    await see(page, `Queued ${PAGE_SIZE} messages to be routed again`);
    await eventually(async () => (await call<{ messages: number }>("GET", queuePath("belated"))).messages, PAGE_SIZE);
    const left = failed - PAGE_SIZE - 1;
    await eventually(() => tile(page, "Failed"), String(left));
    await complete(page, "Discard all…", {}, "Discard");
    await see(page, `Deleted ${left} messages.`);
    await see(page, "No failed publishes");
    assert.deepEqual(await buttonLabels(page.locator("main")), []);

    await goTo(page, "/");
    assert.equal(await page.getByText("in the outbox").count(), 0);
    await goTo(page, "/audit?action=outbox.replay");
    await eventually(() => column(page, "Audit records", "Reason"), ["the queue is there"]);
  });

  it("shows only the figures to a user with the monitoring tag", async (test) => {
    const login = { username: "outbox-watcher", password: "a long password" };
    await call("PUT", `/users/${login.username}`, { password: login.password, tags: ["monitoring"] });
    const page = await visitAs(test, login, "/outbox");
    assert.equal(await tile(page, "Waiting"), "0");
    await see(page, "Failed publishes are hidden");
  });
}
