import assert from "node:assert/strict";
import { it } from "node:test";

import { connected, inbox, newQueue, record, send, sendEach } from "../support/clients.js";
import { cluster } from "../support/cluster.js";

export function publishing(): void {
  it("carries JSON and bytes to a consumer on another node", async (test) => {
    const [publisher, consumer] = [await connected(test), await connected(test, { hosts: [cluster.node(3).address] })];
    const queueName = await newQueue(publisher);
    const bodies = [{ nested: ["żółć 🐢", 1.5] }, null, "", 0, Buffer.from([0, 255, 128]), Buffer.alloc(0)];
    await sendEach(publisher, queueName, [...bodies, new Uint8Array([1, 254, 253]).subarray(1)]);
    assert.deepEqual(await (await inbox(consumer, queueName)).bodies(7), [...bodies, Buffer.from([254, 253])]);
  });

  it("carries headers and properties", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client);
    const options = { headers: { trace: [1, "a"] }, properties: { correlationId: "7", replyTo: "answers" } };
    assert.deepEqual(await send(client, queueName, 1, options), { exchangeName: "", routedQueues: 1 });
    const { headers, properties, routingKey, exchangeName } = await (await inbox(client, queueName)).at(0);
    assert.deepEqual({ headers, properties }, options);
    assert.deepEqual([exchangeName, routingKey], ["", queueName]);
  });

  it("applies priority, ttlMs and delayMs", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client, { arguments: { "x-max-priority": 5 } });
    await Promise.all([
      send(client, queueName, "delayed", { delayMs: 200 }),
      send(client, queueName, "expired", { ttlMs: 0 }),
      send(client, queueName, "plain"),
      send(client, queueName, "urgent", { priority: 5 }),
    ]);
    assert.deepEqual(await (await inbox(client, queueName)).bodies(3), ["urgent", "plain", "delayed"]);
  });

  it("reports a repeated idempotencyKey", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client);
    assert.equal((await send(client, queueName, 1, { idempotencyKey: "k" })).duplicate, undefined);
    assert.equal((await send(client, queueName, 2, { idempotencyKey: "k" })).duplicate, true);
  });

  it("broadcasts to every consumer", async (test) => {
    const [first, second] = [await connected(test), await connected(test)];
    const queueName = await newQueue(first);
    const inboxes = [await inbox(first, queueName), await inbox(second, queueName)];
    await send(first, queueName, "all", { broadcast: true });
    for (const { at } of inboxes) {
      const { body, broadcast, ack } = await at(0);
      assert.deepEqual([body, broadcast], ["all", true]);
      await ack();
    }
  });

  it("rejects what cannot be stored, and stays connected", async (test) => {
    const client = await connected(test, { maxFrameSize: 16_384 });
    const disconnects = record(client, "disconnect");
    const queueName = await newQueue(client, { arguments: { "x-max-length": 1, "x-overflow": "reject-publish" } });
    await assert.rejects(send(client, queueName, "x".repeat(20_000)), { code: "ERR_MESSAGE_TOO_LARGE" });
    await assert.rejects(send(client, queueName, "x".repeat(15_000)), { code: "ERR_MESSAGE_TOO_LARGE" });
    await assert.rejects(send(client, queueName, undefined), { code: "ERR_MISSING_MESSAGE" });
    await assert.rejects(send(client, queueName, 1n), TypeError);
    await send(client, queueName, "fits");
    await assert.rejects(send(client, queueName, "one too many"), { code: "ERR_QUEUE_FULL" });
    assert.deepEqual([disconnects.length, client.bufferedBytes], [0, 0]);
  });

  it("carries a message beyond the default frame size", async (test) => {
    const client = await connected(test, { maxFrameSize: 4 << 20 });
    const [queueName, large] = [await newQueue(client), "x".repeat(2 << 20)];
    await send(client, queueName, large);
    assert.ok((await (await inbox(client, queueName)).at(0)).body === large);
  });

  it("does not repeat a publish for which the broker hangs up", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client);
    const tooDeep: unknown = JSON.parse("[".repeat(200) + "]".repeat(200));
    await Promise.all([
      send(client, queueName, "before"),
      assert.rejects(send(client, queueName, tooDeep), { name: "PosternBrokerError", code: "ERR_INVALID_PROTOCOL" }),
      send(client, queueName, "after"),
    ]);
    assert.deepEqual(await (await inbox(client, queueName)).bodies(2), ["before", "after"]);
  });
}
