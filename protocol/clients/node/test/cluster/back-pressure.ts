import assert from "node:assert/strict";
import { it } from "node:test";

import { PosternTimeoutError } from "../../src/index.js";
import { connected, inbox, newQueue, relayed, send } from "../support/clients.js";

const MIB = 1 << 20;

export function backPressure(): void {
  it("refuses publishes beyond maxBufferedBytes, but no ack, and recovers in order", async (test) => {
    const { client, relay } = await relayed(test, { maxBufferedBytes: MIB });
    const queueName = await newQueue(client);
    await send(client, queueName, "first");
    const { at, bodies } = await inbox(client, queueName);
    const first = await at(0);

    const release = relay.stallCommands();
    const taken = Array.from({ length: 10 }, (_, index) => `${index}`.padEnd(100_000));
    const publishes = taken.map((body) => send(client, queueName, body));
    const refusal = { name: "PosternBufferFullError", code: "ERR_BUFFER_FULL", outcomeUnknown: false };
    await assert.rejects(send(client, queueName, "x".repeat(100_000)), refusal);
    assert.ok(client.bufferedBytes > 1_000_000 && client.bufferedBytes <= MIB);
    const ack = first.ack();

    release();
    await Promise.all([...publishes, ack]);
    assert.equal(client.bufferedBytes, 0);
    await send(client, queueName, "last");
    assert.deepEqual(await bodies(12), ["first", ...taken, "last"]);
  });

  it("writes no more to a full socket", async (test) => {
    const { client, relay } = await relayed(test, { requestTimeout: 1000 });
    relay.stallCommands();
    const body = "x".repeat(MIB / 2);
    const outcomes = Array.from({ length: 100 }, () => send(client, "nowhere", body).catch((error: unknown) => error));
    const wasSent = (await Promise.all(outcomes)).map((error) => {
      assert.ok(error instanceof PosternTimeoutError);
      return error.outcomeUnknown;
    });
    assert.deepEqual([wasSent.at(0), wasSent.at(-1), client.bufferedBytes], [true, false, 0]);
  });

  it("keeps the order of thousands of publishes made at once", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client);
    const numbers = Array.from({ length: 5000 }, (_, index) => index);
    const { bodies } = await inbox(client, queueName, { prefetch: numbers.length });
    await Promise.all(numbers.map((number) => send(client, queueName, number)));
    assert.deepEqual(await bodies(numbers.length), numbers);
  });
}
