import type { Command } from "./call.js";
import { canonicalName } from "./names.js";
import type { BindingOptions, ExchangeDeclareOptions, QueueDeclareOptions } from "./types.js";

export interface Declaration {
  command: Command;
  forget: () => void;
}

/** What this client declared that a failure can remove. The broker keeps the rest. */
export class Topology {
  readonly #exchanges = new Map<string, ExchangeDeclareOptions>();
  readonly #queues = new Map<string, QueueDeclareOptions>();
  readonly #bindings = new Map<string, BindingOptions>();

  /** In an order that the broker can follow. */
  get declarations(): Declaration[] {
    return [
      ...redeclare("EXCHANGE_DECLARE", this.#exchanges, (name) => this.forgetExchange(name)),
      ...redeclare("QUEUE_DECLARE", this.#queues, (name) => this.forgetQueue(name)),
      ...redeclare("BIND", this.#bindings, (key) => this.#bindings.delete(key)),
    ];
  }

  hasQueue(name: string): boolean {
    return this.#queues.has(name);
  }

  noteExchange(options: ExchangeDeclareOptions): void {
    if (options.durable === false) this.#exchanges.set(canonicalName(options.name), options);
  }

  noteQueue(options: QueueDeclareOptions): void {
    const isTransient = options.exclusive === true || options.autoDelete === true || options.durable === false;
    if (isTransient) this.#queues.set(canonicalName(options.name), options);
  }

  noteBinding(binding: BindingOptions): void {
    const isTransient =
      this.#queues.has(canonicalName(binding.queueName)) || this.#exchanges.has(canonicalName(binding.exchangeName));
    if (isTransient) this.#bindings.set(keyOf(binding), binding);
  }

  /** An auto-delete queue goes with its last consumer, and must not come back without one. */
  noteConsumerLeft(queueName: string): void {
    if (this.#queues.get(queueName)?.autoDelete) this.forgetQueue(queueName);
  }

  forgetExchange(name: string): void {
    this.#exchanges.delete(canonicalName(name));
    this.#forgetBindings("exchangeName", name);
  }

  forgetQueue(name: string): void {
    this.#queues.delete(canonicalName(name));
    this.#forgetBindings("queueName", name);
  }

  forgetBinding(binding: BindingOptions): void {
    this.#bindings.delete(keyOf(binding));
  }

  #forgetBindings(end: "exchangeName" | "queueName", name: string): void {
    for (const [key, binding] of this.#bindings) {
      if (canonicalName(binding[end]) === canonicalName(name)) this.#bindings.delete(key);
    }
  }
}

/** The same for any two spellings of one binding. */
function keyOf({ exchangeName, queueName, routingKey, arguments: table }: BindingOptions): string {
  const parts = [canonicalName(exchangeName), canonicalName(queueName), routingKey ?? "", table ?? {}];
  return JSON.stringify(parts, (_, value: unknown) =>
    typeof value === "object" && value !== null && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([left], [right]) => (left < right ? -1 : 1)))
      : value,
  );
}

function redeclare(name: string, payloads: Map<string, object>, forget: (key: string) => void): Declaration[] {
  return [...payloads].map(([key, payload]) => ({ command: { name, payload }, forget: () => forget(key) }));
}
