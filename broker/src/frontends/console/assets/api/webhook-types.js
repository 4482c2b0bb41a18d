// The management API's answers about webhooks, as far as the console uses them. Nothing here runs.

/**
 * @typedef {object} Webhook
 * @property {string} vhost
 * @property {string} topic
 * @property {string} queue
 * @property {string} url
 * @property {boolean} is_signed
 * @property {number} concurrency
 * @property {string | null} dead_letter_queue
 * @property {"untried" | "working" | "failing" | "slowed" | "down"} state
 * @property {{ waiting: number, delayed: number, dead_letters: number | null } | null} messages
 * @property {number} failures_in_a_row
 * @property {string | null} last_success_at
 * @property {string | null} last_error
 * @property {boolean} may_delete
 */

export {};
