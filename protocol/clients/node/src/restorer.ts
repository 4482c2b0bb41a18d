import { setTimeout as sleep } from "node:timers/promises";

import { DEFAULT_BACKOFF, delayBefore } from "./backoff.js";
import type { Connection } from "./connection.js";
import type { Consumers } from "./consumers.js";
import { isRefusal, PosternTimeoutError, toError } from "./errors.js";
import type { Notify } from "./events.js";
import type { Topology } from "./topology.js";

/** Longer than TCP keepalive needs to tell the broker that the last connection is dead. */
const PATIENCE = 90_000;

interface Restorable {
  topology: Topology;
  consumers: Consumers;
  notify: Notify;
}

/**
 * Puts declarations and consumers back on a new connection. A refusal is often not final: the broker may
 * still hold an exclusive queue for the old connection, or be about to remove an auto-delete one.
 */
export class Restorer {
  readonly #connection: Connection;
  readonly #session: Restorable;
  readonly #deadline: number;

  constructor(connection: Connection, session: Restorable, heartbeat: number) {
    this.#connection = connection;
    this.#session = session;
    this.#deadline = performance.now() + PATIENCE + 2 * heartbeat * 1000;
  }

  /** Resolves after one try, so that a stubborn queue does not hold up the rest. */
  async restore(): Promise<void> {
    if (!(await this.#tryAll())) void this.#keepTrying();
  }

  async #keepTrying(): Promise<void> {
    let attempt = 0;
    do {
      await sleep(delayBefore(++attempt, DEFAULT_BACKOFF), undefined, { ref: false });
    } while (this.#connection.isOpen && !(await this.#tryAll()));
  }

  /** Returns whether nothing is left to try. */
  async #tryAll(): Promise<boolean> {
    const { topology, consumers } = this.#session;
    const declarations = topology.declarations.map(({ command, forget }) =>
      this.#connection.request(command).then(
        () => true,
        (error: unknown) => this.#judge(toError(error), isRefusal(error, "ERR_ACCESS_REFUSED"), forget),
      ),
    );
    const subscriptions = consumers.adrift.map((consumer) =>
      consumer.resume(this.#connection).then(
        () => true,
        (error: unknown) => {
          const isDeleted = isRefusal(error, "ERR_QUEUE_NOT_FOUND") && !topology.hasQueue(consumer.queueName);
          const isFinal = isDeleted || isRefusal(error, "ERR_ACCESS_REFUSED", "ERR_INVALID_OFFSET");
          return this.#judge(toError(error), isFinal, () => consumers.end(consumer, toError(error).message));
        },
      ),
    );
    return (await Promise.all([...declarations, ...subscriptions])).every(Boolean);
  }

  /** Returns whether the failure is the end of the matter on this connection. */
  #judge(error: Error, isFinal: boolean, giveUp: () => void): boolean {
    // Whether the node has acted on it is unknown, and only a new connection settles that.
    if (error instanceof PosternTimeoutError) this.#connection.destroy(error);
    if (!this.#connection.isOpen) return true;
    this.#session.notify("warning", error);
    if (!isFinal && performance.now() < this.#deadline) return false;
    giveUp();
    return true;
  }
}
