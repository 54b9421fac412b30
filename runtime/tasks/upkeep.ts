import { ACTIVE_STATES, PAUSED_STATES, type TaskState } from '../../machines/protocol/a2a.js';
import { type Command, say } from '../../machines/task.js';
import type { TaskRecord } from '../../storage/store.js';
import type { Timer } from '../services/clock.js';
import type { LiveTasks } from './live-tasks.js';
import type { Services } from '../services/services.js';

const PAGE = 500;
const [MIN_SWEEP_MS, MAX_SWEEP_MS] = [1000, 60_000];

export function interruption(previousBootId: string, now: number): Command {
  const kedi_interruption = {
    reason: 'server_interrupted',
    previous_boot_id: previousBootId,
    detected_at: new Date(now).toISOString(),
  };
  const words = say(
    'The server was interrupted before this task finished (server_interrupted). ' +
      'It was not run again; whatever it had already done stays done.',
  );
  return { type: 'interrupt', note: { ...words, metadata: { kedi_interruption } } };
}

/** The work that no caller asks for: recovery at start, then deadlines as they fall due. */
export class Upkeep {
  readonly #services: Services;
  readonly #tasks: LiveTasks;
  #timer?: Timer;
  #sweeping?: Promise<void>;
  #stopped = false;

  constructor(services: Services, tasks: LiveTasks) {
    this.#services = services;
    this.#tasks = tasks;
  }

  /** Fails what the last run left unfinished, and applies today's bounds. Nothing is replayed. */
  async start(): Promise<void> {
    const { store, clock } = this.#services;
    await this.commandEach(ACTIVE_STATES, ({ bootId }) => interruption(bootId, clock.now()));
    const nextSweep = await this.#sweep();
    await store.trim(this.#tasks.retention);
    this.#sweepAt(nextSweep);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#timer?.cancel();
    await this.#sweeping;
  }

  /**
   * Commands the tasks in these states, oldest first, until `commandFor` has no command for one.
   * Returns that task.
   */
  async commandEach(
    states: readonly TaskState[],
    commandFor: (record: TaskRecord) => Command | undefined,
  ): Promise<TaskRecord | undefined> {
    for (let after: TaskRecord | undefined, limit = 1; ; limit = PAGE) {
      const page = await this.#services.store.listTasks({ states, order: 'oldest', after, limit });
      const commands = page.map(commandFor);
      await Promise.all(
        page.map(async ({ taskId }, index) => {
          const command = commands[index];
          if (command) await this.#tasks.command(taskId, { command });
        }),
      );
      const spared = page[commands.indexOf(undefined)];
      if (spared || page.length < limit) return spared;
      after = page.at(-1);
    }
  }

  /** Acts on the deadlines that have passed, and returns the time of the next. */
  async #sweep(): Promise<number> {
    const { store, clock, limits } = this.#services;
    const now = clock.now();
    const timeout = limits.pauseTimeoutMs || Infinity;
    const note = say('Nobody answered this task within --pause-timeout.');
    const oldestLeft = await this.commandEach(PAUSED_STATES, ({ statusAt, snapshot }) =>
      statusAt + timeout <= now ? { type: 'expire', turn: snapshot.context.turn, note } : undefined,
    );
    await store.forgetReceipts(now - limits.dedupeWindowMs);
    await store.expireSessionArtifacts(now);
    const receiptsDueIn = Math.min(Math.max(limits.dedupeWindowMs, MIN_SWEEP_MS), MAX_SWEEP_MS);
    // A task that pauses from now on falls due after `now + timeout`, so none is missed.
    return Math.min((oldestLeft?.statusAt ?? now) + timeout, now + receiptsDueIn);
  }

  #sweepAt(time: number): void {
    if (this.#stopped) return;
    const { clock, log, secrets } = this.#services;
    const sweep = async (): Promise<void> => {
      try {
        this.#sweepAt(await this.#sweep());
      } catch (error) {
        log.error({ stack: secrets.stackOf(error) }, 'could not act on deadlines');
        this.#sweepAt(clock.now() + MIN_SWEEP_MS);
      }
    };
    const delay = Math.max(0, time - clock.now());
    this.#timer = clock.setTimeout(() => void (this.#sweeping = sweep()), delay, {
      background: true,
    });
  }
}
