import assert from "node:assert/strict";
import { createServer, type Socket } from "node:net";
import { describe, it, type TestContext } from "node:test";

import { Postern, type PosternOptions } from "../src/index.js";
import { listen, LOOPBACK } from "./support/ports.js";
import { until } from "./support/until.js";

/** A client of a server that is no broker, and all that the server has been sent. */
async function clientOfStranger(
  test: TestContext,
  reply: (socket: Socket) => unknown,
  options: Partial<PosternOptions> = {},
): Promise<{ client: Postern; heard: () => string }> {
  let heard = "";
  const server = createServer((socket) => {
    socket.on("error", () => socket.destroy());
    socket.on("data", (chunk) => {
      heard += chunk.toString();
      reply(socket);
    });
  });
  test.after(() => server.close());
  const port = await listen(server);
  const client = new Postern({ host: LOOPBACK, port, username: "ada", password: "hunter2", ...options });
  return { client, heard: () => heard };
}

describe("a peer that is no broker", () => {
  it("is refused, and never gets the password", async (test) => {
    const { client, heard } = await clientOfStranger(test, (socket) => socket.write("HTTP/1.1 400 Bad Request\r\n"));
    await assert.rejects(client.connect(), { name: "PosternConnectionError", code: "ERR_INVALID_PROTOCOL" });
    assert.match(heard(), /CONNECT/);
    assert.doesNotMatch(heard(), /hunter2/);
  });

  it("times out if it says nothing", async (test) => {
    const { client } = await clientOfStranger(test, () => undefined, { connectTimeout: 50 });
    await assert.rejects(client.connect(), { name: "PosternTimeoutError", code: "ERR_TIMEOUT" });
  });

  it("does not hold up close()", async (test) => {
    const { client, heard } = await clientOfStranger(test, () => undefined);
    const connecting = assert.rejects(client.connect(), { code: "ERR_CLIENT_CLOSED" });
    await until("CONNECT", () => heard() !== "");
    await client.close();
    await connecting;
  });
});
