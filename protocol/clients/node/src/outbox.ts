import { Call, type Command } from "./call.js";
import type { Connection } from "./connection.js";
import { PosternBufferFullError, type PosternError } from "./errors.js";
import type { Settings } from "./settings.js";
import type { Table } from "./types.js";

/** Roughly what a call's promise, timer and closures take beside its frame. */
const CALL_OVERHEAD = 1024;

/**
 * The application's commands, in order, from the call to the answer. They wait here while the socket is full
 * or gone. Acks share the line with publishes, because the broker commits an ack only after those before it.
 */
export class Outbox {
  readonly #settings: Settings;
  readonly #unanswered = new Set<Call>();
  /** Those that hold a tag, which means nothing to the next connection. */
  readonly #tagged = new WeakSet<Call>();
  #unsent = new Set<Call>();
  #bytes = 0;
  #connection?: Connection;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  get bytes(): number {
    return this.#bytes;
  }

  async submit(command: Command): Promise<Table> {
    const call = new Call(command, this.#settings);
    const limit = this.#settings.maxBufferedBytes;
    if (this.#bytes > 0 && this.#bytes + weigh(call) > limit) {
      const message = `${command.name} was not sent: maxBufferedBytes (${limit}) is taken by unanswered commands`;
      call.fail(new PosternBufferFullError("ERR_BUFFER_FULL", message));
    } else {
      this.#enqueue(call);
    }
    return call.answer;
  }

  /** For ACK, NACK and CANCEL. Prefetch bounds them, and refusing them would keep a full outbox from recovering. */
  async submitTagged(command: Command): Promise<Table> {
    const call = new Call(command, this.#settings);
    this.#tagged.add(call);
    this.#enqueue(call);
    return call.answer;
  }

  /** Sends what the last connection left unanswered, and then the rest. */
  resume(connection: Connection): void {
    this.#connection = connection;
    this.#unsent = new Set(this.#unanswered);
    this.flush();
  }

  flush(): void {
    for (const call of this.#unsent) {
      if (!this.#connection?.hasRoom) return;
      this.#unsent.delete(call);
      this.#connection.send(call);
    }
  }

  abandonTagged(reason: PosternError): void {
    for (const call of this.#unanswered) {
      if (this.#tagged.has(call)) call.abandon(reason);
    }
  }

  abandonAll(reason: PosternError): void {
    for (const call of this.#unanswered) call.abandon(reason);
  }

  /** Resolves when the present commands have their outcomes. */
  async settled(): Promise<void> {
    await Promise.allSettled([...this.#unanswered].map((call) => call.answer));
  }

  #enqueue(call: Call): void {
    this.#unanswered.add(call);
    this.#unsent.add(call);
    this.#bytes += weigh(call);
    call.markQueued(() => {
      this.#unsent.delete(call);
      if (this.#unanswered.delete(call)) this.#bytes -= weigh(call);
    });
    if (this.#connection?.hasRoom) this.flush();
  }
}

function weigh(call: Call): number {
  return call.frame.length + CALL_OVERHEAD;
}
