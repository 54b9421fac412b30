import { TASK_STATES } from '../../machines/protocol/a2a.js';
import { type Store, StoreDamaged } from '../../storage/store.js';
import type { Clock } from '../services/clock.js';

/** A time further ahead than this came from a clock that was wrong then, and is not followed. */
const MOST_AHEAD_MS = 24 * 3600 * 1000;

/**
 * The time that statuses bear. Listings and retention are ordered by it, so it does not go back.
 * When the clock is set back, this runs at half speed until the clock has caught up.
 */
export class StatusClock {
  readonly #clock: Clock;
  #readAt: number;
  #time: number;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#readAt = this.#time = clock.now();
  }

  now(): number {
    const now = this.#clock.now();
    const slowly = this.#time + Math.max(0, now - this.#readAt) / 2;
    this.#time = slowly > now && slowly < now + MOST_AHEAD_MS ? slowly : now;
    this.#readAt = now;
    return Math.ceil(this.#time);
  }

  /** The clock may have been set back while no server ran. */
  async follow({ tasks }: Store): Promise<void> {
    try {
      const [newest] = await tasks.list({ states: TASK_STATES, order: 'newest', limit: 1 });
      if (newest && newest.statusAt > this.now()) this.#time = newest.statusAt + 1;
    } catch (error) {
      if (!(error instanceof StoreDamaged)) throw error;
    }
  }
}
