import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { AddressBook, formatAddress } from "../src/address.js";
import { delayBefore } from "../src/backoff.js";
import { pinStart } from "../src/stream-position.js";
import { Topology } from "../src/topology.js";

describe("back-off", () => {
  const delays = (random: number): number[] =>
    [1, 2, 3, 4, 5000].map((attempt) => delayBefore(attempt, { initialDelay: 100, maxDelay: 500 }, () => random));

  it("doubles up to its limit", () => assert.deepEqual(delays(0), [100, 200, 400, 500, 500]));

  it("loses at most half to jitter", () => assert.deepEqual(delays(1), [50, 100, 200, 250, 250]));
});

describe("the address book", () => {
  it("lists given nodes, then the newest advertised ones, then the one in use", () => {
    const [a, b] = [{ host: "a", port: 1 }, { host: "b", port: 1 }];
    const book = new AddressBook([a, b]);
    book.noteLogin(a, ["c:2", "b:1", "not an address"]);
    assert.deepEqual(book.candidates.map(formatAddress), ["b:1", "c:2", "a:1"]);
    book.noteLogin(b, ["[::1]:3"]);
    assert.deepEqual(book.candidates.map(formatAddress), ["a:1", "[::1]:3", "b:1"]);
  });
});

describe("a stream's start", () => {
  const now = Date.parse("2026-01-31T12:00:00Z");

  it("is pinned to a time if it is relative", () => {
    for (const start of [undefined, "next", "last"]) assert.deepEqual(pinStart(start, now), new Date(now));
    assert.deepEqual(pinStart("15m", now), new Date("2026-01-31T11:45:00Z"));
    assert.deepEqual(pinStart("1M", now), new Date("2026-01-01T12:00:00Z"));
    assert.deepEqual(pinStart("100Y", now), new Date(0));
  });

  it("stays as it is if it is absolute", () => {
    for (const start of [0, 7, "first", "2026-01-01T00:00:00Z", new Date(5)]) assert.equal(pinStart(start, now), start);
  });
});

describe("the remembered topology", () => {
  const commands = (topology: Topology): string[] => topology.declarations.map(({ command }) => command.name);

  it("leaves durable things to the broker", () => {
    const topology = new Topology();
    topology.noteExchange({ name: "e", type: "direct" });
    topology.noteQueue({ name: "q" });
    topology.noteBinding({ exchangeName: "e", queueName: "q" });
    assert.deepEqual(commands(topology), []);
  });

  it("knows a binding under another spelling", () => {
    const topology = new Topology();
    topology.noteQueue({ name: " q ", durable: false });
    topology.noteBinding({ exchangeName: "e ", queueName: "q", arguments: { a: 1, b: 2 } });
    assert.deepEqual(commands(topology), ["QUEUE_DECLARE", "BIND"]);
    topology.forgetBinding({ exchangeName: "e", queueName: " q", routingKey: "", arguments: { b: 2, a: 1 } });
    assert.deepEqual(commands(topology), ["QUEUE_DECLARE"]);
  });

  it("drops an exchange's bindings with it", () => {
    const topology = new Topology();
    topology.noteExchange({ name: "e", type: "direct", durable: false });
    topology.noteBinding({ exchangeName: "e", queueName: "q" });
    assert.deepEqual(commands(topology), ["EXCHANGE_DECLARE", "BIND"]);
    topology.forgetExchange("e");
    assert.deepEqual(commands(topology), []);
  });
});
