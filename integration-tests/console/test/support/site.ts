import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

/** Another site on loopback. It serves an empty page, and takes the calls of webhooks. */
class Site {
  /** What a webhook is answered. */
  status = 204;
  readonly #server = createServer((request, response) => {
    request.resume();
    response.writeHead(request.method === "POST" ? this.status : 200, { "content-type": "text/html" }).end();
  });

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  get origin(): string {
    return `http://127.0.0.1:${this.port}`;
  }

  async start(): Promise<void> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
  }

  stop(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }
}

export const site = new Site();
