import assert from "node:assert/strict";
import { it } from "node:test";

import type { StreamOffset } from "../../src/index.js";
import { connected, disconnect, inbox, newQueue, relayed, send, sendEach, STREAM } from "../support/clients.js";

export function streams(): void {
  it("starts where it is told to", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client, STREAM);
    await sendEach(client, queueName, ["a", "b"]);
    await send(client, queueName, "c");
    const starts: [StreamOffset, number][] = [["first", 0], [1, 1], ["last", 2], ["1h", 0], [new Date(0), 0]];
    for (const [offset, expected] of starts) {
      const { at, subscription } = await inbox(client, queueName, { offset });
      assert.equal((await at(0)).offset, expected, `from ${String(offset)}`);
      await assert.rejects(inbox(client, queueName, { offset }), { code: "ERR_INVALID_OFFSET" });
      await subscription.cancel();
    }
    await assert.rejects(inbox(client, queueName, { offset: "soon" }), { code: "ERR_INVALID_OFFSET" });
  });

  it("resumes after the last message that it was given, whose ack still resolves", async (test) => {
    const [publisher, { client, relay }] = [await connected(test), await relayed(test)];
    const queueName = await newQueue(publisher, STREAM);
    await sendEach(publisher, queueName, [0, 1, 2]);
    const { at, bodies } = await inbox(client, queueName, { offset: "first", prefetch: 2 });
    const held = await at(1);
    await disconnect(client, () => relay.goDown());
    await send(publisher, queueName, 3);
    relay.comeUp();
    assert.deepEqual(await bodies(4), [0, 1, 2, 3]);
    await held.ack();
  });

  it("misses nothing if it was given nothing before the connection was lost", async (test) => {
    const publisher = await connected(test);
    const queueName = await newQueue(publisher, STREAM);
    await send(publisher, queueName, "old");
    const { client, relay } = await relayed(test);
    const { bodies } = await inbox(client, queueName);
    await disconnect(client, () => relay.goDown());
    await send(publisher, queueName, "in the gap");
    relay.comeUp();
    assert.deepEqual(await bodies(1), ["in the gap"]);
  });
}
