import type { TaskPosition } from '../../storage/records.js';
import { type Store, StoreDamaged } from '../../storage/store.js';
import { logFailure } from '../chore.js';
import type { Timer } from '../services/clock.js';
import type { Services } from '../services/services.js';
import type { LiveTasks } from './live-tasks.js';

const PAGE = 500;
const [MIN_SWEEP_MS, MAX_SWEEP_MS] = [1000, 60_000];

/** Acts on each task that paused by this time, a page at once. Returns the first that paused later. */
export async function eachPause(
  store: Store,
  pausedBy: number,
  act: (taskId: string) => Promise<unknown>,
): Promise<TaskPosition | undefined> {
  for (let after: TaskPosition | undefined, limit = 1; ; limit = PAGE) {
    const page = await store.upkeep.pauses({ after, limit });
    const due = page.filter(({ statusAt }) => statusAt <= pausedBy);
    await Promise.all(due.map(({ taskId }) => act(taskId)));
    if (due.length < limit) return page[due.length];
    after = page.at(-1);
  }
}

/** Acts on stored times as they fall due. A timer would not outlast its process. */
export class Deadlines {
  readonly #services: Services;
  readonly #tasks: LiveTasks;
  #timer?: Timer;
  #sweeping?: Promise<void>;
  #stopped = false;

  constructor(services: Services, tasks: LiveTasks) {
    this.#services = services;
    this.#tasks = tasks;
  }

  /** Resolves once those that passed while the server was down are dealt with. */
  async start(): Promise<void> {
    this.#sweepAt(await this.#sweep());
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#timer?.cancel();
    await this.#sweeping;
  }

  /** Acts on the deadlines that have passed, and returns the time of the next. */
  async #sweep(): Promise<number> {
    const { store, clock, limits } = this.#services;
    const now = clock.now();
    const timeout = limits.pauseTimeoutMs || Infinity;
    const oldestLeft = await eachPause(store, now - timeout, (taskId) =>
      this.#expire(taskId, now - timeout),
    );
    await store.upkeep.forgetReceipts(now - limits.dedupeWindowMs);
    await store.upkeep.expireArtifacts(now);
    const receiptsDueIn = Math.min(Math.max(limits.dedupeWindowMs, MIN_SWEEP_MS), MAX_SWEEP_MS);
    // A task that pauses from now on falls due after `now + timeout`, so none is missed.
    return Math.min((oldestLeft?.statusAt ?? now) + timeout, now + receiptsDueIn);
  }

  async #expire(taskId: string, pausedBy: number): Promise<void> {
    const { store } = this.#services;
    try {
      const record = await store.tasks.get(taskId);
      if (!record || record.statusAt > pausedBy) return;
      const { turn, run } = record.snapshot.context;
      await this.#tasks.command(taskId, { command: { type: 'expire', turn, run } });
    } catch (error) {
      // It would hold up every later deadline, at each sweep.
      if (error instanceof StoreDamaged) store.news.emit('damage', error);
      else if (!this.#tasks.isDamaged(taskId)) throw error;
    }
  }

  #sweepAt(time: number): void {
    if (this.#stopped) return;
    const { clock } = this.#services;
    const sweep = async (): Promise<void> => {
      try {
        this.#sweepAt(await this.#sweep());
      } catch (error) {
        logFailure(this.#services, 'could not act on deadlines', error);
        this.#sweepAt(clock.now() + MIN_SWEEP_MS);
      }
    };
    const delay = Math.max(0, time - clock.now());
    this.#timer?.cancel();
    this.#timer = clock.setTimeout(() => void (this.#sweeping = sweep()), delay, {
      background: true,
    });
  }
}
