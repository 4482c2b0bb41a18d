import { type Address, AddressBook } from "./address.js";
import { Connection, type ConnectionListener } from "./connection.js";
import { closedError, PosternBrokerError, PosternConnectionError, PosternTimeoutError } from "./errors.js";
import type { Settings } from "./settings.js";

/** Finds a node that will take a login. */
export class Dialer {
  readonly #settings: Settings;
  readonly #addresses: AddressBook;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#addresses = new AddressBook(settings.addresses);
  }

  /** Tries each node once. A refused login ends the round, since every node would say the same. */
  async dial(listener: ConnectionListener, signal: AbortSignal): Promise<Connection> {
    const failures: Error[] = [];
    for (const address of this.#addresses.candidates) {
      if (signal.aborted) throw closedError();
      const connection = new Connection(address, this.#settings, listener, signal);
      try {
        await this.#logIn(connection, address);
        return connection;
      } catch (error) {
        connection.destroy(closedError());
        if (isRefusedLogin(error)) throw error;
        failures.push(error instanceof PosternBrokerError ? error : await connection.closed);
      }
    }
    throw summarize(failures);
  }

  async #logIn(connection: Connection, address: Address): Promise<void> {
    const { clientName, vhost, heartbeat, maxFrameSize, username, connectTimeout, discoverNodes } = this.#settings;
    const timer = setTimeout(() => {
      const message = `no login at ${connection.address} in ${connectTimeout} ms`;
      connection.destroy(new PosternTimeoutError("ERR_TIMEOUT", message));
    }, connectTimeout);
    try {
      // The password waits for this answer, so that a stranger on a mistyped port never gets it.
      await connection.request({ name: "CONNECT", payload: { clientName, vhost, heartbeat, maxFrameSize } });
      const password = this.#settings.revealPassword();
      const { nodes } = await connection.request({ name: "AUTH", payload: { username, password } });
      this.#addresses.noteLogin(address, discoverNodes && Array.isArray(nodes) ? nodes.map(String) : []);
      connection.startHeartbeat();
    } catch (error) {
      if (error instanceof PosternTimeoutError) connection.destroy(error);
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}

export function isRefusedLogin(error: unknown): boolean {
  return error instanceof PosternBrokerError && error.code !== "ERR_CONNECTION_CLOSED";
}

function summarize(failures: Error[]): Error {
  const [first, second] = failures;
  if (first && !second) return first;
  const message = `no node could be reached: ${failures.map((failure) => failure.message).join("; ")}`;
  return new PosternConnectionError("ERR_CONNECTION_LOST", message, { cause: new AggregateError(failures) });
}
