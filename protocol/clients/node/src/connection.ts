import type { Socket } from "node:net";

import { type Address, formatAddress } from "./address.js";
import { Call, type Command } from "./call.js";
import { closedError, PosternBrokerError, PosternConnectionError, PosternError, toError } from "./errors.js";
import { encodeCommand, type Frame, FrameDecoder } from "./frame.js";
import { Heartbeat } from "./heartbeat.js";
import type { Settings } from "./settings.js";
import type { ProtocolEvent, Table } from "./types.js";

export interface ConnectionListener {
  onEvent: (event: ProtocolEvent, connection: Connection) => void;
  onDrain: () => void;
}

/** One socket to one node. It matches answers to calls, and is never reopened. */
export class Connection {
  readonly address: string;
  /** Resolves with the reason. */
  readonly closed: Promise<PosternError>;
  readonly #settings: Settings;
  readonly #listener: ConnectionListener;
  readonly #socket: Socket;
  readonly #decoder: FrameDecoder;
  readonly #unanswered = new Map<string, Call>();
  #heartbeat?: Heartbeat;
  #reason?: PosternError;
  #announceClosed!: (reason: PosternError) => void;

  constructor(address: Address, settings: Settings, listener: ConnectionListener, signal: AbortSignal) {
    this.address = formatAddress(address);
    this.#settings = settings;
    this.#listener = listener;
    this.#decoder = new FrameDecoder(settings.maxFrameSize);
    this.closed = new Promise((resolve) => (this.#announceClosed = resolve));
    this.#socket = settings
      .openSocket(address)
      .on("data", (chunk) => this.#receive(chunk))
      .on("drain", listener.onDrain)
      .on("error", (cause) => this.#lose(`failed: ${(cause as NodeJS.ErrnoException).code ?? cause.message}`, cause))
      .on("end", () => this.#lose("was closed by the node"));
    const abort = (): void => this.destroy(closedError());
    signal.addEventListener("abort", abort);
    void this.closed.then(() => signal.removeEventListener("abort", abort));
  }

  get isOpen(): boolean {
    return this.#reason === undefined;
  }

  get hasRoom(): boolean {
    return this.#socket.writable && !this.#socket.writableNeedDrain;
  }

  /** Sends ahead of the outbox: for logging in, and for restoring what the outbox's commands rely on. */
  async request(command: Command): Promise<Table> {
    const call = new Call({ ...command, isRepeatable: false }, this.#settings);
    if (this.#reason) call.abandon(this.#reason);
    else this.send(call);
    return call.answer;
  }

  send(call: Call): void {
    this.#unanswered.set(call.id, call);
    call.markSent(() => this.#unanswered.delete(call.id));
    // The commands of one tick share a system call.
    if (this.#socket.writableCorked === 0) {
      this.#socket.cork();
      process.nextTick(() => this.#socket.uncork());
    }
    this.#socket.write(call.frame);
  }

  startHeartbeat(): void {
    const { heartbeat: seconds, maxFrameSize } = this.#settings;
    if (seconds === 0 || !this.isOpen) return;
    const frame = encodeCommand("HEARTBEAT", "heartbeat", {}, maxFrameSize);
    const beat = (): unknown => this.hasRoom && this.#socket.write(frame);
    this.#heartbeat = new Heartbeat(seconds, beat, () => this.#lose("fell silent"));
  }

  /** Resolves once the node has acted on the close, and has hung up too. */
  async end(): Promise<void> {
    this.#socket.end();
    await this.closed;
  }

  destroy(reason: PosternError): void {
    if (this.#reason) return;
    this.#reason = reason;
    this.#heartbeat?.stop();
    this.#socket.destroy();
    for (const call of this.#unanswered.values()) {
      if (!call.isRepeatable) call.abandon(reason);
    }
    this.#unanswered.clear();
    this.#announceClosed(reason);
  }

  #lose(how: string, cause?: Error): void {
    const message = `the connection to ${this.address} ${how}`;
    this.destroy(new PosternConnectionError("ERR_CONNECTION_LOST", message, cause && { cause }));
  }

  #receive(chunk: Buffer): void {
    this.#heartbeat?.noteInput();
    try {
      for (const frame of this.#decoder.push(chunk)) {
        if (this.isOpen) this.#dispatch(frame);
      }
    } catch (error) {
      if (error instanceof PosternError) this.destroy(error);
      else this.#lose("carried a frame that could not be used", toError(error));
    }
  }

  #dispatch(frame: Frame): void {
    if (frame.type === "RESPONSE") {
      // A heartbeat has no call, nor has a command that timed out.
      const call = this.#unanswered.get(frame.requestId);
      if (frame.success) call?.succeed(frame.payload);
      else call?.fail(new PosternBrokerError(frame.error.code, frame.error.message));
    } else if (frame.event === "ERROR") {
      this.#obeyClose(String(frame.payload.code), String(frame.payload.message));
    } else {
      this.#listener.onEvent(frame, this);
    }
  }

  #obeyClose(code: string, message: string): void {
    if (code === "ERR_INVALID_PROTOCOL") {
      // The commands before the bad one have been answered. Repeating it would end the next connection too.
      const [culprit] = this.#unanswered.values();
      culprit?.fail(new PosternBrokerError(code, message));
    }
    this.destroy(new PosternConnectionError(code, `${this.address} closed the connection: ${message}`));
  }
}
