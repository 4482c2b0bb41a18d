// The management API's answers about schedules, as far as the console uses them. Nothing here runs.

/**
 * @import { Versioned } from "./admin-types.js"
 * @import { Content } from "./message-types.js"
 * @import { Named } from "./types.js"
 */

/**
 * @typedef {{ cron?: string, time_zone?: string, interval?: string, grace: string, missed: string }} ScheduleTiming
 * @typedef {Record<"scheduled_at" | "published_at" | "message_id", string>} Run
 * @typedef {Versioned & Named & ScheduleTiming & Content & { exchange: string, routing_key: string,
 *   last_run: Run | null, next_run: string | null, warnings: string[] }} Schedule
 * @typedef {{ next_runs: string[], warnings: string[] }} ScheduleForecast
 */

export {};
