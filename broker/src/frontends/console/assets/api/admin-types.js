// The management API's answers about access and administration, as far as the console uses them. Nothing here runs.

/**
 * @import { Message } from "./message-types.js"
 * @import { Arguments, Depths, MaskedField, Named } from "./types.js"
 */

/**
 * @typedef {{ etag: string }} Versioned
 * @typedef {"configure" | "write" | "read"} PermissionKind
 * @typedef {{ name: string } & Record<PermissionKind | "read_unmasked", boolean>} VhostRights Each on some name there.
 * @typedef {{ name: string, tags: string[], vhosts: VhostRights[] }} User Whoever is logged in.
 * @typedef {Versioned & { name: string, tags: string[], is_last_administrator: boolean }} ListedUser
 * @typedef {Versioned & { name: string, protected_from_deletion: boolean } & Partial<Depths>} Vhost
 * @typedef {Versioned & Record<"user" | "vhost" | PermissionKind, string>} Permission
 * @typedef {{ id: string, user: string, right: string, vhost: string | null, pattern: string | null }} Grant
 * @typedef {{ queue_count: number, queues: Named[], warnings: string[] }} GrantReach
 * @typedef {Record<"id" | "user" | "name" | "created_at", string>} ApiKey
 * @typedef {Versioned & Named & { pattern: string, "apply-to": string, priority: number, definition: Arguments,
 *   warnings: string[] }} Policy
 */

/**
 * @typedef {{ queues?: string[], exchange?: string | null, fields: MaskedField[] }} RuleSpec
 * @typedef {{ queue_count: number, queues: string[], former_queues: string[], warnings: string[] }} Coverage
 * @typedef {Versioned & Named & RuleSpec & { coverage: Coverage }} MaskingRule
 * @typedef {Pick<Message, "payload" | "routing_key" | "properties" | "masking">} MaskedSample
 * @typedef {{ coverage: Coverage, sample: MaskedSample | null, sample_from: string | null, warnings: string[] }} Trial
 */

/**
 * @typedef {"done" | "refused" | "stopped" | "cancelled" | "unknown"} AuditOutcome
 * @typedef {Record<"id" | "time" | "user" | "action" | "vhost" | "object" | "detail" | "reason" | "error", string> &
 *   { outcome: AuditOutcome, count: number | null }} AuditRecord
 * @typedef {Record<"kind" | "name" | "reason", string>} ImportNote
 * @typedef {{ imported: Record<string, number>, skipped: ImportNote[], warnings: ImportNote[],
 *   summary: string }} ImportReport
 */

/**
 * @typedef {Record<"pending" | "failed" | "last_failed_id", number> &
 *   { oldest_pending_seconds: number | null }} OutboxLevels
 * @typedef {Record<"failed_at" | "reason" | "vhost" | "message_id" | "exchange" | "routing_key", string> &
 *   { id: number, queue: string | null, size: number }} FailedPublish `queue` is the one that refused it.
 * @typedef {{ failed: FailedPublish[], next: number | null }} FailedPage
 */

export {};
