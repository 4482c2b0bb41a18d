import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";

import { cluster } from "../../../../protocol/clients/node/test/support/cluster.js";
import { until } from "../../../../protocol/clients/node/test/support/until.js";

export { cluster, until };
export { connected, inbox, send } from "../../../../protocol/clients/node/test/support/clients.js";

export interface Login {
  username: string;
  password: string;
}

export interface Message {
  payload: string;
  properties: { headers?: Record<string, unknown> };
}

/** Longer than two of the console's refreshes. */
export const PATIENCE_MS = 15_000;

const sessions = new Map<string, Promise<string>>();

/** The browser uses another node than the set-up does, so that every test crosses the cluster. */
export const consoleUrl = (): string => `http://${cluster.node(2).management}/`;

export const segment = encodeURIComponent;
export const queuePath = (name: string): string => `/queues/%2F/${segment(name)}`;
export const exchangePath = (name: string): string => `/exchanges/%2F/${segment(name)}`;

/** A user's session cookie, as `name=value`. Each logs in once, since hashing a password is slow. */
export function sessionOf(login: Login): Promise<string> {
  const session = sessions.get(login.username) ?? logIn(login);
  sessions.set(login.username, session);
  return session;
}

async function logIn(login: Login): Promise<string> {
  const response = await request("POST", "/session", login, "");
  assert.equal(response.status, 200, await response.text());
  return response.headers.getSetCookie()[0].split(";")[0];
}

function request(method: string, path: string, body: object | undefined, cookie: string): Promise<Response> {
  const headers = { cookie, "X-Postern-Console": "1", "Content-Type": "application/json" };
  return fetch(`http://${cluster.node(1).management}/api${path}`, { method, headers, body: JSON.stringify(body) });
}

/** Calls the management API as the administrator. */
export async function call<Answer = unknown>(method: string, path: string, body?: object): Promise<Answer> {
  const response = await request(method, path, body, await sessionOf(cluster.login));
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
  return JSON.parse(text || "null") as Answer;
}

/** The status of a GET with a session's cookie. */
export async function statusWith(cookie: string, path: string): Promise<number> {
  return (await request("GET", path, undefined, cookie)).status;
}

/** The objects at a path whose field has a value. */
export async function listed(path: string, field: string, value: string): Promise<Record<string, unknown>[]> {
  return (await call<Record<string, unknown>[]>("GET", path)).filter((object) => object[field] === value);
}

export async function exists(path: string): Promise<boolean> {
  const status = await statusWith(await sessionOf(cluster.login), path);
  assert.ok(status === 200 || status === 404, `GET ${path}: ${status}`);
  return status === 200;
}

export async function declareQueue(name: string, queueArguments: object = {}, payloads: string[] = []): Promise<void> {
  await call("PUT", queuePath(name), { durable: true, arguments: queueArguments });
  for (const payload of payloads) await publish("amq.default", name, payload);
}

export async function declareExchange(name: string, type: string, settings: object = {}): Promise<void> {
  await call("PUT", exchangePath(name), { type, durable: true, ...settings });
}

export async function bind(exchange: string, queue: string, key = ""): Promise<void> {
  await call("POST", `/bindings/%2F/e/${segment(exchange)}/q/${segment(queue)}`, { routing_key: key, arguments: {} });
}

export async function publish(exchange: string, key: string, payload: string, properties: object = {}): Promise<void> {
  const message = { routing_key: key, payload, payload_encoding: "string", properties };
  const { outcome } = await call<{ outcome: string }>("POST", `${exchangePath(exchange)}/publish`, message);
  assert.equal(outcome, "confirmed");
}

export async function browse(queue: string, state = "ready"): Promise<Message[]> {
  return (await call<{ messages: Message[] }>("GET", `${queuePath(queue)}/messages?state=${state}`)).messages;
}

/** Waits until the queue's messages in a state have exactly these payloads, in this order. */
export function expectPayloads(queue: string, expected: string[], state = "ready"): Promise<void> {
  return eventually(async () => (await browse(queue, state)).map(({ payload }) => payload), expected);
}

/** Polls until the probe gives what is expected, and otherwise fails with the difference. */
export async function eventually<Value>(probe: () => Promise<Value>, expected: Value): Promise<void> {
  let actual: Value | undefined;
  const matches = async (): Promise<boolean> => isDeepStrictEqual((actual = await probe()), expected);
  await until("a value", matches, PATIENCE_MS).catch((error: unknown) => {
    assert.deepEqual(actual, expected, actual === undefined ? String(error) : undefined);
  });
}

/** A user of the console who may do everything in the default vhost, and see contents only by these rights. */
export async function newOperator(username: string, ...rights: string[]): Promise<Login> {
  const password = `password of ${username}`;
  await call("PUT", `/users/${segment(username)}`, { password, tags: ["management"] });
  await call("PUT", `/permissions/%2F/${segment(username)}`, { configure: ".*", write: ".*", read: ".*" });
  for (const right of rights) await call("POST", "/grants", { user: username, right, vhost: "/", pattern: null });
  return { username, password };
}
