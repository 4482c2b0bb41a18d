export interface Backoff {
  initialDelay: number;
  maxDelay: number;
}

export const DEFAULT_BACKOFF: Backoff = { initialDelay: 100, maxDelay: 5_000 };

/** Doubles with each attempt from 1. Up to half is taken off, so that a dead node's clients do not return at once. */
export function delayBefore(attempt: number, backoff: Backoff, random: () => number = Math.random): number {
  const ceiling = Math.min(backoff.maxDelay, backoff.initialDelay * 2 ** (attempt - 1));
  return Math.ceil(ceiling * (1 - random() / 2));
}
