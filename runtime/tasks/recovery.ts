import type { Command } from '../../machines/task-terms.js';
import type { TaskRecord, Waiter } from '../../storage/records.js';
import { StoreDamaged } from '../../storage/store.js';
import { deferred } from '../deferred.js';
import { within } from '../services/clock.js';
import type { Services } from '../services/services.js';
import type { LiveSession, LiveSessions } from '../sessions/live-sessions.js';
import type { LiveTasks } from './live-tasks.js';

const PAGE = 500;

/** A task that the server has died under this often, with no step finished, may be the cause. */
const SUSPECT_AFTER = 2;
/** How long a suspect is watched before the next is let go too, and all other work waits for them. */
const [WATCH_MS, HOLD_MS] = [10_000, 5000];

/** Takes over what the last server left, and tells each task. The charts decide what follows. */
export class Recovery {
  readonly #services: Services;
  readonly #sessions: LiveSessions;
  readonly #tasks: LiveTasks;
  /** In the order in which they are to ask for slots. */
  #restored: { session: LiveSession; head?: TaskRecord }[] = [];

  constructor(services: Services, sessions: LiveSessions, tasks: LiveTasks) {
    this.#services = services;
    this.#sessions = sessions;
    this.#tasks = tasks;
  }

  /** Resolves once all that comes of the interruption is synced. No turn starts yet. */
  async interrupt(): Promise<void> {
    const { store, agent } = this.#services;
    const sessions = (await store.sessions.takeOver()).map((one) => this.#sessions.restore(one));
    const interruptions = sessions.flatMap((session) =>
      session.queue.map((taskId) => this.#adopt(session, taskId)),
    );
    // Even after a failure, so that none is still under way when the store is closed.
    await Promise.allSettled(interruptions);
    await Promise.all(interruptions);
    if (!agent.resumable) await this.#interruptWaiters();

    for (const session of sessions) {
      const [first] = session.queue;
      this.#restored.push({ session, head: first ? await store.tasks.get(first) : undefined });
    }
    this.#restored.sort((a, b) => (a.head?.seat?.place ?? 0) - (b.head?.seat?.place ?? 0));
  }

  /**
   * Lets the sessions go on. Suspects go first and one at a time, the likeliest ahead, so that the
   * next death is counted against the task that caused it and no other.
   */
  async goOn(): Promise<void> {
    const { clock, limits } = this.#services;
    const recoveriesOf = ({ head }: { head?: TaskRecord }): number =>
      head?.snapshot.context.recoveries ?? 0;
    const threshold = Math.max(1, Math.min(SUSPECT_AFTER, limits.maxRecoveries));
    const all = this.#restored.splice(0);
    const suspects = all.filter((one) => recoveriesOf(one) >= threshold);
    suspects.sort((a, b) => recoveriesOf(b) - recoveriesOf(a));
    const watchEach = async (): Promise<void> => {
      for (const one of suspects) {
        // One more death would fail it, so no other suspect may run beside it, however long it takes.
        const ms = recoveriesOf(one) >= limits.maxRecoveries ? Infinity : WATCH_MS;
        await this.#watch(one.session, one.head?.taskId ?? '', ms);
      }
    };
    if (suspects.length > 0) await within(clock, HOLD_MS, watchEach());
    for (const one of all) if (!suspects.includes(one)) one.session.recovered();
  }

  /** Lets the session go on, and resolves once its task has got somewhere, or after a while. */
  async #watch(session: LiveSession, taskId: string, ms: number): Promise<void> {
    const { store, clock } = this.#services;
    const cleared = deferred();
    const look = (changed: string): void => {
      if (changed !== taskId) return;
      store.tasks.get(taskId).then(
        (record) => record?.snapshot.context.recoveries ?? cleared.resolve(),
        () => cleared.resolve(),
      );
    };
    store.news.on('changed', look);
    session.recovered();
    await within(clock, ms, Promise.race([cleared.promise, this.#tasks.whenSettled(taskId)]));
    store.news.off('changed', look);
  }

  #commandFor({ bootId }: TaskRecord): Command {
    return { type: 'interrupt', bootId, at: new Date(this.#services.clock.now()).toISOString() };
  }

  async #adopt(session: LiveSession, taskId: string): Promise<void> {
    const record = await this.#services.store.tasks.get(taskId);
    if (!record?.seat) throw new StoreDamaged(`task ${taskId} is in a queue, but has no seat`);
    await this.#tasks.adopt({ ...record, seat: record.seat }, session, this.#commandFor(record));
  }

  /** They have no seat, so only an agent that could not go on with them has to look for them. */
  async #interruptWaiters(): Promise<void> {
    const { store } = this.#services;
    for (let after: Waiter | undefined; ;) {
      const page = await store.upkeep.waiters({ after, limit: PAGE });
      await Promise.all(
        page.map(async ({ taskId }) => {
          const record = await store.tasks.get(taskId);
          if (record) await this.#tasks.command(taskId, { command: this.#commandFor(record) });
        }),
      );
      if (page.length < PAGE) return;
      after = page.at(-1);
    }
  }
}
