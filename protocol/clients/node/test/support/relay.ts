import { connect, createServer, type Socket } from "node:net";
import type { TestContext } from "node:test";

import { listen, LOOPBACK } from "./ports.js";

interface Link {
  client: Socket;
  node: Socket;
}

/** The network between a client and a real node, with faults. */
export class Relay {
  address = "";
  readonly #links = new Set<Link>();
  #isDown = false;

  static async to(test: TestContext, target: string): Promise<Relay> {
    const relay = new Relay();
    const server = createServer({ noDelay: true }, (client) => relay.#join(client, Number(target.split(":")[1])));
    relay.address = `${LOOPBACK}:${await listen(server)}`;
    test.after(() => {
      server.close();
      relay.cut();
    });
    return relay;
  }

  /** Ends the present connections at both ends. */
  cut(): void {
    for (const { client, node } of this.#links) {
      client.destroy();
      node.destroy();
    }
    this.#links.clear();
  }

  /** Ends them for the client only, so that the node holds on until the returned function is called. */
  cutClientSide(): () => void {
    const links = [...this.#links];
    for (const { client, node } of links) {
      client.unpipe(node).destroy();
    }
    return () => links.forEach(({ node }) => node.destroy());
  }

  /** Cuts, and turns new connections away until `comeUp`. */
  goDown(): void {
    this.#isDown = true;
    this.cut();
  }

  comeUp(): void {
    this.#isDown = false;
  }

  /** The node still gets the present connections' commands. */
  dropAnswers(): void {
    for (const { client, node } of this.#links) node.unpipe(client).resume();
  }

  /** Stops reading from the client, so that its socket fills, until the returned function is called. */
  stallCommands(): () => void {
    const links = [...this.#links];
    for (const { client, node } of links) client.unpipe(node);
    return () => links.forEach(({ client, node }) => client.pipe(node));
  }

  #join(client: Socket, port: number): void {
    if (this.#isDown) {
      client.destroy();
      return;
    }
    const node = connect({ host: LOOPBACK, port, noDelay: true });
    this.#links.add({ client, node });
    client.on("error", () => node.destroy()).pipe(node);
    node.on("error", () => client.destroy()).pipe(client);
  }
}
