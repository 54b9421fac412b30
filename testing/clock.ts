import type { Clock, Timer } from '../runtime/services/clock.js';

interface Armed {
  at: number;
  callback(): void;
  background: boolean;
  owner: Timers;
}

/** The clock as one server has it. */
export interface Timers extends Clock {
  /** Drops that server's timers, and any that it sets until `start`. */
  stop(): void;
  start(): void;
}

/** Stands still until it is set. A timer whose time has come fires by itself, as a real one does. */
export class ManualClock {
  #now: number;
  readonly #timers = new Set<Armed>();

  constructor(now: number) {
    this.#now = now;
  }

  now(): number {
    return this.#now;
  }

  newSet(): Timers {
    let isStopped = false;
    const timers: Timers = {
      now: () => this.#now,
      setTimeout: (callback, ms, { background = false } = {}): Timer => {
        const timer = { at: this.#now + ms, callback, background, owner: timers };
        if (!isStopped && ms !== Infinity) this.#timers.add(timer);
        if (ms <= 0) setImmediate(() => this.set(this.#now));
        return { cancel: () => this.#timers.delete(timer) };
      },
      clearTimeout: (timer) => timer.cancel(),
      start: () => (isStopped = false),
      stop: () => {
        isStopped = true;
        for (const timer of this.#timers) if (timer.owner === timers) this.#timers.delete(timer);
      },
    };
    return timers;
  }

  /** When the timers of running turns are due. The others only look for what the store says is due. */
  get deadlines(): number[] {
    return [...this.#timers].filter(({ background }) => !background).map(({ at }) => at);
  }

  set(time: number): void {
    this.#now = time;
    const due = [...this.#timers].filter(({ at }) => at <= time).sort((a, b) => a.at - b.at);
    for (const timer of due) if (this.#timers.delete(timer)) timer.callback();
  }
}
