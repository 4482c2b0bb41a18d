import assert from "node:assert/strict";
import { it } from "node:test";

import { connected, newQueue, record, relayed, send } from "../support/clients.js";
import { until } from "../support/until.js";

export function heartbeats(): void {
  it("leaves a node that falls silent, while an idle connection lives on", async (test) => {
    const idle = await connected(test, { heartbeat: 1 });
    const idleLosses = record(idle, "disconnect");
    const { client, relay } = await relayed(test, { heartbeat: 1 });
    const [queueName, losses] = [await newQueue(client), record(client, "disconnect")];
    relay.dropAnswers();
    assert.equal((await send(client, queueName, "through the silence")).routedQueues, 1);
    assert.match(String(losses[0]?.[0].message), /fell silent/);

    // More than two intervals have passed, after which the broker would have closed a silent client.
    await send(idle, queueName, "still here");
    assert.deepEqual(idleLosses, []);
  });

  it("reports the broker's code when the broker misses its heartbeats", async (test) => {
    const { client, relay } = await relayed(test, { heartbeat: 1 });
    const losses = record(client, "disconnect");
    await newQueue(client);
    relay.stallCommands();
    const [reason] = await until("a disconnect", () => losses[0]);
    assert.equal(reason.code, "ERR_CONNECTION_CLOSED");
  });
}
