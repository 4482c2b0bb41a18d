export type Table = Record<string, unknown>;

export interface QueueDeclareOptions {
  name: string;
  durable?: boolean;
  exclusive?: boolean;
  autoDelete?: boolean;
  maxDeliveryCount?: number;
  deadLetterQueue?: string;
  /** Such as `x-queue-type` and `x-max-length`. */
  arguments?: Table;
}

export interface QueueInfo {
  id: string;
  name: string;
  durable: boolean;
  exclusive: boolean;
  autoDelete: boolean;
  maxDeliveryCount: number | null;
  deadLetterQueue: string | null;
}

export interface DeclareQueueResult {
  queue: QueueInfo;
}

export interface DeleteQueueResult {
  queueName: string;
  deleted: boolean;
}

export type ExchangeType = "direct" | "fanout" | "topic" | "headers" | "x-consistent-hash" | "x-delayed-message";

export interface ExchangeDeclareOptions {
  name: string;
  type: ExchangeType;
  durable?: boolean;
  arguments?: Table;
}

export interface ExchangeInfo {
  id: string;
  name: string;
  type: ExchangeType;
  durable: boolean;
}

export interface DeclareExchangeResult {
  exchange: ExchangeInfo;
}

export interface DeleteExchangeResult {
  exchangeName: string;
  deleted: boolean;
}

export interface BindingOptions {
  exchangeName: string;
  queueName: string;
  routingKey?: string;
  arguments?: Table;
}

export interface BindResult {
  binding: Required<BindingOptions> & { id: string };
}

export interface UnbindResult {
  exchangeName: string;
  queueName: string;
  removed: boolean;
}

/** What AMQP calls a message's properties. */
export interface MessageProperties {
  contentType?: string;
  contentEncoding?: string;
  correlationId?: string;
  replyTo?: string;
  messageId?: string;
  type?: string;
  appId?: string;
  /** In seconds. */
  timestamp?: number;
}

export interface PublishOptions {
  /** `""` sends to the queue that `routingKey` names. */
  exchangeName: string;
  routingKey?: string;
  /** Any JSON value, or a `Uint8Array` to be stored as it is. */
  message: unknown;
  headers?: Table;
  properties?: MessageProperties;
  priority?: number;
  ttlMs?: number;
  delayMs?: number;
  /** A queue stores one message for each key, which makes a resend harmless. */
  idempotencyKey?: string;
  /** Goes to every present consumer, and is not stored. */
  broadcast?: boolean;
}

export interface PublishResult {
  exchangeName: string;
  routedQueues: number;
  /** Every queue had the `idempotencyKey` already. */
  duplicate?: true;
}

/** An offset, a time, `"first"`, `"last"`, `"next"`, or an interval such as `"15m"`. */
export type StreamOffset = number | Date | string;

/** `"leave"` settles nothing, so the message holds its prefetch slot until the broker's timeout. */
export type FailureAction = "leave" | "requeue" | "deadLetter";

export interface ConsumeOptions {
  queueName: string;
  onMessage: (message: DeliveredMessage) => unknown;
  /** The most deliveries that may be unsettled at once; 1 by default. */
  prefetch?: number;
  /** What becomes of a message that is unsettled when its handler throws; `"leave"` by default. */
  onError?: FailureAction;
  /** Where to start reading a stream; `"next"` by default. */
  offset?: StreamOffset;
}

export interface ConsumerSubscription {
  /** Changes with each reconnection. */
  readonly consumerTag: string;
  readonly queueName: string;
  cancel: () => Promise<void>;
}

export interface NackOptions {
  /** True by default; false discards the message, even if its queue has a dead-letter target. */
  requeue?: boolean;
  delayMs?: number;
}

export interface DeliveredMessage {
  consumerTag: string;
  queueName: string;
  exchangeName: string;
  routingKey: string;
  messageId: string;
  deliveryTag: string;
  /** The JSON value, or a `Buffer` if the bytes are not JSON. */
  body: unknown;
  headers: Table;
  properties: MessageProperties & { priority?: number; ttlMs?: number; userId?: string };
  deliveryCount: number;
  redelivered: boolean;
  broadcast: boolean;
  createdAt: string;
  /** Its place in a stream. */
  offset?: number;
  ack: () => Promise<void>;
  nack: (options?: NackOptions) => Promise<void>;
  /** Sends it to its queue's dead-letter target. Without one, the queue keeps it as dead. */
  deadLetter: () => Promise<void>;
}

export interface ProtocolEvent {
  version: number;
  type: "EVENT";
  event: string;
  payload: Table;
}
