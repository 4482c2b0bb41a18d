import assert from "node:assert/strict";
import { it } from "node:test";

import { connected, newQueue, relayed, send } from "../support/clients.js";

const IN_AN_HOUR = { delayMs: 3_600_000 };

export function delays(): void {
  it("cancels once, by the id that only a stored delayed message gets", async (test) => {
    const client = await connected(test);
    const [queueName, keyed] = [await newQueue(client), { ...IN_AN_HOUR, idempotencyKey: "k" }];
    const { messageId, resent } = await send(client, queueName, 1, keyed);
    assert.ok(messageId && !resent);
    assert.deepEqual(await send(client, queueName, 1, keyed), { exchangeName: "", routedQueues: 1, duplicate: true });
    assert.deepEqual(await client.cancelDelayed(messageId), { cancelled: true });
    assert.deepEqual(await client.cancelDelayed(messageId), { cancelled: false });
  });

  it("says what it cannot know after a lost answer", async (test) => {
    const { client, relay } = await relayed(test);
    const queueName = await newQueue(client);
    const { messageId } = await send(client, queueName, 1, IN_AN_HOUR);
    assert.ok(messageId);
    relay.dropAnswers();
    const cancelling = assert.rejects(client.cancelDelayed(messageId), { outcomeUnknown: true });
    const publishing = send(client, queueName, 2, IN_AN_HOUR);
    relay.cut();
    await cancelling;
    assert.equal((await publishing).resent, true);
  });
}
