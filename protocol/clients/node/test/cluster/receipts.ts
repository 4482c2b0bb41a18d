import assert from "node:assert/strict";
import { it } from "node:test";

import type { DeliveredMessage } from "../../src/index.js";
import { connected, inbox, newQueue, reconnect, relayed, send, sendEach, STREAM } from "../support/clients.js";
import { cluster } from "../support/cluster.js";

/** Returns what `postern.ack` did, as `t` or `f`. */
function ackInSql({ receipt = "" }: DeliveredMessage, end = "COMMIT"): Promise<string> {
  assert.match(receipt, /^[0-9a-f]{128}$/);
  return cluster.sql(`BEGIN; SELECT postern.ack('${receipt}'); ${end}`);
}

export function receipts(): void {
  it("frees the prefetch slot on a commit alone, and allows an ack as well", async (test) => {
    const client = await connected(test);
    const queueName = await newQueue(client);
    await sendEach(client, queueName, [1, 2]);
    const { at, bodies } = await inbox(client, queueName, { receipts: true, prefetch: 1 });
    const first = await at(0);
    assert.deepEqual([await ackInSql(first, "ROLLBACK"), await ackInSql(first), await ackInSql(first)], ["t", "t", "f"]);
    assert.deepEqual(await bodies(2), [1, 2]);
    await first.ack();

    assert.equal(await ackInSql(await at(1)), "t");
    const closing = performance.now();
    await client.close();
    assert.ok(performance.now() - closing < 4000, "close() waited for a message that SQL had settled");
  });

  it("gives receipts after a reconnection, and one of the old connection still counts", async (test) => {
    const { client, relay } = await relayed(test);
    const queueName = await newQueue(client);
    await sendEach(client, queueName, [1, 2]);
    const { at } = await inbox(client, queueName, { receipts: true, prefetch: 1 });
    const stale = await at(0);
    await reconnect(client, relay);
    const fresh = await at(1);
    assert.equal(await ackInSql(stale), "t");
    // The broker may see the new consumer before it has taken back the old one's message.
    const repeat = fresh.body === 1 ? fresh : undefined;
    assert.equal(await ackInSql(fresh), repeat ? "f" : "t");
    if (repeat) assert.equal((await at(2)).body, 2);
  });

  it("keeps a receipt out of the headers, and takes no publisher's header for one", async (test) => {
    const client = await connected(test);
    const [asking, plain] = [await newQueue(client), await newQueue(client)];
    const [asked, unasked] = [await inbox(client, asking, { receipts: true }), await inbox(client, plain)];
    const headers = { own: 1, "x-receipt": "the publisher's" };
    await send(client, asking, 1, { headers });
    const stored = await asked.at(0);
    assert.deepEqual([stored.headers, await ackInSql(stored)], [{ own: 1 }, "t"]);

    await send(client, asking, 2, { headers, broadcast: true });
    await send(client, plain, 3, { headers });
    assert.deepEqual([(await asked.at(1)).receipt, (await unasked.at(0)).receipt], [undefined, undefined]);
  });

  it("refuses receipts for a stream, and a change of them on a subscription", async (test) => {
    const client = await connected(test);
    const [stream, queueName] = [await newQueue(client, STREAM), await newQueue(client)];
    await assert.rejects(inbox(client, stream, { receipts: true }), { code: "ERR_CONSUME_FAILED" });
    await inbox(client, queueName);
    await assert.rejects(inbox(client, queueName, { receipts: true }), { code: "ERR_INVALID_RECEIPTS" });
  });
}
