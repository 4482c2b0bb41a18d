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
import { dialog, fill, press, see, seeNotice } from "../support/screen.js";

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
      { key: "parcel", payload: "one", tone: "success", text: /Confirmed.*Stored in (cramped, roomy|roomy, cramped)/ },
      { key: "nowhere", payload: "two", tone: "error", text: /Returned: 312 NO_ROUTE/ },
      { key: "parcel", payload: "three", tone: "error", text: /Refused.*by cramped:.*copy was stored in roomy\./ },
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
    await seeNotice(dialog(page), "success", "Stored in direct-line");
    const stored = (await browse("direct-line")).map(({ payload, properties }) => [payload, properties.headers]);
    assert.deepEqual(stored, [["hello", { tenant: "north" }]]);
  });

  it("fits the key's help to the exchange, and shows the broker's own errors", async (test) => {
    await declareExchange("inner", "fanout", { internal: true });
    await declareExchange("vanishing", "headers");
    const page = await visit(test, exchangePath("inner"));
    await press(page, "Publish…");
    await see(dialog(page), "A fanout exchange does not use the key");
    await press(dialog(page), "Publish");
    await seeNotice(dialog(page), "error", /internal/);

    await goTo(page, exchangePath("vanishing"));
    await press(page, "Publish…");
    await see(dialog(page), "it routes by the headers");
    await call("DELETE", exchangePath("vanishing"));
    await press(dialog(page), "Publish");
    await seeNotice(dialog(page), "error", /vanishing/);
  });
}
