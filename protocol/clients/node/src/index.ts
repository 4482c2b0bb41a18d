export type { ExchangeCommands, QueueCommands } from "./catalog.js";
export { Postern } from "./client.js";
export {
  PosternBrokerError,
  PosternBufferFullError,
  PosternConnectionError,
  PosternError,
  PosternTimeoutError,
} from "./errors.js";
export type { PosternEvents } from "./events.js";
export type { ScheduleCommands } from "./schedules.js";
export type { PosternOptions, ReconnectOptions } from "./settings.js";
export type { TlsOptions } from "./transport.js";
export type * from "./types.js";

// MessageX's names, so that a program written for its SDK changes only the module that it imports.
export { Postern as MessageX } from "./client.js";
export {
  PosternBrokerError as MessageXBrokerError,
  PosternConnectionError as MessageXConnectionError,
  PosternError as MessageXError,
  PosternTimeoutError as MessageXTimeoutError,
} from "./errors.js";
export type { Failure as BrokerErrorShape } from "./frame.js";
export type { PosternOptions as MessageXOptions } from "./settings.js";
