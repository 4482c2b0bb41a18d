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
 * @typedef {{ items: Item[], page: number, page_size: number, page_count: number, filtered_count: number,
 *   silent_nodes?: string[] }} Paged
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
 * @property {Problem[]} problems The worst first.
 */

/**
 * @typedef {{ severity: "warning" | "error", label: string, title: string, text: string, browse?: string | null }} Problem
 *   `browse` is the state of the messages that would show more.
 */

/**
 * @typedef {Named & QueueFields & Partial<Depths>} Queue
 * @typedef {Record<"browse" | "read_messages" | "read_unmasked" | "consume" | "configure" | "publish" | "bind" | "move",
 *   boolean>} Rights
 * @typedef {Queue & { consumer_details?: Consumer[], masking_rules: string[], rights: Rights }} QueueDetails
 */

/**
 * @typedef {object} Consumer
 * @property {string} consumer_tag
 * @property {Named} queue
 * @property {number} prefetch_count
 * @property {number} messages_unacknowledged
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
 * @property {Record<"delete" | "publish" | "bind_from" | "bind_to", boolean>} [rights]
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
 * @property {boolean} [removable]
 */

/**
 * @typedef {Record<"name" | "node" | "vhost" | "user" | "state", string>} Client
 * @typedef {Client & { protocol: string, channels: number, connected_at: number, client_properties: Arguments,
 *   messages_unacknowledged: number, user_provided_name?: string }} Connection
 * @typedef {Client & { number: number, consumer_count: number, messages_unacknowledged: number, confirm: boolean,
 *   transactional: boolean }} Channel
 */

/** @typedef {{ in: string, name?: string, method: string }} MaskedField The routing key has no name. */

export {};
