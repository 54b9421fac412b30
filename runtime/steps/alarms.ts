import type { Waiter } from '../../storage/records.js';
import { StoreDamaged } from '../../storage/store.js';
import { logFailure } from '../chore.js';
import { type Deferred, deferred } from '../deferred.js';
import type { Timer } from '../services/clock.js';
import type { Services } from '../services/services.js';
import type { LiveTasks } from '../tasks/live-tasks.js';

const PAGE = 100;
/** Beyond the slots, so many woken tasks may queue in memory. The rest stay on disk until they fit. */
const MOST_QUEUED = 1000;
const RETRY_MS = 1000;
/** A timer does not notice that the clock was set, or that the machine slept. */
const LONGEST_NAP_MS = 60_000;

/** Wakes each waiting task at its stored time. */
export class Alarms {
  readonly #services: Services;
  readonly #tasks: LiveTasks;
  #awake = 0;
  #room?: Deferred;
  #next = Infinity;
  #timer?: Timer;
  #ringing?: Promise<void>;
  #isOn = false;

  constructor(services: Services, tasks: LiveTasks) {
    this.#services = services;
    this.#tasks = tasks;
    services.store.news.on('due', (at) => this.#ringAt(at));
  }

  start(): void {
    this.#isOn = true;
    this.#ring();
  }

  async stop(): Promise<void> {
    this.#isOn = false;
    this.#timer?.cancel();
    this.#room?.resolve();
    await this.#ringing;
  }

  #ringAt(time: number): void {
    const { clock } = this.#services;
    if (!this.#isOn || time >= this.#next) return;
    this.#next = time;
    if (this.#ringing) return;
    this.#timer?.cancel();
    const delay = Math.max(0, time - clock.now());
    this.#timer = clock.setTimeout(() => this.#ring(), delay, { background: true });
  }

  #ring(): void {
    const { clock } = this.#services;
    this.#next = Infinity;
    this.#ringing = this.#wakeAll()
      .catch((error: unknown) => {
        logFailure(this.#services, 'could not wake tasks', error);
        return clock.now() + RETRY_MS;
      })
      .then((next) => {
        const time = Math.min(next, this.#next, clock.now() + LONGEST_NAP_MS);
        [this.#ringing, this.#next] = [undefined, Infinity];
        this.#ringAt(time);
      });
  }

  /** Returns when to look again. */
  async #wakeAll(): Promise<number> {
    const { store, clock, limits } = this.#services;
    let next = Infinity;
    for (let after: Waiter | undefined; this.#isOn;) {
      if (this.#awake >= limits.maxConcurrency + MOST_QUEUED) {
        await (this.#room = deferred()).promise;
        continue;
      }
      if (store.replicas.vacancies() >= MOST_QUEUED) return clock.now() + RETRY_MS;
      const page = await store.upkeep.waiters({ after, limit: PAGE });
      const due = page.filter(({ wakeAt }) => wakeAt <= clock.now());
      const outcomes = await Promise.allSettled(due.map(({ taskId }) => this.#wake(taskId)));
      // As in an outage. Those that could not be woken hold up no other.
      if (outcomes.some(({ status }) => status === 'rejected')) next = clock.now() + RETRY_MS;
      if (due.length < PAGE) return Math.min(next, page[due.length]?.wakeAt ?? Infinity);
      after = page.at(-1);
    }
    return next;
  }

  async #wake(taskId: string): Promise<void> {
    const now = this.#services.clock.now();
    await this.#tasks.command(taskId, { command: { type: 'wake', now } }).catch((error) => {
      if (error instanceof StoreDamaged) this.#services.store.news.emit('damage', error);
      throw error;
    });
    this.#awake++;
    void this.#tasks.whenSettled(taskId).then(() => {
      this.#awake--;
      this.#room?.resolve();
    });
  }
}
