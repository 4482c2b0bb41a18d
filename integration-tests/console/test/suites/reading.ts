import assert from "node:assert/strict";
import { it } from "node:test";

import { declareQueue, expectPayloads, queuePath } from "../support/broker.js";
import { visit } from "../support/browser.js";
import { deadLetteringTo } from "../support/messages.js";
import { buttonNamed, expectColumn, fill, openMessage, press, see, seeNotice } from "../support/screen.js";

const PAYLOADS = ["first", "second", "third"];

export function reading(): void {
  for (const mode of ["Requeue by ack", "Requeue by reject"]) {
    it(`"${mode}" puts messages back at the front, flagged from the next read on`, async (test) => {
      await declareQueue(mode, {}, PAYLOADS);
      const page = await visit(test, `${queuePath(mode)}/read`);
      await seeNotice(page, "warning", "Every mode touches the queue");
      await fill(page, { Mode: mode, Messages: "2" });
      await seeNotice(page, "info", /What the next read will do.*2 messages/);
      await press(page, "Read and requeue");
      await expectColumn(page, "Messages", "Redelivered", ["no", "no"]);
      await expectPayloads(mode, PAYLOADS);

      await page.getByRole("spinbutton").fill("3");
      await press(page, "Read and requeue");
      await expectColumn(page, "Messages", "Redelivered", ["yes", "yes", "no"]);
      await expectColumn(page, "Messages", "Payload", PAYLOADS);
    });
  }

  const destroying = [
    { mode: "Remove", action: "Read and remove", effect: /cannot be undone.*deleted/i, deadLetters: [] },
    {
      mode: "Dead-letter",
      action: "Read and dead-letter",
      effect: /cannot be undone.*Dead-letter\.dlq/,
      deadLetters: ["first"],
    },
  ];
  for (const { mode, action, effect, deadLetters } of destroying) {
    it(`"${mode}" warns, changes its button, and takes the message away`, async (test) => {
      const target = `${mode}.dlq`;
      await declareQueue(target);
      await declareQueue(mode, deadLetteringTo(target), PAYLOADS);
      const page = await visit(test, `${queuePath(mode)}/read`);
      const colourOf = (name: string): Promise<string> =>
        buttonNamed(page, name).evaluate((button) => getComputedStyle(button).backgroundColor);
      const harmless = await colourOf("Read and requeue");

      await fill(page, { Mode: mode });
      await seeNotice(page, "error", effect);
      assert.notEqual(await colourOf(action), harmless);
      await press(page, action);
      await expectColumn(page, "Messages", "Payload", ["first"]);
      await see(await openMessage(page), "first");
      await expectPayloads(mode, ["second", "third"]);
      await expectPayloads(target, deadLetters);
    });
  }

  it("warns before the read that uses up a message's attempts, and does not show it green", async (test) => {
    await declareQueue("spent");
    await declareQueue("twice", { "x-delivery-limit": 1, ...deadLetteringTo("spent") }, ["first"]);
    const page = await visit(test, `${queuePath("twice")}/read`);
    await seeNotice(page, "info", "What the next read will do");
    await press(page, "Read and requeue");
    await seeNotice(page, "success", "Read 1 message");
    await seeNotice(page, "error", /The next read cannot be undone.*spent/);
    await press(page, "Read and requeue");
    await seeNotice(page, "warning", /Read 1 message.*spent/);
    await expectColumn(page, "Messages", "Outcome", ["dead lettered"]);
    await expectPayloads("spent", ["first"]);
  });

  const harmful = [
    { outcome: "delayed", text: /delay/i, settings: { "x-delayed-retry-min": 3_600_000 } },
    {
      outcome: "dropped",
      text: /Dropped for good/,
      settings: { "x-delivery-limit": 0, "x-dead-letter-exchange": "absent" },
    },
  ];
  for (const { outcome, text, settings } of harmful) {
    it(`says before and after that a requeued message is ${outcome}`, async (test) => {
      await declareQueue(`read and ${outcome}`, settings, ["first"]);
      const page = await visit(test, `${queuePath(`read and ${outcome}`)}/read`);
      await seeNotice(page, "error", text);
      await press(page, "Read and requeue");
      await seeNotice(page, "warning", text);
      await expectColumn(page, "Messages", "Outcome", [outcome]);
      await expectPayloads(`read and ${outcome}`, []);
    });
  }
}
