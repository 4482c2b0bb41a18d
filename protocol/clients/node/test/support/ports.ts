import { randomInt } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";

export const LOOPBACK = "127.0.0.1";

/** Returns the port. */
export async function listen(server: Server, port = 0): Promise<number> {
  await once(server.listen(port, LOOPBACK), "listening");
  return (server.address() as AddressInfo).port;
}

/** The first of some free ports in a row. They lie below the ephemeral range, so no outgoing socket takes one. */
export async function freePorts(count: number): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const first = randomInt(16_000, 25_000);
    const servers = Array.from({ length: count }, () => createServer());
    const outcomes = await Promise.allSettled(servers.map((server, index) => listen(server, first + index)));
    await Promise.all(servers.map((server) => once(server.close(), "close")));
    if (outcomes.every(({ status }) => status === "fulfilled")) return first;
  }
  throw new Error(`found no ${count} free ports in a row`);
}
