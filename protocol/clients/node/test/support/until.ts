import { setTimeout as sleep } from "node:timers/promises";

const POLL_INTERVAL = 5;

/** Polls until the probe gives something other than `false` or `undefined`, and returns that. */
export async function until<Found>(
  what: string,
  probe: () => Found | false | undefined | Promise<Found | false | undefined>,
  patience = 30_000,
): Promise<Found> {
  const deadline = performance.now() + patience;
  for (;;) {
    const found = await probe();
    if (found !== false && found !== undefined) return found;
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(POLL_INTERVAL);
  }
}
