import { randomInt } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";

export const LOOPBACK = "127.0.0.1";

/** Returns the port. */
export async function listen(server: Server, port = 0): Promise<number> {
  await once(server.listen(port, LOOPBACK), "listening");
  return (server.address() as AddressInfo).port;
}

// Below the ephemeral range, so that no outgoing socket takes a port, and above those of the repository's other tests.
const LOWEST_PORT = 25_600;
const BLOCK_SIZE = 32;
const BLOCK_COUNT = 200;

/** The first of some free ports in a row. Their block's last port stays in use, so that no other test picks them. */
export async function freePorts(count: number): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const first = LOWEST_PORT + BLOCK_SIZE * randomInt(BLOCK_COUNT);
    const [reservation] = await Promise.allSettled([listen(createServer().unref(), first + BLOCK_SIZE - 1)]);
    if (reservation.status !== "fulfilled") continue;
    const servers = Array.from({ length: count }, () => createServer());
    const outcomes = await Promise.allSettled(servers.map((server, index) => listen(server, first + index)));
    await Promise.all(servers.map((server) => once(server.close(), "close")));
    if (outcomes.every(({ status }) => status === "fulfilled")) return first;
  }
  throw new Error(`found no ${count} free ports in a row`);
}
