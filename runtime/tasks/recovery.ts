import type { SessionId, TaskRecord, Waiter } from '../../storage/records.js';
import { Chore } from '../chore.js';
import { deferred } from '../deferred.js';
import { nap, within } from '../services/clock.js';
import type { Services } from '../services/services.js';
import type { LiveSession, LiveSessions } from '../sessions/live-sessions.js';
import type { LiveTasks } from './live-tasks.js';

const PAGE = 500;
const RETRY_MS = 1000;

/** A task that the server has died under this often, with no step finished, may be the cause. */
const SUSPECT_AFTER = 2;
/** How long a suspect is watched before the next is let go too, and all other work waits for them. */
const [WATCH_MS, HOLD_MS] = [10_000, 5000];

/** Even after a failure, so that nothing is still under way when the store is closed. */
async function allOnceSettled(work: Promise<void>[]): Promise<void> {
  await Promise.allSettled(work);
  await Promise.all(work);
}

interface Restored {
  session: LiveSession;
  /** The task that is first in its queue. */
  head?: TaskRecord;
}

/**
 * Takes over what another server has left, at the start and whenever there is news of more, and
 * tells each task. The charts decide what follows.
 */
export class Recovery {
  readonly #services: Services;
  readonly #sessions: LiveSessions;
  readonly #tasks: LiveTasks;
  readonly #takingOver: Chore;
  readonly #welcoming: Chore;
  /** In the order in which they are to ask for slots. */
  #restored: Restored[] = [];
  readonly #joined = new Set<LiveSession>();

  constructor(services: Services, sessions: LiveSessions, tasks: LiveTasks) {
    const { news, replicas } = services.store;
    this.#services = services;
    this.#sessions = sessions;
    this.#tasks = tasks;
    this.#takingOver = new Chore(services, 'could not take sessions over', () => this.#takeMore());
    this.#welcoming = new Chore(services, 'could not queue a task', () => this.#welcomeGuests());
    sessions.onRoom(() => replicas.vacancies() > 0 && this.#takingOver.ask());
    news.on('vacant', () => this.#takingOver.ask()).on('joined', (id) => this.#noteJoined(id));
  }

  /** Resolves once all that comes of the interruption is synced. No turn starts yet. */
  async interrupt(): Promise<void> {
    await this.#takeOver();
    if (!this.#services.agent.resumable) await this.#interruptWaiters();
  }

  async goOn(): Promise<void> {
    await this.#letGo();
    this.#takingOver.start();
    this.#welcoming.start();
  }

  /** Gives back what was taken over and has not gone on, so that it can be taken again. */
  async giveUp(): Promise<void> {
    for (const { session } of this.#restored.splice(0)) await this.#giveBack(session);
  }

  /** What it was taking over just then is left as it is stored. */
  async stop(): Promise<void> {
    await Promise.all([this.#takingOver.stop(), this.#welcoming.stop()]);
  }

  async #takeOver(): Promise<void> {
    const { store } = this.#services;
    const taken = await store.sessions.takeOver(this.#sessions.room);
    this.#restored = taken.map((one) => ({ session: this.#sessions.restore(one) }));
    const adoptions = this.#restored.map(async (one) => {
      const { session } = one;
      await allOnceSettled(session.queue.map((taskId) => this.#tasks.adopt(taskId, session)));
      const [first] = session.queue;
      if (first) one.head = await store.tasks.get(first);
    });
    await allOnceSettled(adoptions);
    this.#restored.sort((a, b) => (a.head?.seat?.place ?? 0) - (b.head?.seat?.place ?? 0));
  }

  async #takeMore(): Promise<void> {
    if (this.#tasks.intake.refusal) return;
    try {
      await this.#takeOver();
      if (!this.#takingOver.isOn) return;
      const tookAny = this.#restored.length > 0;
      await this.#letGo();
      // Those whose tasks have failed or ended took no slot.
      if (tookAny && this.#services.store.replicas.vacancies() > 0) this.#takingOver.ask();
    } catch (error) {
      // What is given back is news again at once.
      await nap(this.#services.clock, RETRY_MS);
      throw error;
    } finally {
      await this.giveUp();
    }
  }

  /** The whole queue goes, so that its order holds. */
  async #giveBack(session: LiveSession): Promise<void> {
    const { queue } = session;
    this.#tasks.disown(session);
    for (const taskId of queue) session.forget(taskId);
    await Promise.all(queue.map((taskId) => this.#tasks.whenSettled(taskId)));
    session.recovered();
  }

  #noteJoined(id: SessionId): void {
    const session = this.#sessions.find(id);
    if (!session) return;
    this.#joined.add(session);
    this.#welcoming.ask();
  }

  /** Adds the tasks that guests have queued to the live queues, each in its stored order. */
  async #welcomeGuests(): Promise<void> {
    const sessions = [...this.#joined].filter((one) => this.#sessions.find(one) === one);
    this.#joined.clear();
    await allOnceSettled(
      sessions.map((session) => this.#welcome(session.retain()).finally(() => session.release())),
    );
  }

  async #welcome(session: LiveSession): Promise<void> {
    const { store } = this.#services;
    const { epoch, elsewhere, queue } = await store.sessions.get(session);
    if (epoch !== session.epoch || elsewhere !== undefined) return;
    for (const taskId of queue) {
      if (session.knows(taskId) || !(await store.tasks.get(taskId))?.seat?.isLoose) continue;
      if (this.#welcoming.isOn) await this.#tasks.adopt(taskId, session);
    }
  }

  /**
   * Lets the sessions go on. Suspects go first and one at a time, the likeliest ahead, so that the
   * next death is counted against the task that caused it and no other.
   */
  async #letGo(): Promise<void> {
    const { clock, limits } = this.#services;
    const recoveriesOf = ({ head }: Restored): number => head?.snapshot.context.recoveries ?? 0;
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

  /** They have no seat, so only an agent that could not go on with them has to look for them. */
  async #interruptWaiters(): Promise<void> {
    const { store, clock } = this.#services;
    const at = new Date(clock.now()).toISOString();
    for (let after: Waiter | undefined; ;) {
      const page = await store.upkeep.waiters({ after, limit: PAGE });
      await Promise.all(
        page.map(async ({ taskId }) => {
          const record = await store.tasks.get(taskId);
          if (!record || record.seat) return;
          const { bootId } = record;
          await this.#tasks.command(taskId, { command: { type: 'interrupt', bootId, at } });
        }),
      );
      if (page.length < PAGE) return;
      after = page.at(-1);
    }
  }
}
