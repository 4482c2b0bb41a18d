const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const LONG_INTEGER = /^-?\d{16,}$/;
const FLOAT = /^-?\d+[.eE]/;
/** Carries a number through the built-in codec as a string. It is random so that no message can imitate it. */
const MARK = `number-${crypto.getRandomValues(new Uint32Array(4)).join("-")}:`;
/** The fields of the API that hold what a user wrote. The console shows those values, and never computes with them. */
const USERS_OWN = new Set(["headers", "arguments", "definition", "effective_policy_definition"]);

/** A float such as 2.0, which a `number` would write as an integer. To the broker those are different types. */
class WholeFloat {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }

  toJSON() {
    return MARK + this.text;
  }
}

/**
 * Like `JSON.parse`, but an integer that a double would round becomes a `bigint`, and 2.0 in a user's values stays 2.0.
 * @param {string} text
 * @param {boolean} isUsersOwn Whether all of it is a user's values.
 * @returns {any}
 */
export function parseJson(text, isUsersOwn = false) {
  const rounded = JSON.parse(text);
  if (!/\d{16}|\d[.eE]/.test(text)) return rounded;
  const marked = text.replace(TOKEN, (token) => (isAlteredByParsing(token) ? `"${MARK}${token}"` : token));
  return unmark(JSON.parse(marked), isUsersOwn);
}

/** @param {string} token */
function isAlteredByParsing(token) {
  if (LONG_INTEGER.test(token)) return !Number.isSafeInteger(Number(token));
  return FLOAT.test(token) && Number.isInteger(Number(token));
}

/**
 * @param {any} value
 * @param {boolean} isUsersOwn
 * @returns {unknown}
 */
function unmark(value, isUsersOwn) {
  if (typeof value === "string" && value.startsWith(MARK)) {
    const token = value.slice(MARK.length);
    if (LONG_INTEGER.test(token)) return BigInt(token);
    return isUsersOwn ? new WholeFloat(token) : Number(token);
  }
  if (typeof value === "object" && value !== null) {
    for (const key of Object.keys(value)) value[key] = unmark(value[key], isUsersOwn || USERS_OWN.has(key));
  }
  return value;
}

/** @param {unknown} value */
export function stringifyJson(value) {
  const marked = JSON.stringify(value, (_, item) => (typeof item === "bigint" ? MARK + item : item));
  return marked.replace(new RegExp(`"${MARK}([^"]+)"`, "g"), "$1");
}

/**
 * Splits JSON into its tokens exactly as they were written, or gives null if the text is not JSON.
 * @param {string} text
 */
export function jsonTokens(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  return text.match(TOKEN);
}

/**
 * Reads a form's field, where blank means an empty object.
 * @param {string} label
 * @param {string} text
 * @returns {Record<string, unknown>}
 */
export function parseObject(label, text) {
  if (text.trim() === "") return {};
  if (jsonTokens(text)?.[0] !== "{") throw new Error(`${label} must be a JSON object, such as {"name": "value"}.`);
  return parseJson(text, true);
}
