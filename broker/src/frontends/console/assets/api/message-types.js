// The management API's answers about messages, as far as the console uses them. Nothing here runs.

/** @import { Arguments, MaskedField } from "./types.js" */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} exchange
 * @property {string} routing_key
 * @property {string} published_at
 * @property {Arguments & { headers?: Arguments }} properties
 * @property {string} payload
 * @property {"string" | "base64"} payload_encoding
 * @property {number} payload_bytes
 * @property {boolean} truncated
 * @property {number} failures
 * @property {string | null} expires_at
 * @property {Masking | null} masking
 * @property {Death | null} [death]
 */

/**
 * @typedef {Record<"queue" | "reason" | "exchange" | "routing_key", string>} Death Where a message last died, and the
 *   address that it first had there.
 * @typedef {{ unmasked: boolean, rules: string[], fields: (MaskedField & { rule: string })[],
 *   body_hidden: string | null }} Masking
 * @typedef {{ kind: "consumer" | "get", connection: string, user: string, consumer_tag?: string | null }} Holder
 * @typedef {Pick<Message, "payload" | "payload_encoding" | "properties">} Content
 * @typedef {"ready" | "in_flight" | "delayed" | "dead"} State
 * @typedef {Message & { queue: string, state: State, position: string, due_at: string | null,
 *   holder?: Holder | null }} StoredMessage
 * @typedef {Message & { redelivered: boolean, outcome: string, outcome_text: string, is_harmless: boolean }} TakenMessage
 * @typedef {Message & { offset: number, appended_at: string }} StreamMessage
 * @typedef {{ outcome: string, messages: number, text: string, is_harmless: boolean }} ReadEffect
 */

/**
 * @typedef {Partial<Record<"id" | "correlation_id" | "routing_key" | "since" | "until" | "text" | "json_path" |
 *   "json_value" | "died_in" | "reason", string>> & { header?: { name: string, value?: string } }} Filter
 * @typedef {{ died_in: string | null, reason: string | null, count: number }} Group
 * @typedef {{ messages: StoredMessage[], examined: number, total?: number | null, groups: Group[],
 *   warnings: string[], next?: string | null }} SearchStep
 */

/**
 * @typedef {object} Publication
 * @property {"confirmed" | "returned" | "refused"} outcome
 * @property {string} summary
 * @property {string[]} stored_in
 * @property {string[]} duplicate_in
 * @property {number} [reply_code]
 * @property {string} [reply_text]
 * @property {string} [id] Of a delayed message, which can be cancelled by it.
 */

/**
 * @typedef {object} StuckKey All but the key is of the message that holds it up.
 * @property {string} key
 * @property {"in_flight" | "backing_off" | "ready"} state
 * @property {string} position
 * @property {string} message_id
 * @property {string} published_at
 * @property {number} failures
 * @property {string | null} delivered_at
 * @property {string | null} retry_at
 */

/**
 * @typedef {object} Move
 * @property {string} vhost
 * @property {string} name
 * @property {"move" | "replay" | "delete"} kind
 * @property {string} queue
 * @property {"ready" | "dead"} from
 * @property {boolean} is_filtered If so, `total` is only how many there were to look at.
 * @property {string} to_vhost
 * @property {string | null} to_queue
 * @property {string | null} to_exchange
 * @property {string | null} routing_key
 * @property {string} user
 * @property {string} reason
 * @property {string} started_at
 * @property {number} total
 * @property {number | null} moved
 * @property {number} displacing
 * @property {"running" | "stopped" | "done" | "cancelled"} state
 * @property {string} summary
 * @property {boolean} may_cancel
 */

/**
 * @typedef {{ from?: State, positions?: string[], filter?: Filter, unmask?: boolean }} Choice Which messages a move
 *   takes. If it is empty, every ready one.
 * @typedef {{ messages: number, destinations: { vhost: string, queue: string, messages: number }[], would_drop: boolean,
 *   as_of: string, summary: string, warnings: string[] }} MoveForecast
 */

export {};
