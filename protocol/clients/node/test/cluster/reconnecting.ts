import assert from "node:assert/strict";
import { it } from "node:test";

import { PosternBrokerError } from "../../src/index.js";
import { connected, disconnect, inbox, newQueue, record, relayed, send, uniqueName } from "../support/clients.js";
import { cluster } from "../support/cluster.js";
import { until } from "../support/until.js";

export function reconnecting(): void {
  it("sends unanswered publishes again, ahead of those made meanwhile", async (test) => {
    const [observer, { client, relay }] = [await connected(test), await relayed(test)];
    const queueName = await newQueue(observer);
    const { bodies } = await inbox(observer, queueName);
    relay.dropAnswers();
    const unanswered = [send(client, queueName, "plain"), send(client, queueName, "keyed", { idempotencyKey: "k" })];
    await bodies(2);
    await disconnect(client, () => relay.goDown());
    const waiting = send(client, queueName, "meanwhile");
    relay.comeUp();
    const results = await Promise.all([...unanswered, waiting]);
    assert.deepEqual(results.map(({ duplicate }) => duplicate), [undefined, true, undefined]);
    assert.deepEqual(await bodies(4), ["plain", "keyed", "plain", "meanwhile"]);
  });

  it("says that the outcome is unknown of what it may not repeat", async (test) => {
    const { client, relay } = await relayed(test, { resendUnconfirmed: false });
    const [queueName, doomed] = [await newQueue(client), await newQueue(client)];
    const unknown = { name: "PosternConnectionError", code: "ERR_CONNECTION_LOST", outcomeUnknown: true };
    relay.dropAnswers();
    const keyed = send(client, queueName, "keyed", { idempotencyKey: "k" });
    const plain = assert.rejects(send(client, queueName, "plain"), unknown);
    const deletion = assert.rejects(client.queue.delete(doomed), unknown);
    relay.cut();
    await Promise.all([plain, deletion]);
    assert.equal((await keyed).routedQueues, 1);
  });

  it("refuses to settle a delivery of the last connection, which comes again", async (test) => {
    const { client, relay } = await relayed(test);
    const queueName = await newQueue(client);
    await send(client, queueName, "twice");
    const { at } = await inbox(client, queueName);
    const stale = await at(0);
    relay.stallCommands();
    const underWay = assert.rejects(stale.ack(), { code: "ERR_CONNECTION_LOST", outcomeUnknown: true });
    relay.cut();
    await underWay;

    const fresh = await at(1);
    assert.deepEqual([fresh.messageId, fresh.redelivered], [stale.messageId, true]);
    // The runner would fail this test on an unhandled rejection.
    void stale.nack();
    await assert.rejects(stale.ack(), { name: "PosternConnectionError", code: "ERR_STALE_DELIVERY" });
    await fresh.ack();
  });

  it("backs off, gives up after maxAttempts, and can be connected again", async (test) => {
    const { client, relay } = await relayed(test, { reconnect: { initialDelay: 10, maxAttempts: 4 } });
    const [attempts, errors] = [record(client, "reconnecting"), record(client, "error")];
    const closes = record(client, "close");
    await disconnect(client, () => relay.goDown());
    await assert.rejects(send(client, "nowhere", 1), { code: "ERR_CONNECTION_LOST", outcomeUnknown: false });
    assert.deepEqual(attempts.map(([{ attempt }]) => attempt), [1, 2, 3, 4]);
    assert.ok(attempts.every(([{ attempt, delay }]) => delay >= 2.5 * 2 ** attempt && delay <= 5 * 2 ** attempt));
    assert.deepEqual([errors.length, closes.length], [1, 1]);

    relay.comeUp();
    await client.connect();
    assert.ok(client.isConnected);
  });

  it("gives up when its login is refused, with a warning if nothing listens for errors", async (test) => {
    const login = { username: uniqueName(), password: "a passing phrase" };
    await cluster.administer(["users", "add", login.username], `${login.password}\n`);
    await cluster.administer(["users", "grant", login.username, "--configure=.*", "--write=.*", "--read=.*"]);
    const { client, relay } = await relayed(test, login);
    const warnings = record(client, "warning");
    await cluster.administer(["users", "delete", login.username]);
    relay.cut();
    const [warning] = await until("the warning", () => warnings[0]);
    assert.ok(warning instanceof PosternBrokerError);
    assert.equal(warning.code, "ERR_AUTH_FAILED");
    await assert.rejects(newQueue(client), { code: "ERR_NOT_CONNECTED" });
  });

  it("stays disconnected with reconnect: false", async (test) => {
    const { client, relay } = await relayed(test, { reconnect: false });
    await disconnect(client, () => relay.cut());
    await assert.rejects(newQueue(client), { code: "ERR_NOT_CONNECTED" });
  });

  it("stops reconnecting at close()", async (test) => {
    const { client, relay } = await relayed(test, { reconnect: { initialDelay: 600_000, maxDelay: 600_000 } });
    await disconnect(client, () => relay.cut());
    const closed = { code: "ERR_CLIENT_CLOSED", outcomeUnknown: false };
    const waiting = [newQueue(client), client.connect()].map((call) => assert.rejects(call, closed));
    await Promise.all([client.close(), ...waiting]);
  });
}
