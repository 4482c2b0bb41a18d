import type { StreamOffset } from "./types.js";

const INTERVAL = /^(\d+)([smhDMY])$/;
const DAY = 86_400_000;
const UNITS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, D: DAY, M: 30 * DAY, Y: 365 * DAY };

/**
 * Where a reader resumes if nothing has been delivered to it. The broker does not say which offset a relative
 * start came to, so the start is pinned to a time; asking for it again would skip what came in between.
 */
export function pinStart(start: StreamOffset | undefined, now: number): StreamOffset {
  if (start === undefined || start === "next" || start === "last") return new Date(now);
  const [, count, unit = ""] = (typeof start === "string" ? INTERVAL.exec(start) : null) ?? [];
  const unitLength = UNITS[unit];
  return unitLength === undefined ? start : new Date(Math.max(0, now - Number(count) * unitLength));
}
