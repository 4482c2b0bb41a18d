import assert from "node:assert/strict";
import { it } from "node:test";

import { browse, call, declareQueue, eventually, exists } from "../support/broker.js";
import { goTo, refresh, visit } from "../support/browser.js";
import { column, complete, dialog, expectColumn, fill, press, see, seeNotice } from "../support/screen.js";

/** A schedule as it is written, without the times that move. */
async function definition(path: string): Promise<object> {
  return { ...(await call<object>("GET", path)), last_run: null, next_run: null, etag: null };
}

export function scheduling(): void {
  it("previews a schedule's runs, creates it, shows that it has run, and deletes it", async (test) => {
    const path = "/schedules/%2F/chime";
    const page = await visit(test, "/schedules");
    await press(page, "New schedule");
    await fill(dialog(page), { Name: "chime", Vhost: "/", "Routing key": "chimes", "Cron expression": "at noon" });
    await seeNotice(dialog(page), "warning", /cron/);
    await fill(dialog(page), { "Cron expression": "0 9 1 1 *", "Time zone": "Asia/Tokyo", Payload: "ding" });
    // The browser is in Kolkata.
    await seeNotice(dialog(page), "info", /Next runs.*(\d{4}-01-01 05:30:00){5}/);
    await seeNotice(dialog(page), "warning", 'There is no queue "chimes"');
    assert.equal(await exists(path), false);
    await press(dialog(page), "Save schedule");
    await expectColumn(page, "schedules", "Runs", ["0 9 1 1 *Asia/Tokyo"]);
    await expectColumn(page, "schedules", "Last run", ["Not yet"]);
    assert.match((await column(page, "schedules", "Next run")).join(), /^\d{4}-01-01 05:30:00$/);
    await see(page.getByRole("table"), 'There is no queue "chimes"');

    await declareQueue("chimes");
    const changes = { Runs: "At an interval", Interval: "1s", Grace: "5m", "Missed ticks": "Skip them" };
    await complete(page, "Edit chime", changes, "Save schedule");
    await eventually(async () => (await browse("chimes")).at(0)?.payload, "ding");
    const { cron, interval, grace, missed } = await call<Record<string, unknown>>("GET", path);
    assert.deepEqual([cron, interval, grace, missed], [undefined, "1s", "5m", "skip"]);
    await refresh(page);
    await eventually(async () => /^\d{4}-/.test((await column(page, "schedules", "Last run")).join()), true);
    await expectColumn(page, "schedules", "Publishes to", ["Queue chimes"]);

    await complete(page, "Delete chime", { Reason: "too loud" }, "Delete schedule");
    await see(page, "No schedules");
    assert.equal(await exists(path), false);
    await goTo(page, "/audit");
    await fill(page, { Action: "schedule.delete" });
    await expectColumn(page, "Audit records", "Reason", ["too loud"]);
  });

  it("keeps all that an edit leaves alone, and refuses one of a schedule that has changed", async (test) => {
    const path = "/schedules/%2F/yearly";
    test.after(() => call("DELETE", path));
    const plan = { cron: "0 0 29 2 *", time_zone: "Europe/Berlin", missed: "skip", exchange: "amq.topic" };
    const properties = { content_type: "a/b", priority: 3, headers: { deep: { list: [1, "two"] } } };
    const contents = [
      { routing_key: "bytes", payload: "/wCA", payload_encoding: "base64", properties },
      { routing_key: "two\nlines", payload: "\none\r\ntwo\r" },
    ];
    const page = await visit(test, "/schedules");
    for (const content of contents) {
      await call("PUT", path, { ...plan, ...content });
      const before = await definition(path);
      await goTo(page, "/nowhere");
      await goTo(page, "/schedules");
      await complete(page, "Edit yearly", { Grace: "2h" }, "Save schedule");
      assert.deepEqual(await definition(path), { ...before, grace: "2h" });
    }

    await press(page, "Edit yearly");
    await call("PUT", path, { ...plan, payload: "theirs" });
    await press(dialog(page), "Save schedule");
    await seeNotice(dialog(page), "error", "Nothing was changed");
    assert.equal((await call<{ payload: string }>("GET", path)).payload, "theirs");
  });
}
