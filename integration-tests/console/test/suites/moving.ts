import { it } from "node:test";

import { bind, call, declareExchange, declareQueue, eventually, expectPayloads, queuePath } from "../support/broker.js";
import { goTo, visit } from "../support/browser.js";
import { numbered } from "../support/messages.js";
import { carryOut, complete, dialog, expectColumn, fill, follow, press, see, seeNotice } from "../support/screen.js";

export function moving(): void {
  it("moves through an exchange, says beforehand where the messages will land, and keeps the reason", async (test) => {
    await declareExchange("sorter", "direct");
    await declareQueue("unsorted", {}, ["one", "two"]);
    await declareQueue("sorted");
    await bind("sorter", "sorted", "in");
    const page = await visit(test, queuePath("unsorted"));
    await press(page, "Move…");
    await fill(dialog(page), { Queue: "misspelt" });
    await seeNotice(dialog(page), "warning", /misspelt/);
    await fill(dialog(page), { "Move to": "An exchange", Exchange: "sorter", "Routing key": "in" });
    await seeNotice(dialog(page), "info", /What will happen.*2 messages.*sorted/);
    await carryOut(page, "Start the move", "success", /Moved 2 of 2 messages/);
    await expectPayloads("sorted", ["one", "two"]);

    await goTo(page, "/audit?action=move.start&object=unsorted");
    await expectColumn(page, "Audit records", "Reason", ["it is mended"]);
  });

  it("stops before a full queue drops messages, unless it is told to go on", async (test) => {
    const payloads = numbered("drop", 5);
    await declareQueue("jug", {}, payloads);
    await declareQueue("cup", { "x-max-length": 2 });
    const page = await visit(test, queuePath("jug"));
    await press(page, "Move…");
    await fill(dialog(page), { Queue: "cup" });
    await seeNotice(dialog(page), "warning", /stops after 2 messages.*"cup" is full/);
    await carryOut(page, "Start the move", "error", /The move stopped.*cup/);
    await expectPayloads("cup", payloads.slice(0, 2));
    await expectPayloads("jug", payloads.slice(2));
    await goTo(page, "/shovels");
    await press(page, "Dismiss the move from jug");

    await goTo(page, queuePath("jug"));
    await press(page, "Move…");
    await fill(dialog(page), { Queue: "cup" });
    await dialog(page).getByLabel("Go on when a queue is full").check();
    await seeNotice(dialog(page), "warning", /will drop.*3 messages/);
    await carryOut(page, "Start the move", "warning", /Moved 3 of 3.*dropped/);
    await expectPayloads("cup", payloads.slice(3));
  });

  it("does not call a move cancelled that had finished", async (test) => {
    await declareQueue("hare", {}, ["one"]);
    await declareQueue("goal");
    const order = { vhost: "/", queue: "hare", to_queue: "goal", reason: "a race" };
    const started = await call<{ name: string }>("POST", "/moves", order);
    const state = async (): Promise<string> =>
      (await call<{ state: string }>("GET", `/moves/%2F/${started.name}`)).state;
    await eventually(state, "done");

    const page = await visit(test, "/nowhere");
    // The list as it was a moment before the end, which no move lasts long enough to be caught at.
    await page.route("**/api/moves?*", (route) => route.fulfill({ json: [{ ...started, state: "running" }] }));
    test.after(() => page.unrouteAll());
    await goTo(page, "/shovels");
    await complete(page, "Cancel the move from hare", {}, "Cancel the move");
    await seeNotice(dialog(page), "success", /has finished.*Moved 1 of 1/);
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
