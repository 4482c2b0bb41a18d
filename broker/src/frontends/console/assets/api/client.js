import { parseJson, stringifyJson } from "../lib/json.js";
import { withQuery } from "../lib/url.js";

/** @import { Query } from "../lib/url.js" */

const READ_TIMEOUT_MS = 20_000;

/** Emits `changed` after each write, and `unauthorized` when the session is no longer good. */
export const apiEvents = new EventTarget();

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
  /** @type {(path: string, body?: object, query?: Query) => Promise<any>} */
  put: (path, body = {}, query = {}) => exchangeJson("PUT", withQuery(path, query), body),
  /** @type {(path: string, query?: Query) => Promise<any>} */
  delete: (path, query = {}) => exchangeJson("DELETE", withQuery(path, query)),
};

/**
 * Sends a body as it is, and gives the answer's text.
 * @param {string} method
 * @param {string} address
 * @param {BodyInit} [body]
 */
export async function request(method, address, body) {
  // A browser resolves these segments even when they are encoded, and the call would reach some other object.
  if (/^[^?]*\/\.\.?(\/|\?|$)/.test(address)) throw new ApiError(400, "A browser cannot address the name . or ..");

  const { status, text } = await send(method, address, body);
  if (status === 401) apiEvents.dispatchEvent(new Event("unauthorized"));
  if (status >= 400) throw new ApiError(status, reasonIn(text) ?? `The server answered with status ${status}.`);
  if (method !== "GET" && address !== "/session") apiEvents.dispatchEvent(new Event("changed"));
  return text;
}

/**
 * @param {string} method
 * @param {string} address
 * @param {object} [body]
 */
async function exchangeJson(method, address, body) {
  const text = await request(method, address, body && stringifyJson(body));
  return text === "" ? null : parseJson(text);
}

/**
 * @param {string} method
 * @param {string} address
 * @param {BodyInit} [body]
 */
async function send(method, address, body) {
  const isRead = method === "GET";
  try {
    const response = await fetch(`api${address}`, {
      method,
      body,
      headers: { "X-Postern-Console": "1", "Content-Type": "application/json" },
      cache: "no-store",
      signal: isRead ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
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
