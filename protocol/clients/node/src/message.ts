import type { Command } from "./call.js";
import type { Connection } from "./connection.js";
import { PosternConnectionError } from "./errors.js";
import type { Outbox } from "./outbox.js";
import type { DeliveredMessage, PublishOptions, Table } from "./types.js";

const RECEIPT_HEADER = "x-receipt";

type Optional = "properties" | "broadcast";

/** The payload of MESSAGE_DELIVERED. */
export type Delivery = Omit<DeliveredMessage, "ack" | "nack" | "deadLetter" | "receipt" | Optional> &
  Partial<Pick<DeliveredMessage, Optional>> & { bodyEncoding?: "base64" };

export function publishCommand(options: PublishOptions, resendUnconfirmed: boolean): Command {
  const { message, idempotencyKey } = options;
  const payload =
    message instanceof Uint8Array
      ? { ...options, message: Buffer.from(message).toString("base64"), bodyEncoding: "base64" }
      : options;
  const isRepeatable = resendUnconfirmed || typeof idempotencyKey === "string";
  return { name: "PUBLISH", payload, isRepeatable, onAnswer: markResentDelay };
}

/** Each try gets its own id, so cancelling by the last one's would miss a copy that an earlier one has stored. */
function markResentDelay(answer: Table, wasResent: boolean): void {
  if (wasResent && answer.messageId !== undefined) answer.resent = true;
}

/** Takes the receipt out of the headers, so that a handler which publishes them again does not pass it on. */
export function withReceipt(message: DeliveredMessage): DeliveredMessage {
  const { [RECEIPT_HEADER]: receipt, ...headers } = message.headers;
  // A broadcast gets no receipt, so such a header is its publisher's.
  return typeof receipt === "string" && !message.broadcast ? { ...message, headers, receipt } : message;
}

export function toMessage(delivery: Delivery, connection: Connection, outbox: Outbox): DeliveredMessage {
  const { bodyEncoding, body, properties = {}, broadcast = false, ...fields } = delivery;
  const { deliveryTag } = fields;
  // Settling these only frees a prefetch slot, as the end of their connection does.
  const isNeverRedelivered = broadcast || fields.offset !== undefined;

  async function send(name: string, payload: object): Promise<void> {
    try {
      if (!connection.isOpen) {
        throw new PosternConnectionError("ERR_STALE_DELIVERY", `${name} was not sent: the delivery's connection ended`);
      }
      await outbox.submitTagged({ name, payload });
    } catch (error) {
      if (!(isNeverRedelivered && error instanceof PosternConnectionError)) throw error;
    }
  }

  function settle(name: string, payload: object): Promise<void> {
    const settled = send(name, payload);
    // A failure only means another delivery, so it must not end a process that does not await its acks.
    settled.catch(() => undefined);
    return settled;
  }

  return {
    ...fields,
    body: bodyEncoding === "base64" ? Buffer.from(String(body), "base64") : body,
    properties,
    broadcast,
    ack: () => settle("ACK", { deliveryTag }),
    nack: ({ requeue, delayMs } = {}) => settle("NACK", { deliveryTag, requeue, delayMs }),
    deadLetter: () => settle("NACK", { deliveryTag, deadLetter: true }),
  };
}
