import { PosternConnectionError, PosternError } from "./errors.js";
import type { ProtocolEvent, Table } from "./types.js";

const VERSION = 1;
const PREFIX_SIZE = 4;

export interface Failure {
  code: string;
  message: string;
}

export type Response = { type: "RESPONSE"; requestId: string } & (
  | { success: true; payload: Table }
  | { success: false; error: Failure }
);

export type Frame = Response | ProtocolEvent;

export function encodeCommand(command: string, requestId: string, payload: object, maxSize: number): Buffer {
  const json = JSON.stringify({ version: VERSION, type: "COMMAND", command, requestId, payload });
  const size = Buffer.byteLength(json);
  if (size > maxSize) {
    throw new PosternError("ERR_MESSAGE_TOO_LARGE", `${command} needs ${size} bytes; maxFrameSize is ${maxSize}`);
  }
  const frame = Buffer.allocUnsafe(PREFIX_SIZE + size);
  frame.writeUInt32BE(size);
  frame.write(json, PREFIX_SIZE);
  return frame;
}

/** Cuts the broker's bytes into frames. Between chunks it holds less than one frame. */
export class FrameDecoder {
  readonly #maxSize: number;
  #chunks: Buffer[] = [];
  #held = 0;
  #needed = PREFIX_SIZE;

  constructor(maxSize: number) {
    this.#maxSize = maxSize;
  }

  *push(chunk: Buffer): Generator<Frame> {
    this.#chunks.push(chunk);
    this.#held += chunk.length;
    // Joining the chunks only once a frame is whole keeps a large one from being copied over and over.
    if (this.#held < this.#needed) return;
    let rest = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks);
    while (rest.length >= (this.#needed = this.#firstFrameEnd(rest))) {
      yield parse(rest.toString("utf8", PREFIX_SIZE, this.#needed));
      rest = rest.subarray(this.#needed);
    }
    this.#chunks = rest.length > 0 ? [rest] : [];
    this.#held = rest.length;
  }

  #firstFrameEnd(bytes: Buffer): number {
    if (bytes.length < PREFIX_SIZE) return PREFIX_SIZE;
    const size = bytes.readUInt32BE();
    if (size > this.#maxSize) throw violation(`of ${size} bytes; maxFrameSize is ${this.#maxSize}`);
    return PREFIX_SIZE + size;
  }
}

function parse(json: string): Frame {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch {
    // The parser's own error quotes its input, which may be private.
    throw violation("that is not JSON");
  }
  if (!isFrame(value)) throw violation(`that is no response or event of version ${VERSION}`);
  return value;
}

function isFrame(value: unknown): value is Frame {
  if (!isTable(value) || value.version !== VERSION) return false;
  if (value.type === "EVENT") return typeof value.event === "string" && isTable(value.payload);
  const outcome = value.success === true ? value.payload : value.error;
  return value.type === "RESPONSE" && typeof value.requestId === "string" && isTable(outcome);
}

function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null;
}

function violation(fault: string): PosternConnectionError {
  return new PosternConnectionError("ERR_INVALID_PROTOCOL", `the peer sent a frame ${fault}`);
}
