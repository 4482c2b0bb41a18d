// The management API's answers, as far as the console uses them. Nothing here runs.

/**
 * @typedef {{ vhost: string, name: string }} Named
 * @typedef {Record<string, unknown>} Arguments
 * @typedef {Partial<Record<"publish_details" | "deliver_get_details" | "ack_details", { rate: number }>>} Rates
 * @typedef {Record<"time" | "ready" | "unacked" | "publish_rate" | "deliver_rate" | "ack_rate", number>} Sample
 * @typedef {Record<"messages" | `messages_${"ready" | "unacknowledged" | "delayed" | "dead"}`, number>} Depths
 */

/**
 * @template Item
 * @typedef {{ items: Item[], page: number, page_size: number, page_count: number, filtered_count: number }} Paged
 */

/**
 * @typedef {object} Overview
 * @property {string} product_version
 * @property {string} cluster_name
 * @property {string} node
 * @property {Record<"queues" | "exchanges" | "connections" | "consumers", number>} object_totals
 * @property {Depths} queue_totals
 * @property {Rates} message_stats
 * @property {{ up: boolean, synchronous_standby: boolean }} database
 * @property {boolean} local_mode
 * @property {number} queues_unavailable
 * @property {{ node: string, protocol: string, ip_address: string, port: number }[]} listeners
 */

/**
 * @typedef {object} ClusterNode
 * @property {string} name
 * @property {boolean} running
 * @property {"invited" | "up" | "left" | "silent" | "gone"} state
 * @property {string} [role]
 * @property {string} [version]
 * @property {number} [uptime]
 * @property {number} [mem_used]
 * @property {number} [connections]
 * @property {number} [queues]
 * @property {boolean} [database_up]
 * @property {boolean} [has_lease]
 * @property {boolean} being_drained
 */

/**
 * @typedef {object} QueueFields
 * @property {"classic" | "quorum" | "stream"} type
 * @property {boolean} durable
 * @property {boolean} auto_delete
 * @property {boolean} exclusive
 * @property {Arguments} arguments
 * @property {string} node
 * @property {"running" | "down"} state
 * @property {string | null} policy
 * @property {Arguments | null} effective_policy_definition
 * @property {string} created_by
 * @property {string | null} group_of
 * @property {number | "unlimited" | null} delivery_limit
 * @property {null | { queue: string } | { exchange: string, routing_key: string | null }} dead_letter
 * @property {number} [consumers]
 * @property {number} [message_bytes]
 * @property {number | null} [oldest_message_age_seconds]
 * @property {Rates} [message_stats]
 */

/**
 * @typedef {Named & QueueFields & Partial<Depths>} Queue
 * @typedef {Record<"read_messages" | "read_unmasked" | "consume" | "configure" | "publish", boolean>} Rights
 * @typedef {Queue & { consumer_details?: Consumer[], masking_rules: string[], rights: Rights }} QueueDetails
 */

/**
 * @typedef {object} Consumer
 * @property {string} consumer_tag
 * @property {Named} queue
 * @property {number} prefetch_count
 * @property {boolean} ack_required
 * @property {boolean} exclusive
 * @property {{ connection_name: string, node: string, user: string }} channel_details
 */

/**
 * @typedef {object} Exchange
 * @property {string} vhost
 * @property {string} name
 * @property {string} type
 * @property {boolean} durable
 * @property {boolean} auto_delete
 * @property {boolean} internal
 * @property {Arguments} arguments
 * @property {string | null} policy
 * @property {string | null} alternate_exchange
 */

/**
 * @typedef {object} Binding
 * @property {string} vhost
 * @property {string} source
 * @property {string} destination
 * @property {string} destination_type
 * @property {string} routing_key
 * @property {Arguments} arguments
 * @property {string} properties_key
 */

/**
 * @typedef {Record<"name" | "node" | "vhost" | "user" | "state", string>} Client
 * @typedef {Client & { protocol: string, channels: number, connected_at: number, client_properties: Arguments }} Connection
 * @typedef {Client & { number: number, consumer_count: number, messages_unacknowledged: number, confirm: boolean,
 *   transactional: boolean }} Channel
 */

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
 */

/**
 * @typedef {Message & { position: string, due_at: string | null, dead_reason: string | null }} BrowsedMessage
 * @typedef {Message & { redelivered: boolean, message_count: number }} TakenMessage
 * @typedef {Message & { offset: number, appended_at: string }} StreamMessage
 * @typedef {{ in: string, name: string, method: string }} MaskedField
 * @typedef {{ unmasked: boolean, rules: string[], fields: (MaskedField & { rule: string })[],
 *   body_hidden: string | null }} Masking
 * @typedef {Named & { queues?: string[], exchange: string | null, fields: MaskedField[] }} MaskingRule
 */

/**
 * @typedef {object} Publication
 * @property {"confirmed" | "returned" | "refused"} outcome
 * @property {string[]} stored_in
 * @property {string[]} refused_by
 * @property {number} [reply_code]
 * @property {string} [reply_text]
 */

/**
 * @typedef {object} Move
 * @property {string} vhost
 * @property {string} name
 * @property {string} queue
 * @property {string} to_vhost
 * @property {string | null} to_queue
 * @property {string | null} to_exchange
 * @property {string | null} routing_key
 * @property {string} user
 * @property {string} reason
 * @property {string} started_at
 * @property {number} total
 * @property {number | null} moved
 * @property {"running" | "stopped" | "done" | "cancelled"} state
 * @property {string | null} stopped_because
 */

/**
 * @typedef {{ name: string, tags: string[] }} User
 * @typedef {{ name: string } & Partial<Depths>} Vhost
 * @typedef {Record<"user" | "vhost" | "configure" | "write" | "read", string>} Permission
 * @typedef {{ id: string, user: string, right: string, vhost: string | null, pattern: string | null }} Grant
 * @typedef {Record<"id" | "user" | "name" | "created_at", string>} ApiKey
 * @typedef {Named & { pattern: string, "apply-to": string, priority: number, definition: Arguments }} Policy
 * @typedef {Record<"id" | "time" | "user" | "action", string> &
 *   Record<"vhost" | "object" | "detail" | "reason", string | null>} AuditRecord
 * @typedef {{ imported: Record<string, number>, skipped: Record<"kind" | "name" | "reason", string>[] }} ImportReport
 */

export {};
