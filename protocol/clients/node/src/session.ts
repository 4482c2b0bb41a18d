import { setTimeout as sleep } from "node:timers/promises";

import { delayBefore } from "./backoff.js";
import type { Connection, ConnectionListener } from "./connection.js";
import { Consumers } from "./consumers.js";
import { type Dialer, isRefusedLogin } from "./dialer.js";
import { closedError, PosternConnectionError, PosternError, toError } from "./errors.js";
import type { Notify } from "./events.js";
import type { Delivery } from "./message.js";
import { Outbox } from "./outbox.js";
import { Restorer } from "./restorer.js";
import type { ReconnectOptions, Settings } from "./settings.js";
import { Topology } from "./topology.js";
import type { ProtocolEvent } from "./types.js";

const CLOSE_PATIENCE = 5_000;

/** Everything from `connect()` to `close()`, over as many connections as that takes. */
export class Session {
  readonly topology = new Topology();
  readonly outbox: Outbox;
  readonly consumers: Consumers;
  readonly notify: Notify;
  readonly #settings: Settings;
  readonly #dialer: Dialer;
  readonly #stop = new AbortController();
  readonly #listener: ConnectionListener = {
    onEvent: (event, connection) => this.#route(event, connection),
    onDrain: () => this.outbox.flush(),
  };
  #ready: Promise<Connection>;
  /** The newest connection, and the newest that has been restored. */
  #dialed?: Connection;
  #serving?: Connection;
  #isOver = false;

  constructor(settings: Settings, dialer: Dialer, notify: Notify) {
    this.#settings = settings;
    this.#dialer = dialer;
    this.notify = notify;
    this.outbox = new Outbox(settings);
    this.consumers = new Consumers({ outbox: this.outbox, notify, connection: () => this.#dialed }, this.topology);
    this.#ready = this.#dial();
    void this.#supervise();
  }

  /** The first login, or the reconnection that is under way. */
  get ready(): Promise<unknown> {
    return this.#ready;
  }

  get isOver(): boolean {
    return this.#isOver;
  }

  get connection(): Connection | undefined {
    return !this.#isOver && this.#serving?.isOpen ? this.#serving : undefined;
  }

  /** Gives the commands that are under way a moment to be answered. */
  async close(): Promise<void> {
    const { connection } = this;
    this.#isOver = true;
    if (connection) {
      const timer = setTimeout(() => this.#stop.abort(), CLOSE_PATIENCE);
      await Promise.race([this.outbox.settled(), connection.closed]);
      await connection.end();
      clearTimeout(timer);
    }
    this.#end(closedError());
  }

  async #supervise(): Promise<void> {
    const { reconnect } = this.#settings;
    try {
      do {
        const reason = await this.#serve(await this.#ready);
        if (this.#isOver) return;
        if (reconnect) this.#ready = this.#reconnect(reason, reconnect);
        else this.#end(reason);
        this.notify("disconnect", reason);
      } while (reconnect);
    } catch (error) {
      this.#giveUp(toError(error));
    }
  }

  /** Returns why the connection ended. */
  async #serve(connection: Connection): Promise<PosternError> {
    this.#serving = connection;
    this.outbox.resume(connection);
    if (this.connection) this.notify("connect");
    return connection.closed;
  }

  async #dial(): Promise<Connection> {
    const connection = await this.#dialer.dial(this.#listener, this.#stop.signal);
    this.#dialed = connection;
    void connection.closed.then((reason) => this.outbox.abandonTagged(reason));
    return connection;
  }

  async #reconnect(cause: Error, policy: Required<ReconnectOptions>): Promise<Connection> {
    for (let attempt = 1; attempt <= policy.maxAttempts && !isRefusedLogin(cause); attempt++) {
      const delay = delayBefore(attempt, policy);
      const next = { attempt, delay, cause };
      // Deferred, so that the first follows `disconnect`.
      queueMicrotask(() => {
        if (!this.#isOver) this.notify("reconnecting", next);
      });
      await sleep(delay, undefined, { signal: this.#stop.signal }).catch(() => Promise.reject(closedError()));
      try {
        const connection = await this.#dial();
        await new Restorer(connection, this, this.#settings.heartbeat).restore();
        if (connection.isOpen) return connection;
        cause = await connection.closed;
      } catch (error) {
        cause = toError(error);
      }
    }
    throw cause;
  }

  #route(event: ProtocolEvent, connection: Connection): void {
    // The broker takes back whatever is delivered while the client closes.
    if (this.#isOver) return;
    if (event.event === "MESSAGE_DELIVERED") {
      this.consumers.deliver(event.payload as Delivery, connection);
      return;
    }
    if (event.event === "CONSUMER_CANCELLED") {
      this.consumers.noteCancelledByBroker(String(event.payload.consumerTag), String(event.payload.reason));
    }
    this.notify("event", event);
  }

  #giveUp(error: Error): void {
    // A first login that fails is reported by `connect()`.
    const isNews = !this.#isOver && this.#serving !== undefined;
    this.#end(error instanceof PosternError ? error : new PosternConnectionError("ERR_CONNECTION_LOST", error.message));
    if (isNews) {
      this.notify("error", error);
      this.notify("close");
    }
  }

  #end(reason: PosternError): void {
    this.#isOver = true;
    this.#stop.abort();
    this.outbox.abandonAll(reason);
  }
}
