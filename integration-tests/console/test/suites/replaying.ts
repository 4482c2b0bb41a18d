import assert from "node:assert/strict";
import { it } from "node:test";

import { bind, call, declareExchange, declareQueue, expectPayloads, publish, queuePath } from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { deadLetteringTo, numbered, reject } from "../support/messages.js";
import { carryOut, dialog, expectColumn, fill, follow, press, see, seeNotice, select } from "../support/screen.js";

export function replaying(): void {
  it("leads to a shared dead-letter queue, and returns each message to where it died and nowhere else", async (test) => {
    await declareExchange("shop", "topic");
    await declareExchange("shop.failed", "fanout");
    for (const queue of ["shop.dlq", "ledger"]) await declareQueue(queue);
    await bind("shop.failed", "shop.dlq");
    await bind("shop", "ledger", "#");
    for (const queue of ["emails", "invoices"]) {
      await declareQueue(queue, { "x-dead-letter-exchange": "shop.failed", "x-dead-letter-routing-key": "failed" });
      await bind("shop", queue, `to.${queue}`);
      await publish("shop", `to.${queue}`, `one of the ${queue}`);
      await reject(queue);
    }
    const both = ["one of the emails", "one of the invoices"];
    await expectPayloads("shop.dlq", both);

    const page = await visit(test, queuePath("emails"));
    await follow(page.getByRole("region", { name: "Dead letters" }), "shop.dlq");
    await seeNotice(page, "warning", /No consumer/);
    await follow(page, "See the messages");
    await expectColumn(page, "Messages", "Died in", ["emailsa consumer rejected it", "invoicesa consumer rejected it"]);
    await press(page, "Replay all…");
    await seeNotice(dialog(page), "info", /What will happen.*emails1 message.*invoices1 message/);
    await carryOut(page, "Start the replay", "success", /Replayed 2 of 2/);
    await see(page, "No ready messages");

    for (const queue of ["emails", "invoices"]) {
      const { messages } = await call<{ messages: Record<string, unknown>[] }>("GET", `${queuePath(queue)}/messages`);
      const addressed = messages.map(({ payload, exchange, routing_key }) => [payload, exchange, routing_key]);
      assert.deepEqual(addressed, [[`one of the ${queue}`, "shop", `to.${queue}`]]);
    }
    await expectPayloads("ledger", both);
  });

  it("groups dead letters by origin and reason, and acts on a group, a selection or all that match", async (test) => {
    for (const queue of ["morgue", "lab"]) await declareQueue(queue);
    await declareQueue("picky", deadLetteringTo("morgue"), numbered("picky", 4));
    await reject("picky", 4);
    await expectPayloads("morgue", numbered("picky", 4));
    await declareQueue("narrow", { ...deadLetteringTo("morgue"), "x-max-length": 1 }, numbered("narrow", 3));
    await expectPayloads("morgue", [...numbered("picky", 4), "narrow 1", "narrow 2"]);

    const page = await visit(test, `${queuePath("morgue")}/browse`);
    await page.getByLabel("Group by origin and reason").check();
    await expectColumn(page, "Origins", "Died in", ["picky", "narrow"]);
    await expectColumn(page, "Origins", "Because", ["a consumer rejected it", "the queue was full"]);
    await expectColumn(page, "Origins", "Messages", ["4", "2"]);
    await press(page, "Delete those maxlen in narrow");
    await seeNotice(dialog(page), "info", /2 messages/);
    await carryOut(page, "Delete messages", "success", /Deleted 2 matching messages/);
    await expectColumn(page, "Origins", "Messages", ["4"]);
    await expectColumn(page, "Messages", "Payload", numbered("picky", 4));

    await select(page, "picky 2", "picky 4");
    await press(page, "Replay selected…");
    await carryOut(page, "Start the replay", "success", /Replayed 2 of 2/);
    await expectPayloads("picky", ["picky 2", "picky 4"]);

    await press(page, "Show those rejected in picky");
    await expectColumn(page, "Messages", "State", ["Ready", "Ready"]);
    await fill(page, { Text: "picky 3" });
    await press(page, "Search");
    await expectColumn(page, "Messages", "Payload", ["picky 3"]);
    await press(page, "Move all that match…");
    await fill(dialog(page), { Queue: "lab" });
    await carryOut(page, "Start the move", "success", /Moved 1 matching message/);
    await see(page, "No message matches");
    await expectPayloads("lab", ["picky 3"]);
    await expectPayloads("morgue", ["picky 1"]);
  });

  it("moves, deletes and replays messages that are kept as dead", async (test) => {
    await declareQueue("bench");
    await declareQueue("fragile", { "x-delivery-limit": 0 }, numbered("glass", 4));
    await call("POST", `${queuePath("fragile")}/get`, { count: 4, ackmode: "reject_requeue_true", encoding: "auto" });
    await expectPayloads("fragile", numbered("glass", 4), "dead");

    const page = await visit(test, `${queuePath("fragile")}/browse?state=dead`);
    await select(page, "glass 1");
    await press(page, "Move selected…");
    await fill(dialog(page), { Queue: "bench" });
    await carryOut(page, "Start the move", "success", /Moved 1 of 1/);
    await expectColumn(page, "Messages", "Payload", ["glass 2", "glass 3", "glass 4"]);
    await select(page, "glass 3");
    await press(page, "Delete selected…");
    await carryOut(page, "Delete messages", "success", /Deleted 1 of 1/);
    await expectColumn(page, "Messages", "Payload", ["glass 2", "glass 4"]);
    await press(page, "Replay all…");
    await carryOut(page, "Start the replay", "success", /Replayed 2 of 2/);
    await see(page, "No dead messages");
    await expectPayloads("fragile", ["glass 2", "glass 4"]);
    await expectPayloads("bench", ["glass 1"]);
  });

  it("leaves in place a message that has nowhere to return to, and says so before and after", async (test) => {
    await declareQueue("mixed", {}, ["never died"]);
    await declareQueue("home", deadLetteringTo("mixed"), ["died"]);
    await reject("home");
    await expectPayloads("mixed", ["never died", "died"]);
    const page = await visit(test, `${queuePath("mixed")}/browse`);
    await press(page, "Replay all…");
    await seeNotice(dialog(page), "warning", "Not all can go");
    await carryOut(page, "Start the replay", "error", /The replay stopped.*Replayed 1 of 2/);
    await expectPayloads("mixed", ["never died"]);
    await expectPayloads("home", ["died"]);

    await goTo(page, "/shovels");
    await expectColumn(page, "moves", "To", ["Where each died"]);
    await press(page, "Dismiss the replay from mixed");
    await see(page, "No moves");
  });
}
