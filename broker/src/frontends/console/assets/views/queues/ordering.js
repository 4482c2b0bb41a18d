import { menuField, textField } from "../../ui/fields.js";
import { when } from "../../ui/form.js";
import { code } from "../../ui/text.js";

const ORDERED_BY = "x-ordered-by";

/** @type {[string, string][]} */
const KEYS = [
  ["", "No key"],
  ["routing-key", "The routing key"],
  ["header", "A header"],
];

export function orderFields() {
  return [
    menuField("order", "Keep order by", KEYS, {
      help: "Messages with the same key are delivered one at a time, in order. It rules out priorities.",
    }),
    when(({ order }) => order === "header", textField("order_header", "Header", { required: true })),
  ];
}

/**
 * The argument that those fields stand for, which is blank for no key.
 * @param {string} order
 * @param {string | undefined} header
 */
export function orderArgument(order, header) {
  return { [ORDERED_BY]: order === "header" ? `header:${header?.trim()}` : order };
}

/**
 * What a queue takes as a message's key, in words; null if it keeps no order by key.
 * @param {import("../../api/types.js").Queue} queue
 */
export function orderKey({ type, arguments: given }) {
  // A queue from the first release may have the argument where the broker ignores it.
  if (type === "stream" || Number(given["x-max-priority"]) > 0) return null;
  if (given[ORDERED_BY] === "routing-key") return "The routing key";
  const header = /^header:(.*)/s.exec(String(given[ORDERED_BY]))?.[1].trim();
  return header ? ["The header ", code(header)] : null;
}
