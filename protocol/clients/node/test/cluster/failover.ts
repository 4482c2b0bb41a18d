import assert from "node:assert/strict";
import { it } from "node:test";

import type { DeliveredMessage } from "../../src/index.js";
import { connected, inbox, newQueue, record, send, STREAM, uniqueName } from "../support/clients.js";
import { cluster } from "../support/cluster.js";
import { until } from "../support/until.js";

const PUBLISHERS = 20;
const CONFIRMS_EACH_SIDE = 500;

export function failover(): void {
  it("carries on through kill -9 of its node, and loses no confirmed message", async (test) => {
    const victim = cluster.node(1);
    // It is given one address, so it can know the others only from AUTH.
    const client = await connected(test, { hosts: [victim.address] });
    const loyal = await connected(test, { discoverNodes: false, reconnect: { maxDelay: 200 } });
    const [exchangeName, queue, stream] = [uniqueName(), await newQueue(client), await newQueue(client, STREAM)];
    await client.exchange.declare({ name: exchangeName, type: "fanout" });
    for (const queueName of [queue, stream]) await client.exchange.bind({ exchangeName, queueName });
    const exclusive = await newQueue(client, { exclusive: true });
    const replies = await inbox(client, exclusive);

    const [consumed, read] = [new Set<unknown>(), [] as DeliveredMessage[]];
    client.on("message", (message) => {
      if (message.queueName === queue) consumed.add(message.body);
      if (message.queueName === stream) read.push(message);
    });
    const onMessage = (message: DeliveredMessage): Promise<void> => message.ack();
    await client.consume({ queueName: queue, onMessage, prefetch: 50 });
    await client.consume({ queueName: stream, onMessage, prefetch: 50, offset: "first" });

    const [losses, confirmed] = [record(client, "disconnect"), [] as number[]];
    let next = 0;
    async function keepPublishing(): Promise<void> {
      while (next < 2 * CONFIRMS_EACH_SIDE) {
        const number = next++;
        const { routedQueues } = await client.publish({ exchangeName, message: number, idempotencyKey: `${number}` });
        assert.equal(routedQueues, 2);
        if (confirmed.push(number) === CONFIRMS_EACH_SIDE) process.kill(victim.pid, "SIGKILL");
      }
    }
    await Promise.all(Array.from({ length: PUBLISHERS }, keepPublishing));
    assert.equal(losses.length, 1);
    assert.ok([cluster.node(2).address, cluster.node(3).address].includes(String(client.address)));

    await until("every confirmed message", () => confirmed.every((number) => consumed.has(number)));
    await until("the whole stream", () => read.length >= confirmed.length);
    const inOrder = confirmed.map((_, index) => index);
    assert.deepEqual(read.map(({ offset }) => offset), inOrder, "the reader skipped or repeated an offset");
    assert.deepEqual(read.map(({ body }) => body), inOrder, "the stream does not hold each publish once, in order");

    // The client that knows no other node is served once its own has been restarted.
    await send(loyal, exclusive, "back");
    assert.equal(loyal.address, victim.address);
    assert.deepEqual(await replies.bodies(1), ["back"]);
  });
}
