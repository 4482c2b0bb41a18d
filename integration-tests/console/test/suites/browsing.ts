import assert from "node:assert/strict";
import { it } from "node:test";

import {
  browse,
  cluster,
  connected,
  declareQueue,
  expectPayloads,
  inbox,
  publish,
  queuePath,
  send,
} from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { deadLetteringTo, numbered, reject } from "../support/messages.js";
import { complete, dialog, expectColumn, fill, follow, openMessage, press, see, seeNotice } from "../support/screen.js";

export function browsing(): void {
  it("pages through a queue and changes nothing", async (test) => {
    const payloads = Array.from({ length: 30 }, (_, index) => `message ${index}`);
    await declareQueue("long", {}, payloads);
    const before = await browse("long");
    const page = await visit(test, `${queuePath("long")}/browse`);
    await expectColumn(page, "Messages", "Payload", payloads.slice(0, 25));
    await press(page, "Next");
    await expectColumn(page, "Messages", "Payload", payloads.slice(25));
    await press(page, "Previous");
    await expectColumn(page, "Messages", "Payload", payloads.slice(0, 25));
    assert.deepEqual(await browse("long"), before);

    await follow(page, "Read");
    await press(page, "Read and requeue");
    await expectColumn(page, "Messages", "Redelivered", ["no"]);
  });

  it("has a page size and a position, and steps back when a page's last row is deleted", async (test) => {
    const payloads = numbered("row", 26);
    await declareQueue("rows", {}, payloads);
    const page = await visit(test, `${queuePath("rows")}/browse`);
    await see(page, "1–25 of 26");
    await fill(page, { "Page size": "100 a page" });
    await expectColumn(page, "Messages", "Payload", payloads);
    await fill(page, { "Page size": "25 a page", "Go to position": "24" });
    await page.keyboard.press("Enter");
    await see(page, "24–26 of 26");
    await page.reload();
    await expectColumn(page, "Messages", "Payload", payloads.slice(23));

    await goTo(page, `${queuePath("rows")}/browse?from=26`);
    await complete(page, "Delete this message", {}, "Delete message");
    await see(page, "1–25 of 25");
    await expectColumn(page, "Messages", "Payload", payloads.slice(0, 25));
  });

  it("needs no sideways scrolling, on a phone or a laptop", async (test) => {
    const long = "a-name-with-no-end".repeat(4);
    await declareQueue("pocket");
    await declareQueue(long, deadLetteringTo("pocket"), [JSON.stringify({ [long]: long })]);
    await reject(long);
    const page = await visit(test, `${queuePath("pocket")}/browse?grouped=true`);
    test.after(() => page.setViewportSize({ width: 1280, height: 800 }));
    await see(page.getByRole("table", { name: "Origins" }), "a consumer rejected it");
    await openMessage(page);
    for (const width of [1280, 390]) {
      await page.setViewportSize({ width, height: 800 });
      const scrolling = await page
        .locator("html, main .table-frame, main .tabs")
        .evaluateAll((parts) =>
          parts.filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.classList.value),
        );
      assert.deepEqual(scrolling, [], `at ${width} pixels`);
      await see(page.getByRole("table", { name: "Messages" }), "Delete");
    }
  });

  it("shows each state, makes dead and delayed messages ready, and deletes one", async (test) => {
    const client = await connected(test);
    await client.queue.declare({ name: "states", maxDeliveryCount: 1 });
    const consumer = await inbox(client, "states", { prefetch: 1 });
    for (const number of [1, 2, 3]) await send(client, "states", number);
    await send(client, "states", 4, { delayMs: 3_600_000 });
    await (await consumer.at(0)).nack();
    await consumer.at(1);

    const page = await visit(test, queuePath("states"));
    await seeNotice(page, "error", "1 dead message");
    await follow(page, "See the messages");
    await expectColumn(page, "Messages", "Payload", ["1"]);
    await see(page, "it used up its delivery attempts");
    await page.getByLabel("Select all that are shown").check();
    await complete(page, "Make selected ready…", {}, "Make ready");
    await see(page, "No dead messages");

    await page.getByRole("link", { name: /^In flight/ }).click();
    await expectColumn(page, "Messages", "Payload", ["2"]);
    const holder = page.getByRole("cell", { name: `${cluster.login.username}, as consumer` });
    assert.match((await holder.getByRole("link").getAttribute("href")) ?? "", /^#\/connections\//);
    await page.getByRole("link", { name: /^Delayed/ }).click();
    await expectColumn(page, "Messages", "Payload", ["4"]);
    await complete(page, "Make ready this message", {}, "Make ready");
    await see(page, "No delayed messages");

    const ready = (await browse("states")).map(({ payload }) => payload);
    assert.deepEqual(ready.toSorted(), ["1", "3", "4"]);
    await page.getByRole("link", { name: /^Ready/ }).click();
    await expectColumn(page, "Messages", "Payload", ready);
    await page.getByRole("button", { name: "Delete this message" }).first().click();
    await press(dialog(page), "Delete message");
    await expectColumn(page, "Messages", "Payload", ready.slice(1));
    await expectPayloads("states", ready.slice(1));
  });

  it("formats JSON without rounding 64-bit numbers, in a body or a header", async (test) => {
    await declareQueue("numbers");
    const page = await visit(test, `${queuePath("numbers")}/browse`);
    await press(page, "Publish…");
    const payload = '{"id":18446744073709551615,"lines":[1.10,{}],"note":"a \\"b\\": [,"}';
    await fill(dialog(page), { Payload: payload, Headers: '{"trace": 9223372036854775807}' });
    await press(dialog(page), "Publish");
    await seeNotice(dialog(page), "success", "Confirmed");
    await press(dialog(page), "Close");

    const detail = await openMessage(page);
    const lines = [
      "{",
      '  "id": 18446744073709551615,',
      '  "lines": [',
      "    1.10,",
      "    {}",
      "  ],",
      '  "note": "a \\"b\\": [,"',
      "}",
    ];
    assert.equal(await detail.locator("pre").textContent(), lines.join("\n"));
    await see(detail, "9223372036854775807");
  });

  it("keeps count of what a purge or a deletion will destroy, and says what it did", async (test) => {
    await declareQueue("stale", {}, ["one", "two"]);
    await publish("amq.default", "stale", "later", { headers: { "x-delay": 3_600_000 } });
    const page = await visit(test, queuePath("stale"));
    await press(page, "Purge…");
    await see(dialog(page), "2 ready and 1 delayed");
    await press(dialog(page), "Go back");
    await expectPayloads("stale", ["one", "two"]);

    await press(page, "Purge…");
    await see(dialog(page), "2 ready");
    await publish("amq.default", "stale", "three");
    await see(dialog(page), "3 ready and 1 delayed");
    await press(dialog(page), "Purge queue");
    await see(page, "Purged 4 messages from stale.");
    await expectPayloads("stale", []);
    await expectPayloads("stale", [], "delayed");

    await press(page, "Delete…");
    await dialog(page).waitFor();
    await publish("amq.default", "stale", "four");
    await see(dialog(page), /1 (ready )?message/);
    await press(dialog(page), "Delete queue");
    await see(page.getByRole("status"), /Deleted.*1 (ready )?message/);
  });
}
