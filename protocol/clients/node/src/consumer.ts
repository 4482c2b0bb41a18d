import type { Command } from "./call.js";
import type { Connection } from "./connection.js";
import { isRefusal, PosternConnectionError, toError } from "./errors.js";
import type { Notify } from "./events.js";
import { canonicalName } from "./names.js";
import type { Outbox } from "./outbox.js";
import { pinStart } from "./stream-position.js";
import type { ConsumeOptions, ConsumerSubscription, DeliveredMessage, StreamOffset, Table } from "./types.js";

export interface ConsumerContext {
  outbox: Outbox;
  notify: Notify;
  /** The one that answers are coming from. */
  connection: () => Connection | undefined;
}

/** One subscription, through every connection that carries it. */
export class Consumer {
  readonly queueName: string;
  readonly subscription: ConsumerSubscription;
  readonly hasReceipts: boolean;
  /** The answer to its first CONSUME. */
  readonly started: Promise<unknown>;
  handling: Pick<ConsumeOptions, "onMessage" | "onError">;
  readonly #context: ConsumerContext;
  readonly #prefetch: number | undefined;
  readonly #onCancelled: () => void;
  /** Undefined once its queue is known not to be a stream. */
  #resumeAt: StreamOffset | undefined;
  #isStream: boolean;
  #tag = "";
  #connection?: Connection;
  #resuming?: Promise<void>;
  #cancelling?: Promise<void>;

  constructor(options: ConsumeOptions, context: ConsumerContext, onCancelled: () => void) {
    this.queueName = canonicalName(options.queueName);
    this.handling = { ...options };
    this.#context = context;
    this.#prefetch = options.prefetch;
    this.#onCancelled = onCancelled;
    this.hasReceipts = options.receipts ?? false;
    // Streams have no receipts.
    this.#resumeAt = this.hasReceipts ? undefined : pinStart(options.offset, Date.now());
    this.#isStream = options.offset !== undefined;
    const tag = (): string => this.#tag;
    this.subscription = {
      get consumerTag(): string {
        return tag();
      },
      queueName: options.queueName,
      cancel: () => (this.#cancelling ??= this.#cancel()),
    };
    this.started = context.outbox.submit(this.#consumeFrom(options.offset));
  }

  get cancelling(): Promise<void> | undefined {
    return this.#cancelling;
  }

  /** It had a connection, has lost it, and is still wanted. */
  get isAdrift(): boolean {
    return this.#connection?.isOpen === false && !this.#cancelling;
  }

  /** Whether the broker's word about a tag is meant for this consumer. */
  owns(tag: string): boolean {
    return this.#connection?.isOpen !== true || this.#tag === tag;
  }

  resume(connection: Connection): Promise<void> {
    return (this.#resuming = this.#resume(connection));
  }

  /** The broker has dropped it, so there is nothing left to cancel. */
  markEnded(): void {
    this.#cancelling = Promise.resolve();
  }

  async handle(message: DeliveredMessage): Promise<void> {
    if (!message.broadcast) {
      this.#isStream = message.offset !== undefined;
      this.#resumeAt = message.offset === undefined ? undefined : message.offset + 1;
    }
    const { onMessage, onError } = this.handling;
    try {
      await onMessage(message);
    } catch (error) {
      this.#context.notify("consumerError", toError(error), message);
      // If the handler or a listener has settled it already, the broker refuses this, and nothing changes.
      if (onError === "requeue") void message.nack();
      if (onError === "deadLetter") void message.deadLetter();
    }
  }

  async #resume(connection: Connection): Promise<void> {
    try {
      await connection.request(this.#consumeFrom(this.#resumeAt));
    } catch (error) {
      // Until something is delivered, only this refusal tells a plain queue from a stream.
      if (this.#isStream || !isRefusal(error, "ERR_INVALID_OFFSET")) throw error;
      this.#resumeAt = undefined;
      await connection.request(this.#consumeFrom(undefined));
    }
  }

  #consumeFrom(offset: StreamOffset | undefined): Command {
    const onAnswer = ({ consumerTag }: Table): void => {
      this.#tag = String(consumerTag);
      this.#connection = this.#context.connection();
    };
    const payload = { queueName: this.queueName, prefetch: this.#prefetch, offset, receipts: this.hasReceipts };
    return { name: "CONSUME", payload, onAnswer, isRepeatable: true };
  }

  async #cancel(): Promise<void> {
    await Promise.allSettled([this.#resuming]);
    try {
      if (this.#connection?.isOpen) {
        await this.#context.outbox.submitTagged({ name: "CANCEL", payload: { consumerTag: this.#tag } });
      }
    } catch (error) {
      const isGoneAnyway = error instanceof PosternConnectionError || isRefusal(error, "ERR_CONSUMER_NOT_FOUND");
      if (!isGoneAnyway) throw error;
    } finally {
      this.#onCancelled();
    }
  }
}
