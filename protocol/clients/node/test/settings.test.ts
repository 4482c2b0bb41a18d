import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { inspect } from "node:util";

import { formatAddress } from "../src/address.js";
import { type PosternOptions, readSettings } from "../src/settings.js";

const VALID = { host: "mq", username: "ada", password: "hunter2" };

describe("settings", () => {
  it("reads every form of host", () => {
    const hosts = ["a:1", " 10.0.0.1 ", "::1", "[::1]:2"];
    const { addresses } = readSettings({ ...VALID, hosts, port: 9 });
    assert.deepEqual(addresses.map(formatAddress), ["mq:9", "a:1", "10.0.0.1:9", "[::1]:9", "[::1]:2"]);
  });

  it("takes a port from an environment variable's text", () => {
    const options = { ...VALID, port: "7" as unknown as number };
    assert.deepEqual(readSettings(options).addresses, [{ host: "mq", port: 7 }]);
  });

  it("names the option that is wrong, and never repeats its value", () => {
    const mistakes: [Partial<PosternOptions>, RegExp][] = [
      [{ host: undefined }, /host or hosts/],
      [{ host: "ada:hunter2@mq" }, /a host/],
      [{ hosts: ["mq:65536"] }, /a host/],
      [{ port: 0 }, /port/],
      [{ username: "" }, /username/],
      [{ password: undefined }, /password/],
      [{ heartbeat: 0.5 }, /heartbeat/],
      [{ requestTimeout: Infinity }, /requestTimeout/],
      [{ maxFrameSize: 100 }, /maxFrameSize/],
      [{ reconnect: { maxDelay: NaN } }, /maxDelay/],
    ];
    for (const [mistake, name] of mistakes) {
      const isHelpful = (error: Error): boolean => name.test(error.message) && !inspect(error).includes("hunter2");
      assert.throws(() => readSettings({ ...VALID, ...mistake }), isHelpful);
    }
  });
});
