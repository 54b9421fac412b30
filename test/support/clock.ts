import type { Clock } from '../../runtime/services/clock.js';

/** A clock that moves only when told to. */
export class ManualClock implements Clock {
  #now = Date.parse('2030-01-01T00:00:00Z');
  #timers = new Set<{ at: number; callback: () => void }>();

  now() {
    return this.#now;
  }

  setTimeout(callback: () => void, ms: number) {
    const timer = { at: this.#now + ms, callback };
    this.#timers.add(timer);
    return { cancel: () => void this.#timers.delete(timer) };
  }

  clearTimeout(timer) {
    timer.cancel();
  }

  timersWithin(ms: number) {
    return [...this.#timers].filter(({ at }) => at <= this.#now + ms).length;
  }

  advance(ms: number) {
    this.#now += ms;
    const due = [...this.#timers].filter(({ at }) => at <= this.#now).sort((a, b) => a.at - b.at);
    for (const timer of due) if (this.#timers.delete(timer)) timer.callback();
  }
}
