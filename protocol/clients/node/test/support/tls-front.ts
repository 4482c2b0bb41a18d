import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { createServer, type TLSSocket } from "node:tls";
import { promisify } from "node:util";

import { listen, LOOPBACK } from "./ports.js";

export interface Identity {
  key: Buffer;
  cert: Buffer;
}

/** A self-signed certificate for names such as `DNS:localhost,IP:127.0.0.1`. It fails without `openssl`. */
export async function newIdentity(names: string): Promise<Identity> {
  const cwd = await mkdtemp(join(tmpdir(), "postern-tls-"));
  try {
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=postern-test";
    const output = ["-addext", `subjectAltName=${names}`, "-keyout", "key.pem", "-out", "cert.pem"];
    await promisify(execFile)("openssl", [...request.split(" "), ...output], { cwd });
    return { key: await readFile(join(cwd, "key.pem")), cert: await readFile(join(cwd, "cert.pem")) };
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}

/** Ends TLS in front of a real node. */
export class TlsFront {
  port = 0;
  /** The SNI of each handshake, or `false` where there was none. */
  readonly serverNames: unknown[] = [];
  readonly #sockets = new Set<Socket>();
  #rewrite = (answers: string): string => answers;

  static async to(test: TestContext, target: string, identity: Identity): Promise<TlsFront> {
    const front = new TlsFront();
    const server = createServer(identity, (client) => front.#join(client, Number(target.split(":")[1])));
    front.port = await listen(server);
    test.after(() => {
      server.close();
      front.cut();
    });
    return front;
  }

  get address(): string {
    return `${LOOPBACK}:${this.port}`;
  }

  /** Makes the cluster seem to advertise another address for a node. */
  advertise(address: string, substitute: string): void {
    assert.equal(substitute.length, address.length, "a frame must keep its length");
    this.#rewrite = (answers) => answers.replaceAll(address, substitute);
  }

  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
    this.#sockets.clear();
  }

  #join(client: TLSSocket, port: number): void {
    this.serverNames.push((client as { servername?: unknown }).servername);
    const node = connect({ host: LOOPBACK, port, noDelay: true });
    this.#sockets.add(client).add(node);
    client.on("error", () => node.destroy()).pipe(node);
    node
      .on("data", (chunk) => client.write(this.#rewrite(chunk.toString("latin1")), "latin1"))
      .on("end", () => client.end())
      .on("error", () => client.destroy());
  }
}
