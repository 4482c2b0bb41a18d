import { parseJson, stringifyJson } from "../lib/json.js";
import { withQuery } from "../lib/url.js";

/**
 * @import { Query } from "../lib/url.js"
 * @typedef {Record<string, string>} Condition Headers on which the broker acts or refuses, with 412.
 * @typedef {{ isRead?: boolean, isPatient?: boolean, condition?: Condition }} Manner
 */

const READ_TIMEOUT_MS = 20_000;

/** Emits `changed` after each write, `forbidden` after a refusal, and `unauthorized` when the session is no longer good. */
export const apiEvents = new EventTarget();

/**
 * Stands for the session's cookie; null while that is being replaced.
 * @type {object | null}
 */
let session = {};

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

export const api = {
  /** @type {(path: string, query?: Query) => Promise<any>} */
  get: (path, query = {}) => exchangeJson("GET", withQuery(path, query)),
  /** @type {(path: string, body?: object, query?: Query) => Promise<any>} */
  post: (path, body = {}, query = {}) => exchangeJson("POST", withQuery(path, query), body),
  /**
   * A POST that changes nothing: a search, a trial or a dry run.
   * @type {(path: string, body?: object, query?: Query) => Promise<any>}
   */
  query: (path, body = {}, query = {}) => exchangeJson("POST", withQuery(path, query), body, { isRead: true }),
  /** @type {(path: string, body?: object, query?: Query, condition?: Condition) => Promise<any>} */
  put: (path, body = {}, query = {}, condition) => exchangeJson("PUT", withQuery(path, query), body, { condition }),
  /**
   * The dry run of a PUT.
   * @type {(path: string, body: object) => Promise<any>}
   */
  rehearsePut: (path, body) => exchangeJson("PUT", withQuery(path, { dry_run: true }), body, { isRead: true }),
  /** @type {(path: string, query?: Query, condition?: Condition) => Promise<any>} */
  delete: (path, query = {}, condition) => exchangeJson("DELETE", withQuery(path, query), undefined, { condition }),
};

/** @type {Condition} */
export const IF_NEW = { "If-None-Match": "*" };

/**
 * @param {{ etag: string }} object As it was shown to the user.
 * @returns {Condition}
 */
export function ifUnchanged({ etag }) {
  return { "If-Match": etag };
}

/**
 * For a dialog that both creates and edits.
 * @param {{ etag: string } | undefined} edited
 */
export function ifUnchangedOrNew(edited) {
  return edited ? ifUnchanged(edited) : IF_NEW;
}

/**
 * Makes a change that ends the user's own session, and logs in again. A 401 meanwhile is not the end of the session.
 * @param {() => Promise<unknown>} change
 * @param {{ username: string, password: string }} login
 */
export async function renewingSession(change, login) {
  session = null;
  try {
    await change();
    await api.post("/session", login);
  } finally {
    session = {};
    apiEvents.dispatchEvent(new Event("changed"));
  }
}

/**
 * Sends a body as it is, and gives the answer's text.
 * @param {string} method
 * @param {string} address
 * @param {BodyInit} [body]
 * @param {Manner} [manner]
 */
export async function request(method, address, body, manner = {}) {
  // A browser resolves these segments even when they are encoded, and the call would reach some other object.
  if (/^[^?]*\/\.\.?(\/|\?|$)/.test(address)) throw new ApiError(400, "A browser cannot address the name . or ..");

  const { isRead = method === "GET" } = manner;
  const sentIn = session;
  const { status, text } = await send(method, address, body, { ...manner, isRead });
  if (status === 401 && session && sentIn === session) apiEvents.dispatchEvent(new Event("unauthorized"));
  if (status === 403 && !address.startsWith("/whoami")) apiEvents.dispatchEvent(new Event("forbidden"));
  // A failed condition means that what is on screen is out of date.
  const isOutdated = status === 412 || (status < 400 && !isRead && !address.startsWith("/session"));
  if (isOutdated) apiEvents.dispatchEvent(new Event("changed"));
  if (status >= 400) throw new ApiError(status, reasonIn(text) ?? `The server answered with status ${status}.`);
  return text;
}

/**
 * @param {string} method
 * @param {string} address
 * @param {object} [body]
 * @param {Manner} [manner]
 */
async function exchangeJson(method, address, body, manner) {
  const text = await request(method, address, body && stringifyJson(body), manner);
  return text === "" ? null : parseJson(text);
}

/**
 * @param {string} method
 * @param {string} address
 * @param {BodyInit | undefined} body
 * @param {Manner} manner
 */
async function send(method, address, body, { isRead, isPatient, condition }) {
  try {
    const response = await fetch(`api${address}`, {
      method,
      body,
      headers: { "X-Postern-Console": "1", "Content-Type": "application/json", ...condition },
      cache: "no-store",
      signal: isRead && !isPatient ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
    });
    return { status: response.status, text: await response.text() };
  } catch {
    const doubt = isRead ? "" : " It may or may not have carried out the request, so check before you repeat it.";
    throw new ApiError(0, `The node did not answer.${doubt}`);
  }
}

/**
 * @param {string} text
 * @returns {string | undefined}
 */
function reasonIn(text) {
  try {
    return JSON.parse(text).reason;
  } catch {
    return undefined;
  }
}
