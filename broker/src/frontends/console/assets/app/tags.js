/**
 * @import { User } from "../api/admin-types.js"
 * @typedef {"management" | "policymaker" | "monitoring" | "administrator"} Tag
 */

/** @type {Record<Tag, string>} */
export const TAGS = {
  management: "Uses the console in their own vhosts.",
  policymaker: "Also sets policies there.",
  monitoring: "Also sees every vhost, connection and node.",
  administrator: "Also manages users, grants, masking rules and definitions, and reads the audit trail.",
};

/**
 * Whether the user has a tag, or one that includes it. This only decides what to offer: the broker checks every call.
 * @param {User} user
 * @param {Tag} tag
 */
export function holds({ tags }, tag) {
  if (tag === "management") return tags.some((held) => Object.hasOwn(TAGS, held));
  return tags.includes(tag) || tags.includes("administrator");
}
