import assert from "node:assert/strict";
import { it } from "node:test";

import type { Page, Route } from "playwright-core";

import { bind, connected, declareExchange, declareQueue, publish, queuePath, until } from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { numbered, sendEach } from "../support/messages.js";
import { column, expectColumn, fill, follow, openMessage, press, see, seeNotice } from "../support/screen.js";

const NEEDLE = '{"order":{"id":4711},"note":"Needle"}';
const STRAWS = 2000;
const SEARCH = `${queuePath("haystack")}/search`;

async function search(page: Page, terms: Record<string, string>): Promise<void> {
  await fill(page, terms);
  await press(page, "Search");
}

export function searching(): void {
  it("finds one message among thousands by each kind of term", async (test) => {
    await declareExchange("farm", "fanout");
    await declareQueue("haystack");
    await bind("farm", "haystack");
    await sendEach(await connected(test), "haystack", numbered("straw", STRAWS));
    const properties = { message_id: "m-1", correlation_id: "c-1", headers: { tenant: "north" } };
    await publish("farm", "sharp.steel", NEEDLE, properties);

    const page = await visit(test, SEARCH);
    await page.getByText("More to search by").click();
    const ways: Record<string, string>[] = [
      { Text: "needle" },
      { Id: "m-1" },
      { "Correlation id": "c-1" },
      { Header: "tenant", "Header's value": "north" },
      { "Routing key": "sharp.*" },
      { "JSON path": "$.order.id", "Value at the path": "4711" },
    ];
    for (const terms of ways) {
      await search(page, terms);
      await see(page, "Found 1. Looked at 2,001 messages.");
      assert.deepEqual(await column(page, "Messages", "Payload"), [NEEDLE], JSON.stringify(terms));
      await fill(page, Object.fromEntries(Object.keys(terms).map((label) => [label, ""])));
    }

    // The rows and the fields are both in the browser's zone.
    const moment = (await column(page, "Messages", "Published"))[0].replace(" ", "T").replace(/:00$/, "");
    await search(page, { Text: "needle", "Published since": moment, "Published until": moment });
    await expectColumn(page, "Messages", "Payload", [NEEDLE]);
    await page.reload();
    await expectColumn(page, "Messages", "Payload", [NEEDLE]);
    assert.equal(await page.getByLabel("Published until").inputValue(), moment);
    await search(page, { "Published since": "", "Published until": "2001-01-01T00:00" });
    await see(page, "No message matches");
    await search(page, { "JSON path": "$[" });
    await seeNotice(page, "error", /The search failed.*path/i);
  });

  it("shows its progress, finds more when asked, and can be cancelled", async (test) => {
    const page = await visit(test, `${SEARCH}?text=straw`);
    await see(page, /Found 50\. Looked at [\d,]+ of 2,001 so far/);
    await openMessage(page);
    await press(page, "Find more");
    await see(page, "Found 100.");
    assert.equal(new Set(await column(page, "Messages", "Payload")).size, 100);
    assert.equal(await page.locator(".message-detail").count(), 1);

    const held: Route[] = [];
    await page.route("**/api/search/**", (route) => void held.push(route), { times: 1 });
    await search(page, { Text: "needle" });
    const step = await until("the search to begin", () => held[0]);
    await press(page, "Cancel the search");
    await Promise.all([page.waitForEvent("requestfinished", (one) => one === step.request()), step.continue()]);
    await see(page, "Cancelled. Found 0.");
    await press(page, "Go on");
    await expectColumn(page, "Messages", "Payload", [NEEDLE]);
  });

  it("searches a vhost's queues and streams in every state, and leads to the message", async (test) => {
    await declareQueue("inbound", {}, ["parcel 0815 came", "something else"]);
    await declareQueue("journal", { "x-queue-type": "stream" }, ["parcel 0815 was noted"]);
    await declareQueue("outbound");
    await publish("amq.default", "outbound", "parcel 0815 will go", { headers: { "x-delay": 3_600_000 } });

    const page = await visit(test, "/");
    await follow(page, "Find a message");
    await search(page, { Text: "parcel 0815" });
    await expectColumn(page, "Messages", "Queue", ["inbound", "journal", "outbound"]);
    await expectColumn(page, "Messages", "State", ["Ready", "Ready", "Delayed"]);
    await follow(page, "outbound");
    await page.getByRole("heading", { name: "outbound" }).waitFor();
    await expectColumn(page, "Messages", "Payload", ["parcel 0815 will go"]);
    await goTo(page, "/streams/%2F/journal/search?text=0815");
    await expectColumn(page, "Messages", "Payload", ["parcel 0815 was noted"]);
    assert.equal(
      await page
        .getByRole("table")
        .getByRole("button", { name: /Delete/ })
        .count(),
      0,
    );
  });
}
