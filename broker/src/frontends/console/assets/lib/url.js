/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * A template tag that percent-encodes each value as one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * Leaves out the parameters that are blank or false.
 * @param {string} address
 * @param {Query} query
 */
export function withQuery(address, query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const text = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join("&");
  return text ? `${address}?${text}` : address;
}
