const BEATS_PER_INTERVAL = 2;
const SILENT_INTERVALS = 2;

/** Counts beats and not time, so that a blocked event loop is not mistaken for a silent broker. */
export class Heartbeat {
  readonly #timer: NodeJS.Timeout;
  #unansweredBeats = 0;

  constructor(seconds: number, beat: () => void, onSilence: () => void) {
    const tick = (): void => {
      if (this.#unansweredBeats++ < SILENT_INTERVALS * BEATS_PER_INTERVAL) beat();
      else onSilence();
    };
    this.#timer = setInterval(tick, (seconds * 1000) / BEATS_PER_INTERVAL);
  }

  noteInput(): void {
    this.#unansweredBeats = 0;
  }

  stop(): void {
    clearInterval(this.#timer);
  }
}
