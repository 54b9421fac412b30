import { EventEmitter } from 'node:events';
import { type AnyActorRef, fromPromise } from 'xstate';
import { isTerminal } from '../../machines/protocol/a2a.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { Command, Stranding } from '../../machines/task-terms.js';
import { taskChart } from '../../machines/task.js';
import type { TaskRecord } from '../../storage/records.js';
import { overtaken } from '../../storage/refusals.js';
import { StoreAway, StoreFull } from '../../storage/store.js';
import { type Deferred, deferred } from '../deferred.js';
import { SchemaChecker } from '../extensions/schema-checker.js';
import { Lanes } from '../lanes.js';
import type { OperatorEvents } from '../operator.js';
import { nap } from '../services/clock.js';
import type { Services } from '../services/services.js';
import type { LiveSession, LiveSessions } from '../sessions/live-sessions.js';
import type { TaskIdentity } from '../turn/turn-draft.js';
import { Aftermath } from './aftermath.js';
import { CommitRefused } from './commit.js';
import type { Feed } from './feed.js';
import { Intake } from './intake.js';
import { type Delivery, LiveTask, type TaskHost } from './live-task.js';
import { Space } from './space.js';
import { StatusClock } from './status-clock.js';

interface Entry {
  task: LiveTask;
  /** Gives back the task's place among the pending. */
  release?: () => void;
  /** Nobody has to wait for it any longer: it has rested, or is stranded. */
  settled: Deferred;
  strandedBy?: Stranding;
}

/** How often a change is tried while other servers get there first. */
const MOST_ATTEMPTS = 10;
const NAP_MS = 100;

/** What `command` resolves with when the server that runs the task has the command in its mail. */
const FORWARDED = 0;

export function notStored(): ProtocolError {
  return new ProtocolError(
    'NOT_ACCEPTING_WORK',
    'the server could not store the task; nothing ran',
  );
}

function storageFailed(taskId: string): ProtocolError {
  const message = `the server could not store task ${taskId}; read it later to see how it ended`;
  return new ProtocolError('STORAGE_FAILED', message, { taskId });
}

function refusalOf({ kind, message }: CommitRefused): ProtocolError {
  if (kind === 'full') return new ProtocolError('LIMIT_REACHED', message);
  return new ProtocolError('NOT_ACCEPTING_WORK', `${message}; nothing ran, so try again`);
}

/** The tasks that have an actor, and the one way to change any task, live or stored. */
export class LiveTasks {
  readonly events = new EventEmitter<OperatorEvents>();
  readonly intake: Intake;
  readonly aftermath: Aftermath;
  readonly statusClock: StatusClock;
  /** With `--max-state-bytes`. */
  readonly space?: Space;
  readonly #host: TaskHost;
  readonly #sessions: LiveSessions;
  readonly #feed: Feed;
  readonly #commands = new Lanes(1);
  readonly #live = new Map<string, Entry>();

