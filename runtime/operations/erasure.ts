import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { Erasable, Erased, TaskRecord } from '../../storage/records.js';
import { Chore } from '../chore.js';
import { nap, type Timer } from '../services/clock.js';
import type { Services } from '../services/services.js';
import { boundsOf } from '../tasks/commit.js';
import type { LiveTasks } from '../tasks/live-tasks.js';
import { type ErasureTarget, planErasure, targetOf, UNFINISHED } from './erasure-plan.js';
import { written } from './writing.js';

const PAGE = 50;
/** How often an erasure starts again because new tasks have come, and the pause before that. */
const [MOST_ROUNDS, ROUND_MS] = [20, 50];
const [MIN_SWEEP_MS, MAX_SWEEP_MS] = [1000, 60_000];

/** Removes what someone asks to be forgotten, and with `--retain` what has grown old. */
export class Erasure {
  readonly #services: Services;
  readonly #tasks: LiveTasks;
  readonly #ageing: Chore;
  readonly #underWay = new Set<Promise<unknown>>();
  #timer?: Timer;

  constructor(services: Services, tasks: LiveTasks) {
    this.#services = services;
    this.#tasks = tasks;
    this.#ageing = new Chore(services, 'could not erase old tasks', () => this.#eraseOld());
  }

  start(): void {
    this.#ageing.start();
    this.#ageing.ask();
  }

  /** An erasure that is under way ends after its batch, with an error. */
  async stop(): Promise<void> {
    this.#timer?.cancel();
    await Promise.allSettled([this.#ageing.stop(), ...this.#underWay]);
  }

  /**
   * It can be repeated, and finds nothing if there is nothing or that is someone else's. `by` is the
   * caller who asks, for the log.
   */
  async erase(given: ErasureTarget, by?: string): Promise<Erased> {
    const target = targetOf(given);
    const erased = { tasks: 0, sessions: 0 };
    const erasing = this.#erase(target, erased);
    this.#underWay.add(erasing);
    try {
      await erasing;
      return erased;
    } finally {
      this.#underWay.delete(erasing);
      // Also when it is cut short: what has gone by then is gone.
      if (erased.tasks + erased.sessions > 0) {
        this.#services.log.info({ ...target, ...erased, by }, 'erased');
      }
    }
  }

  async #erase(target: ErasureTarget, erased: Erased): Promise<void> {
    const { store, clock } = this.#services;
    const { taskId, ...scope } = target;
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const { tasks, sessions } = await planErasure(store, target);
      if (tasks + sessions === 0) return;
      if (round > 1) await nap(clock, ROUND_MS);
      await this.#cancelAll(target);
      const batches = this.#inBatches(taskId === undefined ? scope : { taskId }, erased);
      await written(this.#services, 'finish erasing', batches);
    }
    const problem =
      'new tasks keep coming for what is being erased; stop their sender, and erase again';
    throw new ProtocolError('UNSUPPORTED_OPERATION', problem);
  }

  /** The newest go first, so that no queued turn starts as the one before it is canceled. */
  async #cancelAll({ taskId, ...scope }: ErasureTarget): Promise<void> {
    if (taskId !== undefined) return this.#cancel(taskId);
    for (const states of [['TASK_STATE_SUBMITTED'], UNFINISHED] as const) {
      for (let after: TaskRecord | undefined; ;) {
        const query = { scope, states, order: 'newest', after, limit: PAGE } as const;
        const page = await this.#services.store.tasks.list(query);
        await Promise.all(page.map((task) => this.#cancel(task.taskId)));
        if (page.length < PAGE) break;
        after = page.at(-1);
      }
    }
  }

  /** Resolves once the agent's `abandon` has what it needs of the stored task. */
  async #cancel(taskId: string): Promise<void> {
    this.#checkOpen();
    await this.#tasks.command(taskId, { command: { type: 'cancel', note: {} } });
    await this.#tasks.whenSettled(taskId);
  }

  async #inBatches(what: Erasable, erased: Erased): Promise<void> {
    const { store, limits } = this.#services;
    for (;;) {
      this.#checkOpen();
      const { tasks, sessions } = await store.upkeep.erase(what, boundsOf(limits));
      if (tasks + sessions === 0) return;
      erased.tasks += tasks;
      erased.sessions += sessions;
    }
  }

  /** A disk that is full refuses new work, but not this. */
  #checkOpen(): void {
    if (this.#tasks.intake.isClosed) this.#tasks.intake.checkOpen();
  }

  async #eraseOld(): Promise<void> {
    const { clock, limits, log } = this.#services;
    const { retainMs } = limits;
    if (!retainMs) return;
    const erased = { tasks: 0, sessions: 0 };
    try {
      await this.#inBatches({ idleBy: clock.now() - retainMs }, erased);
    } catch (error) {
      if (!this.#tasks.intake.isClosed) throw error;
    } finally {
      if (erased.tasks + erased.sessions > 0) log.info(erased, 'erased by age');
      const pause = Math.min(Math.max(retainMs / 10, MIN_SWEEP_MS), MAX_SWEEP_MS);
      if (this.#ageing.isOn)
        this.#timer = clock.setTimeout(() => this.#ageing.ask(), pause, { background: true });
    }
  }
}
