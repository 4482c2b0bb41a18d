export type Table = Record<string, unknown>;

export interface QueueDeclareOptions {
  name: string;
  durable?: boolean;
  exclusive?: boolean;
  autoDelete?: boolean;
  maxDeliveryCount?: number;
  deadLetterQueue?: string;
  /** Such as `x-queue-type`, `x-max-length`, and `x-ordered-by` (`"routing-key"` or `"header:NAME"`). */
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
  /** Of a message that was stored with a delay, for `cancelDelayed`. */
  messageId?: string;
  /** Beside a `messageId`: the publish was sent again, so an earlier copy may be waiting under an unknown id. */
  resent?: true;
}

export interface CancelDelayedResult {
  /** False if it is not waiting: it is due or nearly so, was cancelled before, or was never delayed. */
  cancelled: boolean;
}

/** What becomes of missed ticks: `"catch_up_once"` publishes the last of them. */
export type MissedTicks = "skip" | "catch_up_once";

export type ScheduleTiming =
  | {
      /** Five fields from minute to weekday, or six that begin with the second. */
      cron: string;
      /** Such as `"Europe/Berlin"`; UTC by default. */
      timeZone?: string;
      interval?: undefined;
    }
  | {
      /** Such as `"30s"` or `"1h 30m"`, and at least a second. */
      interval: string;
      cron?: undefined;
      timeZone?: undefined;
    };

/** The message is given as to `publish`, and is empty if left out. */
export type ScheduleOptions = ScheduleTiming &
  Pick<PublishOptions, "exchangeName" | "routingKey" | "headers" | "properties" | "priority" | "ttlMs"> & {
    name: string;
    message?: unknown;
    /** A tick that cannot be published within this time is missed; `"1m"` by default. */
    grace?: string;
    /** `"catch_up_once"` by default. */
    missed?: MissedTicks;
  };

/** Its times are in RFC 3339. */
export interface ScheduleInfo {
  name: string;
  cron: string | null;
  timeZone: string | null;
  interval: string | null;
  grace: string;
  missed: MissedTicks;
  exchangeName: string;
  routingKey: string;
  /** Null until the first tick. */
  lastRun: { scheduledAt: string; publishedAt: string; messageId: string } | null;
  /** Null if there is no further tick. */
  nextRun: string | null;
}

export interface PutScheduleResult {
  schedule: ScheduleInfo;
}

export interface DeleteScheduleResult {
  deleted: boolean;
}

export interface ListSchedulesResult {
  schedules: ScheduleInfo[];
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
  /** Gives each message a `receipt`. Streams have none. */
  receipts?: boolean;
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
  /** For `SELECT postern.ack($1)` in your own transaction, if the consumer asked for `receipts`. A broadcast has none. */
  receipt?: string;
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
