const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const LONG_INTEGER = /^-?\d{16,}$/;
/** Carries a long integer through the built-in codec as a string. It is random so that no message can imitate it. */
const MARK = `integer-${crypto.getRandomValues(new Uint32Array(4)).join("-")}:`;

/**
 * Like `JSON.parse`, but an integer that a double would round becomes a `bigint`.
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  const rounded = JSON.parse(text);
  if (!/\d{16}/.test(text)) return rounded;
  const marked = text.replace(TOKEN, (token) =>
    LONG_INTEGER.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** @param {unknown} value */
export function stringifyJson(value) {
  const marked = JSON.stringify(value, (_, item) => (typeof item === "bigint" ? MARK + item : item));
  return marked.replace(new RegExp(`"${MARK}(-?\\d+)"`, "g"), "$1");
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
  return parseJson(text);
}
