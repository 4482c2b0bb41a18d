import { EventEmitter } from "node:events";

import { type ExchangeCommands, exchangeCommands, type QueueCommands, queueCommands } from "./catalog.js";
import { Dialer } from "./dialer.js";
import { PosternConnectionError } from "./errors.js";
import { notifierFor, type PosternEvents } from "./events.js";
import { publishCommand } from "./message.js";
import { type ScheduleCommands, scheduleCommands } from "./schedules.js";
import { Session } from "./session.js";
import { type PosternOptions, readSettings, type Settings } from "./settings.js";
import type {
  CancelDelayedResult,
  ConsumeOptions,
  ConsumerSubscription,
  PublishOptions,
  PublishResult,
} from "./types.js";

/** A client of a Postern cluster. It holds one connection, and moves it to another node when that one fails. */
export class Postern extends EventEmitter<PosternEvents> {
  readonly queue: QueueCommands = queueCommands(() => this.#openSession());
  readonly exchange: ExchangeCommands = exchangeCommands(() => this.#openSession());
  readonly schedule: ScheduleCommands = scheduleCommands(() => this.#openSession());
  readonly #settings: Settings;
  readonly #dialer: Dialer;
  readonly #notify = notifierFor(this);
  #session?: Session;
  #closing?: Promise<void>;

  constructor(options: PosternOptions) {
    super();
    this.#settings = readSettings(options);
    this.#dialer = new Dialer(this.#settings);
  }

  /** The node in use, as `host:port`. */
  get address(): string | undefined {
    return this.#session?.connection?.address;
  }

  get isConnected(): boolean {
    return this.address !== undefined;
  }

  /** The same as `isConnected`, since a connection counts only once it has logged in. */
  get isAuthenticated(): boolean {
    return this.isConnected;
  }

  /** How much of `maxBufferedBytes` is taken. */
  get bufferedBytes(): number {
    return this.#session?.outbox.bytes ?? 0;
  }

  /** Tries each host once, and resolves when logged in. During a reconnection, it waits for that. */
  async connect(): Promise<void> {
    if (this.#closing) await this.#closing;
    if (!this.#session || this.#session.isOver) {
      this.#session = new Session(this.#settings, this.#dialer, this.#notify);
    }
    await this.#session.ready;
  }

  /** Waits up to 5 s for outstanding answers, and ends every subscription. `connect()` may follow. */
  async close(): Promise<void> {
    if (this.#session && !this.#session.isOver) {
      this.#closing = this.#session.close().then(() => {
        this.#closing = undefined;
        this.#notify("close");
      });
    }
    await this.#closing;
  }

  /** Resolves once the message is committed in every queue that it was routed to. */
  async publish(options: PublishOptions): Promise<PublishResult> {
    const command = publishCommand(options, this.#settings.resendUnconfirmed);
    const answer: unknown = await this.#openSession().outbox.submit(command);
    return answer as PublishResult;
  }

  /** Takes the `messageId` of a delayed publish. It is too late within 500 ms of the due time. */
  async cancelDelayed(messageId: string): Promise<CancelDelayedResult> {
    // Never repeated, since a second try would answer false for a message that the first has cancelled.
    const answer: unknown = await this.#openSession().outbox.submit({ name: "CANCEL_DELAYED", payload: { messageId } });
    return answer as CancelDelayedResult;
  }

  /** A second call for the same queue only replaces the handler. */
  async consume(options: ConsumeOptions): Promise<ConsumerSubscription> {
    if (typeof options.queueName !== "string" || typeof options.onMessage !== "function") {
      throw new TypeError("consume needs a queueName and an onMessage function");
    }
    const cancelling = this.#openSession().consumers.cancellingOn(options.queueName);
    if (cancelling) await Promise.allSettled([cancelling]);
    return this.#openSession().consumers.subscribe(options);
  }

  #openSession(): Session {
    if (this.#session && !this.#session.isOver) return this.#session;
    throw new PosternConnectionError("ERR_NOT_CONNECTED", "the client is not connected; call connect() first");
  }
}
