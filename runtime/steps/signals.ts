import { isTerminal, type Json, stateName } from '../../machines/protocol/a2a.js';
import { ProtocolError, taskNotFound } from '../../machines/protocol/protocol-error.js';
import type { Signal } from '../../machines/step-log.js';
import { copyJson, jsonBytes } from '../json.js';
import { weigh, weightOfTask } from '../memory/weight.js';
import { Lanes } from '../lanes.js';
import type { Services } from '../services/services.js';
import type { LiveTasks } from '../tasks/live-tasks.js';
import { checkName } from './arguments.js';

export const MAX_SIGNAL_BYTES = 1024 * 1024;

/** It says nothing of the token, nor whether it was ever good. */
const unknownCallback = (): Error =>
  new ProtocolError('TASK_NOT_FOUND', 'this callback is unknown, or its task has finished');

/** Brings word from outside to a resumable task. Each resolves once that is synced. */
export class Signals {
  readonly #services: Services;
  readonly #tasks: LiveTasks;
  readonly #sameToken = new Lanes(1);

  constructor(services: Services, tasks: LiveTasks) {
    this.#services = services;
    this.#tasks = tasks;
  }

  /** Throws unless the token is that of an unfinished task's callback. */
  async check(token: string): Promise<{ taskId: string; step: string; name: string }> {
    const { store } = this.#services;
    const callback = await store.tasks.callback(token);
    const record = callback && (await store.tasks.get(callback.taskId));
    if (!callback || !record || isTerminal(record.state)) throw unknownCallback();
    return callback;
  }

  /** A POST to a callback's URL. Only the first counts. */
  post(token: string, value: Json): Promise<void> {
    return this.#sameToken.run(token, async () => {
      const { taskId, step, name } = await this.check(token);
      const entries = await this.#services.store.tasks.steps(taskId);
      if (entries.some((entry) => entry.type === 'signal' && entry.step === step)) return;
      if (!(await this.#deliver(taskId, { name, step, value }))) throw unknownCallback();
    });
  }

  /** From the host program, to a callback of this name that the task has or is yet to make. */
  async send(taskId: string, name: string, given: unknown): Promise<void> {
    const { store, agent, limits } = this.#services;
    checkName(name);
    const value = given === undefined ? undefined : copyJson(given, "the signal's value");
    const bytes = jsonBytes([value]);
    if (bytes > MAX_SIGNAL_BYTES) throw new RangeError("the signal's value exceeds 1 MiB");
    const before = await store.tasks.get(taskId);
    if (before && weightOfTask(before) + weigh([value]) > limits.maxTaskBytes) {
      throw new RangeError(`task ${taskId} would exceed --max-task-bytes (${limits.maxTaskBytes})`);
    }
    if (await this.#deliver(taskId, { name, value })) return;
    const { state } = (await store.tasks.get(taskId)) ?? {};
    if (!state) throw taskNotFound(taskId);
    const why = agent.resumable ? `it is ${stateName(state)}` : 'its agent is not resumable';
    const problem = `task ${taskId} takes no signal: ${why}`;
    throw new ProtocolError('UNSUPPORTED_OPERATION', problem, { taskId, state });
  }

  async #deliver(
    taskId: string,
    fields: Pick<Signal, 'name' | 'step' | 'value'>,
  ): Promise<boolean> {
    const { agent, clock, newId } = this.#services;
    if (!agent.resumable) return false;
    // A write that fails would fail the task, where a refusal only has the sender try again.
    this.#tasks.intake.checkWritable();
    const signal: Signal = { type: 'signal', id: newId(), at: clock.now(), ...fields };
    return (
      (await this.#tasks.command(taskId, { command: { type: 'signal', signal } })) !== undefined
    );
  }
}
