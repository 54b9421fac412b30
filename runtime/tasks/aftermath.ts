import { isActive, type Json, stateName, textOf } from '../../machines/protocol/a2a.js';
import { StepLog } from '../../machines/step-log.js';
import { Lanes } from '../lanes.js';
import { SMALL_BYTES } from '../memory/bytes-in-flight.js';
import type { Services } from '../services/services.js';
import { abandonOf } from '../turn/agent-values.js';
import { storedUsage, type TaskUsage } from '../turn/usage.js';
import type { LiveTask } from './live-task.js';

/** What follows a task's pause or end, once that is synced: a log line, and the agent's `abandon`. */
export class Aftermath {
  readonly #services: Services;
  readonly #abandoning = new Set<Promise<void>>();
  readonly #reads = new Lanes(1);
  #unreleased?: Set<string>;

  constructor(services: Services) {
    this.#services = services;
  }

  /** Resolves once it needs the stored task no longer. Nobody waits for the agent. */
  async follow(task: LiveTask, since: number): Promise<void> {
    const abandons = task.abandons.size > 0 && abandonOf(this.#services.agent) !== undefined;
    await Promise.all([this.#log(task, since), abandons && this.#abandon(task)]);
  }

  /** Resolves when each call of `abandon` so far has. */
  async settled(): Promise<void> {
    await Promise.all(this.#abandoning);
  }

  /** From now on, the set holds the id of each task whose `abandon` has not gone well. */
  watchAbandons(): ReadonlySet<string> {
    return (this.#unreleased ??= new Set());
  }

  async #log({ identity, status, turn, weight }: LiveTask, since: number): Promise<void> {
    if (!status || isActive(status.state)) return;
    const { log, clock } = this.#services;
    const state = stateName(status.state);
    const ms = clock.now() - since;
    const fields = {
      state,
      ms,
      ...identity,
      ...(turn?.usage ?? (await this.#usageOf(identity.taskId, weight))),
    };
    if (status.state !== 'TASK_STATE_FAILED') return log.info(fields, `task ${state}`);
    // Without a stack the words are the runtime's own, so no message content is logged.
    const cause = turn?.stack
      ? { stack: turn.stack }
      : { reason: textOf(status.message?.parts ?? []) };
    log.warn({ ...fields, ...cause }, 'task failed');
  }

  /**
   * This reads every message of the task, and hundreds may be canceled or expire together, so large
   * ones take turns. A task that cannot be read still gets its line.
   */
  #usageOf(taskId: string, weight: number): Promise<TaskUsage> {
    const read = (): Promise<TaskUsage> => storedUsage(this.#services.store, taskId);
    return this.#reads.run(weight > SMALL_BYTES ? 'large' : taskId, read).catch(() => ({}));
  }

  async #abandon(task: LiveTask): Promise<void> {
    const { agent, log, secrets } = this.#services;
    const { taskId } = task.identity;
    this.#unreleased?.add(taskId);
    const logAs = (problem: string) => (error: unknown) =>
      log.error({ taskId, stack: secrets.stackOf(error) }, problem);
    const release = async (memos: Json[]): Promise<void> => {
      const calls = memos.map(async (memo) => agent.abandon?.(memo));
      await Promise.allSettled(calls);
      await Promise.all(calls);
      this.#unreleased?.delete(taskId);
    };
    const reading = this.#memosOf(task);
    const abandoning = reading
      .then(release, logAs('could not read what the task holds, so abandon() was not called'))
      .catch(logAs("the agent's abandon() failed"))
      .finally(() => this.#abandoning.delete(abandoning));
    this.#abandoning.add(abandoning);
    await Promise.allSettled([reading]);
  }

  async #memosOf(task: LiveTask): Promise<Json[]> {
    const { tasks } = this.#services.store;
    const memo = task.abandons.has('abandon') ? await this.#memoOf(task) : undefined;
    const entries = task.abandons.has('abandonHolds')
      ? await tasks.steps(task.identity.taskId)
      : [];
    return [...(memo === undefined ? [] : [memo]), ...new StepLog(entries).holds];
  }

  /** That of a pause which was never stored, or else that of the last which was. */
  async #memoOf({ turn, identity }: LiveTask): Promise<Json | undefined> {
    if (turn?.memo !== undefined) return turn.memo;
    return (await this.#services.store.tasks.carry(identity.taskId))?.memo;
  }
}
