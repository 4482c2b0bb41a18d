import assert from "node:assert/strict";
import { it } from "node:test";

import {
  bind,
  browse,
  call,
  declareExchange,
  declareQueue,
  exchangePath,
  expectPayloads,
  queuePath,
} from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { deadLetteringTo } from "../support/messages.js";
import { buttonNamed, dialog, fill, openMessage, press, see, seeNotice } from "../support/screen.js";

export function publishing(): void {
  it("tells a confirmed, a returned and a refused publish apart", async (test) => {
    await declareExchange("parcels", "direct");
    await declareQueue("roomy");
    await declareQueue("cramped", { "x-max-length": 1, "x-overflow": "reject-publish" });
    for (const queue of ["roomy", "cramped"]) await bind("parcels", queue, "parcel");
    const page = await visit(test, exchangePath("parcels"));
    await press(page, "Publish…");
    await see(dialog(page), /tests the bindings.*says nothing of whether a consumer/);

    const attempts = [
      { key: "parcel", payload: "one", tone: "success", text: /Confirmed.*Stored in queues (?=.*"roomy").*"cramped"/ },
      { key: "nowhere", payload: "two", tone: "error", text: /Returned: 312 NO_ROUTE/ },
      { key: "parcel", payload: "three", tone: "error", text: /Stored in queue "roomy".*Refused by.*"cramped"/ },
    ];
    for (const { key, payload, tone, text } of attempts) {
      await fill(dialog(page), { "Routing key": key, Payload: payload });
      await press(dialog(page), "Publish");
      await seeNotice(dialog(page), tone, text);
      assert.doesNotMatch(await page.locator("body").innerText(), /delivered/i);
    }
    await expectPayloads("roomy", ["one", "three"]);
    await expectPayloads("cramped", ["one"]);
  });

  it("publishes to a queue by the default exchange, with headers", async (test) => {
    await declareQueue("direct-line");
    const page = await visit(test, queuePath("direct-line"));
    await press(page, "Publish…");
    await see(dialog(page), "tests only the consumer");
    await see(dialog(page), "the key is the name of the queue");
    await fill(dialog(page), { Payload: "hello", Headers: "[1]" });
    await press(dialog(page), "Publish");
    await seeNotice(dialog(page), "error", "Headers must be a JSON object");

    await fill(dialog(page), { Headers: '{"tenant": "north"}' });
    await press(dialog(page), "Publish");
    await seeNotice(dialog(page), "success", 'Stored in queue "direct-line"');
    const stored = (await browse("direct-line")).map(({ payload, properties }) => [payload, properties.headers]);
    assert.deepEqual(stored, [["hello", { tenant: "north" }]]);
  });

  it("fits the key's help to the exchange, and shows the broker's own errors", async (test) => {
    await declareExchange("spreader", "fanout");
    await declareExchange("vanishing", "headers");
    await declareExchange("inner", "fanout", { internal: true });
    const page = await visit(test, exchangePath("inner"));
    assert.equal(await buttonNamed(page, "Publish…").count(), 0);
    await goTo(page, exchangePath("spreader"));
    await press(page, "Publish…");
    await see(dialog(page), "A fanout exchange does not use the key");

    await goTo(page, exchangePath("vanishing"));
    await press(page, "Publish…");
    await see(dialog(page), "it routes by the headers");
    await call("DELETE", exchangePath("vanishing"));
    await press(dialog(page), "Publish");
    await seeNotice(dialog(page), "error", /vanishing/);
  });

  it("drops nothing that was typed without saying so, and keeps 2.0 a float", async (test) => {
    await declareQueue("exact");
    const page = await visit(test, `${queuePath("exact")}/browse`);
    await press(page, "Publish…");
    const attempts = [
      { properties: '{"contentType": "text/plain"}', tone: "error", text: "contentType" },
      { properties: '{"headers": {"other": 1}}', tone: "error", text: "Headers are given twice" },
      { properties: '{"content_type": "text/plain"}', tone: "success", text: "Confirmed" },
    ];
    for (const { properties, tone, text } of attempts) {
      await fill(dialog(page), { Payload: "hello", Headers: '{"float": 2.0, "integer": 2}', Properties: properties });
      await press(dialog(page), "Publish");
      await seeNotice(dialog(page), tone, text);
    }
    await press(dialog(page), "Close");
    await expectPayloads("exact", ["hello"]);
    assert.match(await (await openMessage(page)).innerText(), /text\/plain.*float\s+2\.0\s+integer\s+2$/s);
  });

  it("does not show a duplicate as stored, and says where a refused message was dead-lettered", async (test) => {
    await declareQueue("spill");
    const limit = { "x-max-length": 1, "x-overflow": "reject-publish-dlx", ...deadLetteringTo("spill") };
    await declareQueue("unique", { "x-message-deduplication": true, ...limit });
    const page = await visit(test, queuePath("unique"));
    await press(page, "Publish…");
    const attempts = [
      { key: "one", tone: "success", text: /Confirmed/ },
      { key: "one", tone: "warning", text: /Not stored.*duplicate/i },
      { key: "two", tone: "error", text: /Refused.*spill/ },
    ];
    for (const { key, tone, text } of attempts) {
      await fill(dialog(page), { Payload: key, Headers: JSON.stringify({ "x-deduplication-header": key }) });
      await press(dialog(page), "Publish");
      await seeNotice(dialog(page), tone, text);
    }
    await expectPayloads("unique", ["one"]);
    await expectPayloads("spill", ["two"]);
  });

  it("cancels a delayed message by its id, and claims nothing for one that no longer waits", async (test) => {
    await declareQueue("postponed");
    const page = await visit(test, queuePath("postponed"));
    await press(page, "Publish…");
    await fill(dialog(page), { Payload: "regretted", Headers: '{"x-delay": 3600000}' });
    await press(dialog(page), "Publish");
    await expectPayloads("postponed", ["regretted"], "delayed");
    await buttonNamed(dialog(page), "Cancel the message").dblclick();
    await seeNotice(dialog(page), "success", "will not be delivered");
    await expectPayloads("postponed", [], "delayed");
    assert.equal(await dialog(page).getByRole("alert").count(), 0);

    await press(dialog(page), "Publish");
    await call("DELETE", `/delayed/%2F/${await dialog(page).locator(".notice.info code").innerText()}`);
    await press(dialog(page), "Cancel the message");
    await seeNotice(dialog(page), "error", "is not waiting");
  });
}
