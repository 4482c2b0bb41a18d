import { it } from "node:test";

import { bind, call, declareExchange, declareQueue, expectPayloads, publish, queuePath } from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { complete, dialog, expectColumn, fill, follow, press, see, seeNotice } from "../support/screen.js";

export function moving(): void {
  it("leads from a queue to its dead letters, says why they died, and replays them by their own keys", async (test) => {
    await declareExchange("shop", "direct");
    await declareExchange("shop.failed", "fanout");
    await declareQueue("shop.dlq");
    await bind("shop.failed", "shop.dlq");
    for (const queue of ["orders", "refunds"]) {
      await declareQueue(queue, { "x-dead-letter-exchange": "shop.failed" });
      await bind("shop", queue, `to.${queue}`);
      await publish("shop", `to.${queue}`, `one of the ${queue}`);
      await call("POST", `${queuePath(queue)}/get`, { count: 1, ackmode: "reject_requeue_false", encoding: "auto" });
    }
    await expectPayloads("shop.dlq", ["one of the orders", "one of the refunds"]);

    const page = await visit(test, queuePath("orders"));
    await follow(page.getByRole("region", { name: "Dead letters" }), "shop.dlq");
    await seeNotice(page, "warning", "No consumer is attached");
    await follow(page, "See the messages");
    await seeNotice(page, "info", "left orders because a consumer rejected it");
    await press(page, "Replay…");
    await see(dialog(page), "goes to the exchange shop with its own key");
    await fill(dialog(page), { Reason: "the bug is fixed" });
    await press(dialog(page), "Start the move");
    await seeNotice(dialog(page), "success", "Moved 2 messages");
    await expectPayloads("orders", ["one of the orders"]);
    await expectPayloads("refunds", ["one of the refunds"]);
    await expectPayloads("shop.dlq", []);
    await see(page, "No ready messages");

    await goTo(page, "/audit?action=move.start");
    await expectColumn(page, "Audit records", "Reason", ["the bug is fixed"]);
  });

  it("shows under Shovels why a move stopped, until it is dismissed", async (test) => {
    await declareQueue("crowd", {}, ["one", "two", "three"]);
    await declareQueue("lift", { "x-max-length": 1, "x-overflow": "reject-publish" });
    const page = await visit(test, queuePath("crowd"));
    await complete(page, "Move…", { Queue: "lift", Reason: "going up" }, "Start the move");
    await seeNotice(dialog(page), "error", /The move stopped.*lift/);
    await expectPayloads("lift", ["one"]);
    await expectPayloads("crowd", ["two", "three"]);

    await follow(dialog(page), "Go to Shovels");
    await expectColumn(page, "moves", "Progress", ["1 of 3"]);
    await press(page, "Dismiss the move from crowd");
    await see(page, "No moves");
  });
}
