import { PosternConnectionError, type PosternError, PosternTimeoutError } from "./errors.js";
import { encodeCommand } from "./frame.js";
import type { Settings } from "./settings.js";
import type { Table } from "./types.js";

export interface Command {
  name: string;
  payload: object;
  /** Whether to send it again if its connection ends before the answer. */
  isRepeatable?: boolean;
  /** Runs before the next frame is read, which code that awaits the answer does not. */
  onAnswer?: (answer: Table, wasResent: boolean) => void;
}

let lastId = 0;

/** One command, from its encoding to its answer or its deadline. */
export class Call {
  readonly id = (++lastId).toString(36);
  readonly frame: Buffer;
  readonly answer: Promise<Table>;
  readonly isRepeatable: boolean;
  readonly #name: string;
  readonly #onAnswer: Command["onAnswer"];
  readonly #deadline: NodeJS.Timeout;
  #resolve!: (answer: Table) => void;
  #reject!: (error: Error) => void;
  #wasSent = false;
  #wasResent = false;
  /** How its holders let go of it. */
  #releaseFromConnection?: () => void;
  #releaseFromOutbox?: () => void;

  constructor(command: Command, { maxFrameSize, requestTimeout }: Settings) {
    this.frame = encodeCommand(command.name, this.id, command.payload, maxFrameSize);
    this.isRepeatable = command.isRepeatable ?? false;
    this.#name = command.name;
    this.#onAnswer = command.onAnswer;
    this.answer = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.#deadline = setTimeout(() => this.#expire(requestTimeout), requestTimeout);
  }

  markQueued(release: () => void): void {
    this.#releaseFromOutbox = release;
  }

  markSent(release: () => void): void {
    this.#wasResent = this.#wasSent;
    this.#wasSent = true;
    this.#releaseFromConnection = release;
  }

  succeed(answer: Table): void {
    this.#release();
    this.#onAnswer?.(answer, this.#wasResent);
    this.#resolve(answer);
  }

  fail(error: Error): void {
    this.#release();
    this.#reject(error);
  }

  /** Fails it because no answer can come any more. */
  abandon(cause: PosternError): void {
    const message = `${this.#name} ${this.#wasSent ? "got no answer" : "was not sent"}: ${cause.message}`;
    this.fail(new PosternConnectionError(cause.code, message, { cause, outcomeUnknown: this.#wasSent }));
  }

  #expire(timeout: number): void {
    const message = `${this.#name} ${this.#wasSent ? "got no answer" : "could not be sent"} in ${timeout} ms`;
    this.fail(new PosternTimeoutError("ERR_TIMEOUT", message, { outcomeUnknown: this.#wasSent }));
  }

  #release(): void {
    clearTimeout(this.#deadline);
    this.#releaseFromConnection?.();
    this.#releaseFromOutbox?.();
  }
}
