import assert from "node:assert/strict";
import { before, it } from "node:test";

import { call, declareQueue, newOperator, publish, queuePath } from "../support/broker.js";
import { visit, visitAs } from "../support/browser.js";
import { dialog, expectColumn, fill, follow, openMessage, press, see, seeNotice } from "../support/screen.js";

const CARD = "4111111111111234";
const SECRETS = new RegExp(`${CARD}|tiger|ada@example`);

export function masking(): void {
  before(async () => {
    await declareQueue("payments");
    await declareQueue("elsewhere");
    const payment = JSON.stringify({ card: CARD, email: "ada@example.com", amount: 12 });
    await publish("amq.default", "payments", payment, { headers: { token: "tiger" } });
    await publish("amq.default", "payments", `not JSON: ${CARD}`);
    const fields = [
      { in: "json", name: "$.card", method: "last4" },
      { in: "json", name: "$.email", method: "redact" },
      { in: "header", name: "token", method: "redact" },
    ];
    await call("PUT", "/masking-rules/%2F/cards", { queues: ["payments"], fields });
  });

  it("shows masked values under a badge that explains them, and refuses a move", async (test) => {
    const page = await visitAs(test, await newOperator("support", "messages.read"), `${queuePath("payments")}/browse`);
    await page.getByText("Masked", { exact: true }).hover();
    await see(page.getByRole("tooltip"), "json $.card: last4, by rule cards");
    await page.getByText("Body hidden", { exact: true }).hover();
    await see(page.getByRole("tooltip"), "The whole body is hidden");

    const detail = await openMessage(page);
    assert.deepEqual(JSON.parse(await detail.locator("pre").innerText()), {
      card: "••••1234",
      email: "••••",
      amount: 12,
    });
    assert.match(await detail.innerText(), /Masked.*token\s+••••/s);
    assert.doesNotMatch(await page.content(), SECRETS);

    await follow(page, "Read");
    await press(page, "Read and requeue");
    await see(page.getByRole("table"), /^Masked$/);
    assert.doesNotMatch(await page.content(), SECRETS);

    await press(page, "Move…");
    await fill(dialog(page), { Queue: "elsewhere", Reason: "to have a look" });
    await press(dialog(page), "Start the move");
    await seeNotice(dialog(page), "error", "cards");
  });

  it("shows real values only when asked, and the audit trail has that one read", async (test) => {
    const login = await newOperator("investigator", "messages.read.unmasked");
    const page = await visitAs(test, login, `${queuePath("payments")}/browse`);
    await seeNotice(page, "warning", "You will see real values");
    assert.doesNotMatch(await page.content(), SECRETS);
    await fill(page, { Reason: "a disputed charge" });
    await press(page, "Show real values");
    assert.match(await (await openMessage(page)).innerText(), new RegExp(`Unmasked.*${CARD}.*tiger`, "s"));

    const audit = await visit(test, "/audit");
    await fill(audit, { Action: "read.unmasked" });
    await expectColumn(audit, "Audit records", "Who", ["investigator"]);
    await expectColumn(audit, "Audit records", "Reason", ["a disputed charge"]);
    await see(audit.getByRole("table"), "payments");
    assert.doesNotMatch(await audit.content(), SECRETS);
  });
}
