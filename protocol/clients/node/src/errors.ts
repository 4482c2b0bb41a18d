/** The base of every error that the client raises, except a `TypeError` or `RangeError` for a bad argument. */
export class PosternError extends Error {
  readonly code: string;
  /** The command was sent and never answered, so it may or may not have taken effect. */
  readonly outcomeUnknown: boolean;

  constructor(code: string, message: string, options: ErrorOptions & { outcomeUnknown?: boolean } = {}) {
    super(message, options);
    this.name = new.target.name;
    this.code = code;
    this.outcomeUnknown = options.outcomeUnknown ?? false;
  }
}

/** The broker refused a command. `code` is the broker's own. */
export class PosternBrokerError extends PosternError {}

/** There is no connection, or it ended. `code` is the broker's, if it gave a reason. */
export class PosternConnectionError extends PosternError {}

/** `connectTimeout` or `requestTimeout` ran out. */
export class PosternTimeoutError extends PosternError {}

/** The command was not sent, because `maxBufferedBytes` of others await their answers. */
export class PosternBufferFullError extends PosternError {}

export function closedError(): PosternConnectionError {
  return new PosternConnectionError("ERR_CLIENT_CLOSED", "the client was closed");
}

export function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}

export function isRefusal(error: unknown, ...codes: string[]): error is PosternBrokerError {
  return error instanceof PosternBrokerError && codes.includes(error.code);
}
