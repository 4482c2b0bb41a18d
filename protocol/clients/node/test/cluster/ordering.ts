import assert from "node:assert/strict";
import { it } from "node:test";

import type { DeliveredMessage } from "../../src/index.js";
import { connected, newQueue, send } from "../support/clients.js";
import { cluster } from "../support/cluster.js";
import { until } from "../support/until.js";

export function ordering(): void {
  it("keeps a key's order among three workers through a retry, and holds up no other key", async (test) => {
    const publisher = await connected(test);
    const queueName = await newQueue(publisher, { arguments: { "x-ordered-by": "header:account" } });
    const done: string[] = [];
    const onMessage = async (message: DeliveredMessage): Promise<void> => {
      if (message.body === "a1" && !message.redelivered) {
        await until("the other key's last message", () => done.includes("b3"));
        throw new Error("failed");
      }
      done.push(String(message.body));
      await message.ack();
    };
    for (const node of [1, 2, 3]) {
      const worker = await connected(test, { hosts: [cluster.node(node).address] });
      await worker.consume({ queueName, onMessage, onError: "requeue", prefetch: 5 });
    }
    const bodies = ["a1", "a2", "b1", "a3", "b2", "b3"];
    await Promise.all(bodies.map((body) => send(publisher, queueName, body, { headers: { Account: body[0] } })));
    await until("every message", () => done.length === bodies.length);
    assert.deepEqual(done, ["b1", "b2", "b3", "a1", "a2", "a3"]);
  });
}
