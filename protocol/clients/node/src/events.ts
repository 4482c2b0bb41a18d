import type { EventEmitter } from "node:events";

import type { PosternError } from "./errors.js";
import type { ConsumerSubscription, DeliveredMessage, ProtocolEvent } from "./types.js";

export interface PosternEvents {
  /** Logged in; after a reconnection, with its queues and consumers restored. */
  connect: [];
  disconnect: [reason: PosternError];
  reconnecting: [next: { attempt: number; delay: number; cause: Error }];
  close: [];
  message: [message: DeliveredMessage];
  /** A handler threw or rejected. The message is not settled. */
  consumerError: [error: Error, message: DeliveredMessage];
  /** A subscription ended, though the application did not cancel it. */
  consumerCancelled: [subscription: ConsumerSubscription, reason: string];
  /** Any event from the broker other than a delivery. */
  event: [event: ProtocolEvent];
  warning: [error: Error];
  /** The client has given up reconnecting. With no listener, it is a `warning`. */
  error: [error: Error];
}

export type Notify = <Name extends keyof PosternEvents>(name: Name, ...details: PosternEvents[Name]) => void;

/** A listener's exception is uncaught as usual, but only after the client has finished what it was doing. */
export function notifierFor(emitter: EventEmitter): Notify {
  return (name, ...details) => {
    try {
      emitter.emit(name === "error" && emitter.listenerCount(name) === 0 ? "warning" : name, ...details);
    } catch (error) {
      process.nextTick(() => {
        throw error;
      });
    }
  };
}
