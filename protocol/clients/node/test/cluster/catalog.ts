import assert from "node:assert/strict";
import { it } from "node:test";

import { connected, inbox, newQueue, uniqueName } from "../support/clients.js";

export function catalog(): void {
  it("declares and deletes a queue", async (test) => {
    const client = await connected(test);
    const options = { name: uniqueName(), maxDeliveryCount: 2, deadLetterQueue: await newQueue(client) };
    const { queue } = await client.queue.declare(options);
    assert.deepEqual(queue, { id: queue.id, durable: true, exclusive: false, autoDelete: false, ...options });
    assert.equal((await client.queue.declare(options)).queue.id, queue.id);
    await assert.rejects(client.queue.declare({ name: queue.name }), { code: "ERR_QUEUE_DECLARE_FAILED" });

    assert.deepEqual(await client.queue.delete(queue.name), { queueName: queue.name, deleted: true });
    const missing = { name: "PosternBrokerError", code: "ERR_QUEUE_NOT_FOUND", outcomeUnknown: false };
    await assert.rejects(client.queue.delete(queue.name), missing);
  });

  it("declares, binds, unbinds and deletes an exchange", async (test) => {
    const client = await connected(test);
    const [exchangeName, queueName] = [uniqueName(), await newQueue(client)];
    const routed = async (routingKey: string): Promise<number> =>
      (await client.publish({ exchangeName, routingKey, message: null })).routedQueues;
    const { exchange } = await client.exchange.declare({ name: exchangeName, type: "topic" });
    assert.deepEqual(exchange, { id: exchange.id, name: exchangeName, type: "topic", durable: true });

    const options = { exchangeName, queueName, routingKey: "order.*" };
    const { binding } = await client.exchange.bind(options);
    assert.deepEqual(binding, { id: binding.id, arguments: {}, ...options });
    assert.deepEqual([await routed("order.placed"), await routed("refund.placed")], [1, 0]);

    assert.deepEqual(await client.exchange.unbind(options), { exchangeName, queueName, removed: true });
    assert.equal(await routed("order.placed"), 0);
    assert.deepEqual(await client.exchange.delete(exchangeName), { exchangeName, deleted: true });
    await assert.rejects(routed("order.placed"), { code: "ERR_PUBLISH_FAILED" });
  });

  it("routes by a binding's arguments", async (test) => {
    const client = await connected(test);
    const [exchangeName, queueName] = [uniqueName(), await newQueue(client)];
    await client.exchange.declare({ name: exchangeName, type: "headers" });
    await client.exchange.bind({ exchangeName, queueName, arguments: { region: "eu" } });
    for (const region of ["us", "eu"]) await client.publish({ exchangeName, message: region, headers: { region } });
    assert.deepEqual(await (await inbox(client, queueName)).bodies(1), ["eu"]);
  });
}
