import { h } from "../lib/dom.js";
import { jsonTokens } from "../lib/json.js";

/** Beyond this many tokens, an element for each would make the page slow. */
const MOST_COLOURED = 10_000;
/** Without a limit, deep nesting would turn a small body into a huge text. */
const DEEPEST_INDENT = 32;
const OPENING = new Set(["{", "["]);
const CLOSING = new Set(["}", "]"]);

/**
 * Lays out JSON by its tokens, never its parsed values, so that every digit and every repeated key is shown as sent.
 * Gives null if the text is not JSON.
 * @param {string} text
 */
export function jsonView(text) {
  const tokens = jsonTokens(text);
  if (!tokens) return null;
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;

  const parts = tokens.map((token, index) => {
    const [previous, next] = [tokens[index - 1], tokens[index + 1]];
    if (OPENING.has(token)) {
      depth += 1;
      return CLOSING.has(next) ? token : token + newLine();
    }
    if (CLOSING.has(token)) {
      depth -= 1;
      return OPENING.has(previous) ? token : newLine() + token;
    }
    if (token === ",") return token + newLine();
    if (token === ":") return ": ";
    if (tokens.length > MOST_COLOURED) return token;
    return h(
      "span",
      { class: next === ":" ? "json-key" : token.startsWith('"') ? "json-string" : "json-literal" },
      token,
    );
  });
  return codeBlock(tokens.length > MOST_COLOURED ? parts.join("") : parts);
}

/** @param {import("../lib/dom.js").Child} content */
export function codeBlock(content) {
  return h("pre", {}, content);
}
