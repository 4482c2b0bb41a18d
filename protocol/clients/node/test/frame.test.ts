import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { encodeCommand, FrameDecoder } from "../src/frame.js";

function framed(json: string): Buffer {
  const prefix = Buffer.alloc(4);
  prefix.writeUInt32BE(Buffer.byteLength(json));
  return Buffer.concat([prefix, Buffer.from(json)]);
}

const FRAMES = [
  { version: 1, type: "RESPONSE", requestId: "1", success: true, payload: { text: "żółć 🐢" } },
  { version: 1, type: "RESPONSE", requestId: "2", success: false, error: { code: "ERR_X", message: "no" } },
  { version: 1, type: "EVENT", event: "ANYTHING", payload: {} },
];

describe("frames", () => {
  it("encodes a command behind its length in bytes", () => {
    const json = '{"version":1,"type":"COMMAND","command":"ACK","requestId":"7","payload":{"tag":"é"}}';
    const size = Buffer.byteLength(json);
    assert.deepEqual(encodeCommand("ACK", "7", { tag: "é" }, size), framed(json));
    assert.throws(() => encodeCommand("ACK", "7", { tag: "é" }, size - 1), { code: "ERR_MESSAGE_TOO_LARGE" });
  });

  it("decodes the same frames from chunks of any size", () => {
    const bytes = Buffer.concat(FRAMES.map((frame) => framed(JSON.stringify(frame))));
    for (let size = 1; size <= bytes.length; size++) {
      const decoder = new FrameDecoder(1024);
      const decoded = [];
      for (let start = 0; start < bytes.length; start += size) {
        decoded.push(...decoder.push(bytes.subarray(start, start + size)));
      }
      assert.deepEqual(decoded, FRAMES, `in chunks of ${size}`);
    }
  });

  it("refuses an oversized frame by its prefix alone", () => {
    assert.deepEqual([...new FrameDecoder(256).push(Buffer.from([0, 0, 1, 0]))], []);
    assert.throws(() => [...new FrameDecoder(256).push(Buffer.from([0, 0, 1, 1]))], { code: "ERR_INVALID_PROTOCOL" });
  });

  it("refuses what is neither a response nor an event", () => {
    const wrong = [{ version: 2 }, { type: "COMMAND" }, { requestId: 1 }, { payload: null }, { success: false }];
    for (const json of ["", "{", "null", ...wrong.map((change) => JSON.stringify({ ...FRAMES[0], ...change }))]) {
      assert.throws(() => [...new FrameDecoder(1024).push(framed(json))], { code: "ERR_INVALID_PROTOCOL" }, json);
    }
  });
});
