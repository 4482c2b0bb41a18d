import assert from "node:assert/strict";
import { it } from "node:test";

import { declareQueue, expectPayloads, queuePath } from "../support/broker.js";
import { visit } from "../support/browser.js";
import { buttonNamed, expectColumn, fill, openMessage, press, see, seeNotice } from "../support/screen.js";

const PAYLOADS = ["first", "second", "third"];

export function reading(): void {
  for (const mode of ["Requeue by ack", "Requeue by reject"]) {
    it(`"${mode}" puts messages back at the front, flagged from the next read on`, async (test) => {
      await declareQueue(mode, {}, PAYLOADS);
      const page = await visit(test, `${queuePath(mode)}/read`);
      await seeNotice(page, "warning", "Every mode touches the queue");
      await fill(page, { Mode: mode, Messages: "2" });
      assert.equal(await page.getByText("cannot be undone").count(), 0);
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
    { mode: "Remove", action: "Read and remove", effect: "is deleted", deadLetters: [] },
    {
      mode: "Dead-letter",
      action: "Read and dead-letter",
      effect: "is sent to the dead-letter",
      deadLetters: ["first"],
    },
  ];
  for (const { mode, action, effect, deadLetters } of destroying) {
    it(`"${mode}" warns, changes its button, and takes the message away`, async (test) => {
      const target = `${mode}.dlq`;
      await declareQueue(target);
      await declareQueue(mode, { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": target }, PAYLOADS);
      const page = await visit(test, `${queuePath(mode)}/read`);
      const colourOf = (name: string): Promise<string> =>
        buttonNamed(page, name).evaluate((button) => getComputedStyle(button).backgroundColor);
      const harmless = await colourOf("Read and requeue");

      await fill(page, { Mode: mode });
      await seeNotice(page, "error", "This cannot be undone");
      await see(page, effect);
      assert.notEqual(await colourOf(action), harmless);
      await press(page, action);
      await expectColumn(page, "Messages", "Payload", ["first"]);
      await see(await openMessage(page), "first");
      await expectPayloads(mode, ["second", "third"]);
      await expectPayloads(target, deadLetters);
    });
  }
}
