import assert from "node:assert/strict";
import { it } from "node:test";

import { call, expectPayloads, newOperator, publish, queuePath } from "../support/broker.js";
import { refresh, visit, visitAs } from "../support/browser.js";
import { newOnlooker } from "../support/messages.js";
import { buttonLabels, complete, dialog, expectColumn, fill, press, see, seeNotice } from "../support/screen.js";

const ACCOUNT = "<b>7</b>";

export function ordering(): void {
  it("creates an ordered queue, shows a stuck key by the user's rights, and frees it", async (test) => {
    const page = await visit(test, "/queues");
    await press(page, "New queue");
    const settings = { Name: "turnstile", Vhost: "/", "Keep order by": "A header", Header: "account" };
    await fill(dialog(page), { ...settings, "Other arguments": '{"x-max-priority": 5}' });
    await press(dialog(page), "Create queue");
    await seeNotice(dialog(page), "error", "x-ordered-by");
    await fill(dialog(page), { "Other arguments": "" });
    await press(dialog(page), "Create queue");
    await see(page, "The header account");
    await see(page, "No key is stuck");

    for (const payload of ["poison", "next"]) {
      await publish("amq.default", "turnstile", payload, { headers: { account: ACCOUNT } });
    }
    await call("POST", `${queuePath("turnstile")}/get`, { count: 1, ackmode: "reject_requeue_true", encoding: "auto" });
    await refresh(page);
    await expectColumn(page, "Stuck keys", "Key", [ACCOUNT]);
    await expectColumn(page, "Stuck keys", "Failures", ["1"]);

    const onlooker = await visitAs(test, await newOnlooker("turnstile-onlooker", "messages.browse"), queuePath("turnstile"));
    await expectColumn(onlooker, "Stuck keys", "Key", [ACCOUNT]);
    assert.deepEqual(await buttonLabels(onlooker.getByRole("region", { name: "Stuck keys" })), []);
    const operator = await visitAs(test, await newOperator("turnstile-operator"), queuePath("turnstile"));
    await seeNotice(operator.getByRole("region", { name: "Stuck keys" }), "info", "messages.browse");

    await complete(page, `Delete the message that holds up ${ACCOUNT}`, {}, "Delete message");
    await see(page, "No key is stuck");
    await expectPayloads("turnstile", ["next"]);
  });
}
