import assert from "node:assert/strict";
import { it } from "node:test";

import type { DeliveredMessage } from "../../src/index.js";
import { connected, inbox, newQueue, record, relayed, send, sendEach, uniqueName } from "../support/clients.js";
import { cluster } from "../support/cluster.js";
import { until } from "../support/until.js";

export function consuming(): void {
  it("acks a message once", async (test) => {
    const client = await connected(test);
    const [queueName, announced] = [await newQueue(client), record(client, "message")];
    await send(client, queueName, "hello");
    const { at, subscription } = await inbox(client, ` ${queueName} `);
    const message = await at(0);
    assert.deepEqual(announced, [[message]]);
    assert.deepEqual([message.consumerTag, message.deliveryCount], [subscription.consumerTag, 1]);
    await message.ack();
    await assert.rejects(message.ack(), { name: "PosternBrokerError", code: "ERR_INVALID_DELIVERY_TAG" });
  });

  it("requeues, delays and discards with nack", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client);
    await sendEach(client, queueName, ["a", "b"]);
    const { at, bodies } = await inbox(client, queueName, { prefetch: undefined });
    await (await at(0)).nack();
    assert.deepEqual([(await at(1)).redelivered, (await at(1)).deliveryCount], [true, 2]);
    assert.notEqual((await at(1)).deliveryTag, (await at(0)).deliveryTag);
    await (await at(1)).nack({ delayMs: 100 });
    await (await at(2)).nack({ requeue: false });
    assert.deepEqual(await bodies(4), ["a", "a", "b", "a"]);
  });

  it("holds no more than its prefetch", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client);
    await sendEach(client, queueName, [1, 2, 3, 4]);
    const limited = await inbox(client, queueName, { prefetch: 3 });
    await limited.at(2);
    assert.deepEqual(await (await inbox(await connected(test), queueName)).bodies(1), [4]);
    assert.deepEqual(await limited.bodies(3), [1, 2, 3]);
  });

  it("reports a handler that throws or rejects, and settles nothing", async (test) => {
    const client = await connected(test);
    const [queueName, failures] = [await newQueue(client), record(client, "consumerError")];
    await sendEach(client, queueName, ["throws", "rejects"]);
    const onMessage = ({ body }: DeliveredMessage): Promise<void> => {
      if (body === "throws") throw new Error("thrown");
      return Promise.reject(new Error("rejected"));
    };
    await client.consume({ queueName, onMessage, prefetch: 2 });
    await until("both failures", () => failures.length === 2);
    const reports = failures.map(([error, message]) => `${String(message.body)}: ${error.message}`);
    assert.deepEqual(reports, ["throws: thrown", "rejects: rejected"]);
    // The broker refuses the ack of a delivery that has been settled.
    await assert.doesNotReject(Promise.all(failures.map(([, message]) => message.ack())));
  });

  it("dead-letters a message to its queue's target, and loses none where there is no target", async (test) => {
    const client = await connected(test);
    const deadLetterQueue = await newQueue(client);
    const [withTarget, without] = [await newQueue(client, { deadLetterQueue }), await newQueue(client)];
    for (const queueName of [withTarget, without]) {
      await sendEach(client, queueName, ["poison", "next"]);
      const { at, bodies } = await inbox(client, queueName, { prefetch: 1 });
      await (await at(0)).deadLetter();
      assert.deepEqual(await bodies(2), ["poison", "next"]);
    }
    const dead = await (await inbox(client, deadLetterQueue)).at(0);
    assert.deepEqual([dead.body, dead.headers["x-last-death-reason"]], ["poison", "rejected"]);
    const { username, password } = cluster.login;
    const kept = await fetch(`http://${cluster.node(1).management}/api/queues/%2F/${without}/messages?state=dead`, {
      headers: { authorization: `Basic ${btoa(`${username}:${password}`)}` },
    });
    assert.match(await kept.text(), /poison/);
  });

  it("fails a message at once if its handler throws and onError says so", async (test) => {
    const client = await connected(test);
    for (const [onError, expected] of [
      ["requeue", ["bad", "bad", "acked", "good"]],
      ["deadLetter", ["bad", "acked", "good"]],
    ] as const) {
      const deadLetterQueue = await newQueue(client);
      const queueName = await newQueue(client, { deadLetterQueue, maxDeliveryCount: 2 });
      await sendEach(client, queueName, ["bad", "acked", "good"]);
      const seen: unknown[] = [];
      const onMessage = async (message: DeliveredMessage): Promise<void> => {
        seen.push(message.body);
        if (message.body !== "bad") await message.ack();
        if (message.body !== "good") throw new Error("failed");
      };
      await client.consume({ queueName, onMessage, onError });
      await until("the last message", () => seen.includes("good"));
      assert.deepEqual(seen, expected);
      assert.deepEqual(await (await inbox(client, deadLetterQueue)).bodies(1), ["bad"]);
    }
    const mistyped = { queueName: uniqueName(), onMessage: () => undefined, onError: "nack" as never };
    await assert.rejects(client.consume(mistyped), /onError must be one of/);
  });

  it("stops at cancel(), and can still settle what it holds", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client);
    await send(client, queueName, "held");
    const first = await inbox(client, queueName);
    const held = await first.at(0);
    await first.subscription.cancel();
    await first.subscription.cancel();
    await Promise.all([send(client, queueName, "later"), held.ack()]);
    assert.deepEqual(await (await inbox(await connected(test), queueName)).bodies(1), ["later"]);
    assert.equal(first.messages.length, 1);
  });

  it("replaces the handler on a second consume, and starts afresh behind a cancel", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client);
    const [first, second] = await Promise.all([inbox(client, queueName), inbox(client, queueName)]);
    assert.equal(first.subscription, second.subscription);
    await send(client, queueName, "second");
    assert.deepEqual(await second.bodies(1), ["second"]);

    const [, third] = await Promise.all([second.subscription.cancel(), inbox(client, queueName)]);
    await send(client, queueName, "third");
    assert.deepEqual(await third.bodies(1), ["third"]);
    assert.equal(first.messages.length, 0);
  });

  it("reports a subscription whose queue is deleted", async (test) => {
    const client = await connected(test);
    const [cancellations, events] = [record(client, "consumerCancelled"), record(client, "event")];
    const queueName = await newQueue(client);
    const { subscription } = await inbox(client, queueName);
    await (await connected(test)).queue.delete(queueName);
    assert.deepEqual(await until("the event", () => cancellations[0]), [subscription, "the queue was deleted"]);
    assert.equal(events[0]?.[0].event, "CONSUMER_CANCELLED");
    await subscription.cancel();
  });

  it("consumes at once from a queue that it has deleted and declared again", async (test) => {
    const client = await connected(test);
    const [name, cancellations] = [uniqueName(), record(client, "consumerCancelled")];
    for (let round = 1; round <= 10; round++) {
      await client.queue.declare({ name });
      const { bodies } = await inbox(client, name);
      await send(client, name, round);
      assert.deepEqual(await bodies(1), [round]);
      await client.queue.delete(name);
      assert.equal(cancellations.length, round);
    }
  });

  it("gives back what comes for a consume that timed out", async (test) => {
    const direct = await connected(test);
    const queueName = await newQueue(direct);
    await send(direct, queueName, "stray");
    const { client, relay } = await relayed(test, { requestTimeout: 1000 });
    const release = relay.stallCommands();
    await assert.rejects(inbox(client, queueName), { name: "PosternTimeoutError", outcomeUnknown: true });
    release();
    // Answered behind the late CONSUME, which has therefore taken the message.
    await send(client, queueName, "marker");
    const { messages } = await inbox(direct, queueName);
    const stray = await until("the stray message", () => messages.find(({ body }) => body === "stray"), 10_000);
    assert.equal(stray.deliveryCount, 2);
  });
}
