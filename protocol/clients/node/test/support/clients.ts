import type { TestContext } from "node:test";

import {
  type ConsumeOptions,
  type ConsumerSubscription,
  type DeliveredMessage,
  Postern,
  type PosternEvents,
  type PosternOptions,
  type PublishOptions,
  type PublishResult,
  type QueueDeclareOptions,
} from "../../src/index.js";
import { cluster } from "./cluster.js";
import { Relay } from "./relay.js";
import { until } from "./until.js";

export const STREAM = { arguments: { "x-queue-type": "stream" } };

let lastName = 0;

export function uniqueName(): string {
  return `name-${++lastName}`;
}

/** A client of node 1, which is closed when its test ends. */
export function newClient(test: TestContext, options: Partial<PosternOptions> = {}): Postern {
  const client = new Postern({ hosts: [cluster.node(1).address], ...cluster.login, ...options });
  test.after(() => client.close());
  return client;
}

export async function connected(test: TestContext, options: Partial<PosternOptions> = {}): Promise<Postern> {
  const client = newClient(test, options);
  await client.connect();
  return client;
}

/** A client whose only way to the cluster is a relay. */
export async function relayed(
  test: TestContext,
  options: Partial<PosternOptions> = {},
): Promise<{ client: Postern; relay: Relay }> {
  const relay = await Relay.to(test, cluster.node(1).address);
  const reconnect = { initialDelay: 10, maxDelay: 20 };
  const client = await connected(test, { hosts: [relay.address], discoverNodes: false, reconnect, ...options });
  return { client, relay };
}

/** Returns its name. */
export async function newQueue(client: Postern, options: Partial<QueueDeclareOptions> = {}): Promise<string> {
  return (await client.queue.declare({ name: uniqueName(), ...options })).queue.name;
}

export function send(
  client: Postern,
  queueName: string,
  message: unknown,
  options: Partial<PublishOptions> = {},
): Promise<PublishResult> {
  return client.publish({ exchangeName: "", routingKey: queueName, message, ...options });
}

export async function sendEach(client: Postern, queueName: string, messages: unknown[]): Promise<void> {
  await Promise.all(messages.map((message) => send(client, queueName, message)));
}

/** Gathers the details of every such event from now on. */
export function record<Name extends keyof PosternEvents>(client: Postern, name: Name): PosternEvents[Name][] {
  const seen: PosternEvents[Name][] = [];
  client.on<keyof PosternEvents>(name, (...details: unknown[]) => seen.push(details as PosternEvents[Name]));
  return seen;
}

/** Resolves when the client has noticed the fault. */
export async function disconnect(client: Postern, fault: () => void): Promise<void> {
  const disconnects = record(client, "disconnect");
  fault();
  await until("a disconnect", () => disconnects.length > 0);
}

/** Cuts the connection, and resolves once the next one is restored. */
export async function reconnect(client: Postern, relay: Relay): Promise<void> {
  await disconnect(client, () => relay.cut());
  await client.connect();
}

export interface Inbox {
  subscription: ConsumerSubscription;
  messages: DeliveredMessage[];
  /** Waits for the delivery at this place, from 0. */
  at: (index: number) => Promise<DeliveredMessage>;
  /** Waits for at least this many deliveries, and returns the bodies of all. */
  bodies: (count: number) => Promise<unknown[]>;
}

/** A consumer that keeps its deliveries and settles none. */
export async function inbox(client: Postern, queueName: string, options: Partial<ConsumeOptions> = {}): Promise<Inbox> {
  const messages: DeliveredMessage[] = [];
  const onMessage = (message: DeliveredMessage): unknown => messages.push(message);
  const subscription = await client.consume({ queueName, prefetch: 1000, onMessage, ...options });
  const at = (index: number): Promise<DeliveredMessage> => until(`delivery ${index}`, () => messages[index]);
  const bodies = (count: number): Promise<unknown[]> => at(count - 1).then(() => messages.map(({ body }) => body));
  return { subscription, messages, at, bodies };
}
