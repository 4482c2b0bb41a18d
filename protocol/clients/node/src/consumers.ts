import type { Connection } from "./connection.js";
import { Consumer, type ConsumerContext } from "./consumer.js";
import { PosternError } from "./errors.js";
import { type Delivery, toMessage, withReceipt } from "./message.js";
import { canonicalName } from "./names.js";
import type { Topology } from "./topology.js";
import type { ConsumeOptions, ConsumerSubscription, FailureAction } from "./types.js";

const FAILURE_ACTIONS: FailureAction[] = ["leave", "requeue", "deadLetter"];

/** A session's consumers. The broker allows a connection one for each queue. */
export class Consumers {
  readonly #byQueue = new Map<string, Consumer>();
  readonly #context: ConsumerContext;
  readonly #topology: Topology;

  constructor(context: ConsumerContext, topology: Topology) {
    this.#context = context;
    this.#topology = topology;
  }

  get adrift(): Consumer[] {
    return [...this.#byQueue.values()].filter((consumer) => consumer.isAdrift);
  }

  /** The cancellation that a new consumer of this queue has to wait for. */
  cancellingOn(queueName: string): Promise<void> | undefined {
    return this.#byQueue.get(canonicalName(queueName))?.cancelling;
  }

  async subscribe(options: ConsumeOptions): Promise<ConsumerSubscription> {
    if (!FAILURE_ACTIONS.includes(options.onError ?? "leave")) {
      throw new TypeError(`onError must be one of ${FAILURE_ACTIONS.join(", ")}`);
    }
    const present = this.#byQueue.get(canonicalName(options.queueName));
    if (present && options.offset !== undefined) {
      throw new PosternError("ERR_INVALID_OFFSET", "an offset cannot move a subscription; cancel it first");
    }
    if (present && present.hasReceipts !== (options.receipts ?? false)) {
      throw new PosternError("ERR_INVALID_RECEIPTS", "receipts cannot be changed on a subscription; cancel it first");
    }
    const consumer = present ?? this.#add(options);
    consumer.handling = { ...options };
    await consumer.started;
    return consumer.subscription;
  }

  deliver(delivery: Delivery, connection: Connection): void {
    const { outbox, notify } = this.#context;
    const consumer = this.#byQueue.get(delivery.queueName);
    const plain = toMessage(delivery, connection, outbox);
    const message = consumer?.hasReceipts ? withReceipt(plain) : plain;
    if (consumer?.owns(delivery.consumerTag)) {
      void consumer.handle(message);
      notify("message", message);
    } else {
      // The broker carried out a CONSUME after it had timed out here, or has yet to get a CANCEL.
      outbox.submitTagged({ name: "CANCEL", payload: { consumerTag: delivery.consumerTag } }).catch(() => undefined);
      void message.nack();
    }
  }

  noteCancelledByBroker(tag: string, reason: string): void {
    const consumer = [...this.#byQueue.values()].find(({ subscription }) => subscription.consumerTag === tag);
    if (consumer) this.end(consumer, reason);
  }

  /** The broker's own notice can come later, even after a queue of the same name has been declared. */
  noteQueueDeleted(queueName: string): void {
    const consumer = this.#byQueue.get(canonicalName(queueName));
    // One with no tag yet is asking for the queue's successor.
    if (consumer?.subscription.consumerTag) this.end(consumer, "the queue was deleted");
  }

  end(consumer: Consumer, reason: string): void {
    if (consumer.cancelling) return;
    consumer.markEnded();
    this.#remove(consumer);
    this.#topology.forgetQueue(consumer.queueName);
    this.#context.notify("consumerCancelled", consumer.subscription, reason);
  }

  #add(options: ConsumeOptions): Consumer {
    const consumer: Consumer = new Consumer(options, this.#context, () => {
      this.#remove(consumer);
      this.#topology.noteConsumerLeft(consumer.queueName);
    });
    this.#byQueue.set(consumer.queueName, consumer);
    consumer.started.catch(() => this.#remove(consumer));
    return consumer;
  }

  #remove(consumer: Consumer): void {
    if (this.#byQueue.get(consumer.queueName) === consumer) this.#byQueue.delete(consumer.queueName);
  }
}
