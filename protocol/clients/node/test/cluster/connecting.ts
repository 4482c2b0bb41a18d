import assert from "node:assert/strict";
import { it } from "node:test";
import { inspect } from "node:util";

import { MessageX, MessageXBrokerError, PosternConnectionError } from "../../src/index.js";
import { connected, inbox, newClient, newQueue, record, relayed, send, uniqueName } from "../support/clients.js";
import { cluster } from "../support/cluster.js";
import { LOOPBACK } from "../support/ports.js";
import { Relay } from "../support/relay.js";

export function connecting(): void {
  it("connects, closes and connects again, under MessageX's names", async (test) => {
    const port = Number(cluster.node(2).address.split(":")[1]);
    const client = new MessageX({ host: LOOPBACK, port, clientName: "shop", ...cluster.login });
    test.after(() => client.close());
    const [connects, closes] = [record(client, "connect"), record(client, "close")];
    await assert.rejects(newQueue(client), { name: "PosternConnectionError", code: "ERR_NOT_CONNECTED" });

    await Promise.all([client.connect(), client.connect()]);
    assert.deepEqual([client.isConnected, client.isAuthenticated, connects.length], [true, true, 1]);
    assert.equal(client.address, cluster.node(2).address);

    await Promise.all([client.close(), client.close()]);
    assert.deepEqual([client.isConnected, closes.length], [false, 1]);
    await assert.rejects(newQueue(client), { code: "ERR_NOT_CONNECTED" });

    await client.connect();
    await assert.rejects(client.queue.delete(uniqueName()), MessageXBrokerError);
  });

  it("lets outstanding publishes finish when it closes", async (test) => {
    const client = await connected(test);
    const publishing = send(client, await newQueue(client), "last words");
    await client.close();
    assert.equal((await publishing).routedQueues, 1);
  });

  it("passes over a host that is down, and names each if all are", async (test) => {
    const target = cluster.node(1).address;
    const [first, second] = [await Relay.to(test, target), await Relay.to(test, target)];
    first.goDown();
    second.goDown();
    const client = newClient(test, { hosts: [first.address, second.address] });
    const message = new RegExp(`${first.address}.*${second.address}`);
    await assert.rejects(client.connect(), { name: "PosternConnectionError", message });

    second.comeUp();
    await client.connect();
    assert.equal(client.address, second.address);
  });

  it("keeps vhosts apart", async (test) => {
    const vhost = uniqueName();
    await assert.rejects(connected(test, { vhost }), { code: "ERR_ACCESS_REFUSED" });
    await cluster.administer(["vhosts", "add", vhost]);
    const queueName = await newQueue(await connected(test, { vhost }));
    await assert.rejects(inbox(await connected(test), queueName), { code: "ERR_QUEUE_NOT_FOUND" });
  });

  it("shows the password in no dump of a client, a message or an error", async (test) => {
    const { password } = cluster.login;
    const refused = newClient(test, { password: `wrong-${password}` });
    const refusal = await refused.connect().catch((error: unknown) => error);
    assert.ok(refusal instanceof MessageXBrokerError);
    assert.equal(refusal.code, "ERR_AUTH_FAILED");

    const { client, relay } = await relayed(test, { reconnect: false });
    const queueName = await newQueue(client);
    const { subscription, at } = await inbox(client, queueName);
    await send(client, queueName, "hello");
    const message = await at(0);
    relay.cut();
    const loss = await send(client, queueName, "lost").catch((error: unknown) => error);
    assert.ok(loss instanceof PosternConnectionError);

    for (const thing of [refused, refusal, client, subscription, message, loss]) {
      const dumps = inspect(thing, { depth: null, showHidden: true, getters: true }) + JSON.stringify(thing);
      assert.ok(!dumps.includes(password));
    }
  });
}