  constructor(services: Services, sessions: LiveSessions, feed: Feed) {
    const { agent, limits, store } = services;
    this.statusClock = new StatusClock(services.clock);
    this.#host = {
      ...services,
      statusClock: this.statusClock,
      schemas: new SchemaChecker(),
      events: this.events,
      chart: taskChart.provide({
        actors: { probe: fromPromise(() => store.upkeep.probe()) },
        guards: {
          keepsQueued: () => limits.keepQueued,
          agentIsResumable: () => agent.resumable === true,
          isOutOfRecoveries: ({ context }) => (context.recoveries ?? 0) >= limits.maxRecoveries,
        },
        delays: { turnTimeout: limits.turnTimeoutMs || Infinity },
      }),
      report: (taskId, report) => this.#live.get(taskId)?.task.report(report),
      strand: (taskId, by) => this.#strand(taskId, by),
    };
    this.#sessions = sessions;
    this.#feed = feed;
    this.intake = new Intake(services);
    this.aftermath = new Aftermath(services);
    if (limits.maxStateBytes) this.space = new Space(services, limits.maxStateBytes);
    this.events
      .on('committed', (change) => this.space?.noteCommit(change))
      .on('commitFailed', (error) => (this.intake.isFull = error instanceof StoreFull));
    store.news.on('ousted', () => this.broadcast({ type: 'disown' }));
  }

  /** Resolves once the new task is synced. Unless this rejects with `StoreAway`, a rejection ran nothing. */
  async create(identity: TaskIdentity, delivery: Delivery): Promise<void> {
    const create = (): Promise<unknown> =>
      this.#insist(delivery, (asGuest) => this.#wake(identity, delivery, notStored, asGuest));
    this.intake.checkOpen();
    await (this.space ? this.space.admit(delivery, create) : create());
  }

  /**
   * Offers a command to a task's chart, wherever that runs, restoring the actor if need be. Resolves
   * with the number of the resulting event once that is synced, or with nothing if the chart declines.
   */
  command(taskId: string, delivery: Delivery): Promise<number | undefined> {
    const { store, newId } = this.#host;
    const { command } = delivery;
    return this.#insist(delivery, async (asGuest) => {
      // No other command is taken by a task that has a seat. A signal must not pass one in the mail.
      const isHere = this.#live.get(taskId)?.task.isSeated;
      if (command.type === 'signal' || (command.type === 'cancel' && !isHere)) {
        const isForwarded = await store.replicas.forward({ id: newId(), taskId, command });
        // A cancel goes on: it finds the task ended, or ends it for an owner that does not answer.
        if (isForwarded && command.type === 'signal') return FORWARDED;
      }
      return this.offer(taskId, delivery, asGuest);
    });
  }

  /** One attempt at `command`, on this server. Rejects with `CommitRefused` if it is overtaken. */
  offer(taskId: string, delivery: Delivery, asGuest = false): Promise<number | undefined> {
    const failure = (): Error => storageFailed(taskId);
    return this.#commands.run(taskId, async () => {
      const live = this.#live.get(taskId);
      if (live?.task.isSeated && live.task.session) {
        if (!live.task.accepts(delivery.command)) return undefined;
        return this.#deliver(live, delivery, failure);
      }
      const record = await this.#storedTask(taskId);
      return record && this.#wake(record, delivery, failure, asGuest);
    });
  }

  /**
   * Gives an actor to a task that is stored with a seat in `session`, and tells it how it came here.
   * Resolves once what comes of that is synced.
   */
  adopt(taskId: string, session: LiveSession): Promise<void> {
    return this.#commands.run(taskId, async () => {
      const earlier = this.#live.get(taskId)?.task;
      if (earlier?.session && earlier.session !== session) earlier.send({ type: 'disown' });
      const record = await this.#storedTask(taskId);
      if (!record?.seat) return session.forget(taskId);
      // The shutdown may be past interrupting it. It stays a guest's, for the session's next owner.
      if (this.intake.isClosed && !session.knows(taskId)) return;
      const task = new LiveTask(this.#host, session.retain(), record);
      const entry = this.#register(task, this.intake.pending.hold(record.principal));
      const at = new Date(this.#host.clock.now()).toISOString();
      const type = record.seat.isLoose ? 'join' : 'interrupt';
      const command = { type, bootId: record.bootId, at } as const;
      const delivered = session.welcome(task, record.seat, () => {
        const told = this.#deliver(entry, { command }, () => storageFailed(taskId));
        if (this.intake.isClosed) task.send({ type: 'stop' });
        return told;
      });
      await delivered.catch((error: unknown) => {
        // It was canceled meanwhile.
        if (!(error instanceof CommitRefused)) throw error;
      });
    });
  }

  /** Lets go of the tasks that this server has in a session, and leaves them as they are stored. */
  disown(session: LiveSession): void {
    for (const { task } of this.#live.values()) {
      if (task.session === session) task.send({ type: 'disown' });
    }
  }

  /** Whether the task is stranded for good, on a record that cannot be read. */
  isDamaged(taskId: string): boolean {
    return this.#live.get(taskId)?.strandedBy === 'damage';
  }

  /** Sends to all at once, so that no queued task starts in the slot of another. */
  broadcast(command: Command): void {
    for (const { task } of this.#live.values()) task.send(command);
  }

  async whenSettled(taskId: string): Promise<void> {
    await this.#live.get(taskId)?.settled.promise;
  }

  /** A task that has just finished is still read for what follows, and retention spares it so long. */
  async finishedSettled(): Promise<void> {
    const finished = [...this.#live.values()].filter(
      ({ task: { status } }) => status && isTerminal(status.state),
    );
    await Promise.all(finished.map(({ settled }) => settled.promise));
  }

  /** Resolves when no task is left that anybody waits for. */
  async settled(): Promise<void> {
    const waitedFor = (): Entry[] =>
      [...this.#live.values()].filter(({ strandedBy }) => !strandedBy);
    for (let left = waitedFor(); left.length > 0; left = waitedFor()) {
      await Promise.all(left.map(({ settled }) => settled.promise));
    }
  }

  actors(): AnyActorRef[] {
    return Array.from(this.#live.values(), ({ task }) => task.actor);
  }

  /** Stranded tasks make a last attempt. What they leave unwritten is settled by the next start. */
  async close(): Promise<void> {
    this.broadcast({ type: 'stop' });
    await Promise.allSettled(Array.from(this.#live.values(), ({ task }) => task.flushed()));
    for (const actor of this.actors()) actor.stop();
    await Promise.all([this.#host.schemas.close(), this.space?.settled()]);
  }

  /** Nobody may act on a pause or an end before the store has it. */
  async #storedTask(taskId: string): Promise<TaskRecord | undefined> {
    await this.#live.get(taskId)?.settled.promise;
    if (this.#live.has(taskId)) throw storageFailed(taskId);
    return this.#host.store.tasks.get(taskId);
  }

  /**
   * Tries again when another server has got there first, and then as a guest, who may queue a turn
   * whoever owns the session. A credential cannot be handed on, so it waits for the session.
   */
  async #insist<T>(delivery: Delivery, attempt: (asGuest: boolean) => Promise<T>): Promise<T> {
    const mustRunHere = delivery.turn?.credential !== undefined;
    for (let attempts = 1; ; attempts++) {
      try {
        return await attempt(attempts > 1 && !mustRunHere);
      } catch (error) {
        if (!(error instanceof CommitRefused)) throw error;
        const isSpent = attempts >= MOST_ATTEMPTS && !mustRunHere;
        if (error.kind !== 'overtaken' || isSpent) throw refusalOf(error);
        if (mustRunHere) await nap(this.#host.clock, NAP_MS);
      }
    }
  }

  /** Makes an actor for the task, and keeps it if the chart takes the command. */
  async #wake(
    from: TaskIdentity | TaskRecord,
    delivery: Delivery,
    failure: () => Error,
    asGuest: boolean,
  ): Promise<number | undefined> {
    const mustRunHere = delivery.turn?.credential !== undefined;
    let session = asGuest ? undefined : await this.#sessions.open(from);
    // In the same step as the task takes its slot, or a burst would all see the last one free.
    const isEarly = session?.awaitsTasks && !('seat' in from && from.seat);
    if (isEarly || (!mustRunHere && session?.isBetterElsewhere)) {
      session?.release();
      session = undefined;
    }
    const task = new LiveTask(this.#host, session, from);
    let entry: Entry | undefined;
    try {
      if (!task.accepts(delivery.command)) return undefined;
      // A turn that goes on was admitted long ago, and takes no place among the pending.
      if (delivery.command.type === 'wake' || mustRunHere) this.intake.checkOpen();
      if (mustRunHere && !session) throw new CommitRefused(overtaken('its session is elsewhere'));
      entry = this.#register(task, delivery.turn && this.intake.admit(from.principal));
    } finally {
      if (!entry) {
        task.actor.stop();
        session?.release();
      }
    }
    return this.#deliver(entry, delivery, failure);
  }

  async #deliver(
    { task, settled }: Entry,
    delivery: Delivery,
    failure: () => Error,
  ): Promise<number> {
    const event = task.deliver(delivery);
    try {
      await task.flushed();
      return event;
    } catch (error) {
      await settled.promise;
      throw error instanceof CommitRefused || error instanceof StoreAway ? error : failure();
    }
  }

  #register(task: LiveTask, release: Entry['release']): Entry {
    const entry = { task, release, settled: deferred() };
    this.#live.set(task.identity.taskId, entry);
    void this.#retire(entry);
    return entry;
  }

  async #retire(entry: Entry): Promise<void> {
    const { store, clock } = this.#host;
    const { task } = entry;
    const { taskId } = task.identity;
    const since = clock.now();
    store.upkeep.pin(taskId);
    await task.rested;
    await this.aftermath.follow(task, since);
    store.upkeep.unpin(taskId);
    this.#live.delete(taskId);
    this.#feed.mend(taskId);
    this.intake.endOutage(taskId);
    this.#settle(entry);
    task.session?.release();
  }

  #strand(taskId: string, by: Stranding): void {
    const entry = this.#live.get(taskId);
    if (!entry) return;
    entry.strandedBy = by;
    this.#feed.break(taskId, storageFailed(taskId));
    if (by === 'outage') this.intake.beginOutage(taskId);
    else this.intake.endOutage(taskId);
    this.#settle(entry);
  }

  #settle(entry: Entry): void {
    const { task } = entry;
    entry.release?.();
    entry.release = undefined;
    task.session?.leave(task.identity.taskId, task.turn?.running);
    entry.settled.resolve();
  }
}
