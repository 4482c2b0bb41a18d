import assert from "node:assert/strict";
import { it } from "node:test";

import {
  connected,
  disconnect,
  inbox,
  newQueue,
  reconnect,
  record,
  relayed,
  send,
  sendEach,
  uniqueName,
} from "../support/clients.js";
import { until } from "../support/until.js";

export function restoring(): void {
  it("restores an idle consumer with its prefetch, under a new tag", async (test) => {
    const { client, relay } = await relayed(test);
    const queueName = await newQueue(client);
    const { subscription, bodies } = await inbox(client, queueName, { prefetch: 3 });
    const oldTag = subscription.consumerTag;
    await reconnect(client, relay);
    await sendEach(client, queueName, [1, 2, 3]);
    assert.deepEqual(await bodies(3), [1, 2, 3]);
    assert.notEqual(subscription.consumerTag, oldTag);
  });

  for (const lifetime of ["exclusive", "autoDelete"]) {
    it(`declares and binds an ${lifetime} queue again, before it sends what waited`, async (test) => {
      const [observer, { client, relay }] = [await connected(test), await relayed(test)];
      const [exchangeName, queueName] = [uniqueName(), await newQueue(client, { [lifetime]: true })];
      await client.exchange.declare({ name: exchangeName, type: "direct" });
      await client.exchange.bind({ exchangeName, queueName, routingKey: "kept" });
      await client.exchange.bind({ exchangeName, queueName, routingKey: "unbound" });
      await client.exchange.unbind({ exchangeName, queueName, routingKey: "unbound" });
      const { bodies } = await inbox(client, queueName);

      await disconnect(client, () => relay.goDown());
      await until("the queue to go", async () => (await send(observer, queueName, "probe")).routedQueues === 0);
      const waiting = ["unbound", "kept"].map((key) => client.publish({ exchangeName, routingKey: key, message: key }));
      relay.comeUp();
      assert.deepEqual((await Promise.all(waiting)).map(({ routedQueues }) => routedQueues), [0, 1]);
      assert.deepEqual(await bodies(1), ["kept"]);
    });
  }

  it("keeps trying for an exclusive queue that the broker holds for the old connection", async (test) => {
    const { client, relay } = await relayed(test);
    const [queueName, warnings] = [await newQueue(client, { exclusive: true }), record(client, "warning")];
    const { subscription, bodies } = await inbox(client, queueName);
    const oldTag = subscription.consumerTag;
    const tellNode = relay.cutClientSide();
    await until("a refusal", () => warnings.length > 0 && client.isConnected);
    tellNode();
    await until("the consumer", () => subscription.consumerTag !== oldTag);
    await send(client, queueName, "back");
    assert.deepEqual(await bodies(1), ["back"]);
  });

  it("brings back no queue that was deleted, or that went with its consumer", async (test) => {
    const { client, relay } = await relayed(test);
    const [deleted, left] = [await newQueue(client, { exclusive: true }), await newQueue(client, { autoDelete: true })];
    await client.queue.delete(deleted);
    await (await inbox(client, left)).subscription.cancel();
    await reconnect(client, relay);
    for (const queueName of [deleted, left]) assert.equal((await send(client, queueName, 1)).routedQueues, 0);
  });

  it("drops a consumer that was cancelled, or whose queue was deleted, while it was away", async (test) => {
    const [other, { client, relay }] = [await connected(test), await relayed(test)];
    const [kept, deleted] = [await newQueue(other), await newQueue(other)];
    const [cancelled, orphaned] = [await inbox(client, kept), await inbox(client, deleted)];
    const cancellations = record(client, "consumerCancelled");
    await disconnect(client, () => relay.goDown());
    await Promise.all([cancelled.subscription.cancel(), other.queue.delete(deleted), send(other, kept, "untouched")]);
    relay.comeUp();
    await client.connect();
    assert.deepEqual(cancellations.map(([subscription]) => subscription), [orphaned.subscription]);
    assert.equal((await (await inbox(other, kept)).at(0)).deliveryCount, 1);
  });
}
