import { EventEmitter } from 'node:events';
import type { AnyActorRef } from 'xstate';
import { isActive, stateName, textOf } from '../../machines/protocol/a2a.js';
import { withKnownSteps } from '../../machines/known-steps.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { type Command, gistOf, say, taskChart } from '../../machines/task.js';
import { type Commit, NoRoom, type Retention, StoreDamaged } from '../../storage/store.js';
import { AbandonedPauses } from './abandoned-pauses.js';
import { SchemaChecker } from '../extensions/schema-checker.js';
import type { Feed } from '../operations/feed.js';
import { KeyedQueue } from '../keyed-queue.js';
import { LiveSessions } from '../sessions/live-sessions.js';
import { LiveTask, type TaskHost } from './live-task.js';
import type { OperatorEvents } from '../operator.js';
import { Outage } from './outage.js';
import type { Deliveries } from '../push/deliveries.js';
import { Quota } from '../operations/quota.js';
import { Roster } from '../roster.js';
import type { Services } from '../services/services.js';
import type { Call, TaskIdentity } from '../turn/turn-draft.js';
import { interruption } from './upkeep.js';

/** A command, with the call that it brings if it starts a turn. */
export interface Delivery {
  command: Command;
  call?: Call;
  withMessage?: Pick<Commit, 'receipt' | 'webhook'>;
}

const MAX_ORPHAN_RECEIPTS = 1_000_000;

export function notStored(): ProtocolError {
  return new ProtocolError(
    'NOT_ACCEPTING_WORK',
    'the server could not store the task; nothing ran',
  );
}

function storageFailed(taskId: string): ProtocolError {
  const message = `the server could not store task ${taskId}; it will be recorded as failed`;
  return new ProtocolError('STORAGE_FAILED', message, { taskId });
}

/** The tasks that have an actor, and the one way to change any task, live or stored. */
export class LiveTasks {
  readonly retention: Retention;
  readonly events = new EventEmitter<OperatorEvents>();
  readonly sessions: LiveSessions;
  readonly abandoned: AbandonedPauses;
  readonly #host: TaskHost;
  readonly #feed: Feed;
  readonly #deliveries: Deliveries;
  readonly #outage: Outage;
  readonly #pending: Quota;
  readonly #commands = new KeyedQueue();
  readonly #live = new Roster<{ task: LiveTask; retired: Promise<void> }>();
  #draining = false;

  constructor(services: Services, feed: Feed, deliveries: Deliveries) {
    const { limits, clock, inspect } = services;
    const chart = taskChart.provide({ delays: { turnTimeout: limits.turnTimeoutMs || Infinity } });
    this.retention = {
      ...limits,
      maxOrphanReceipts: MAX_ORPHAN_RECEIPTS,
      isNeeded: (taskId) => this.#live.get(taskId) !== undefined || feed.isWatched(taskId),
      now: () => clock.now(),
    };
    this.#host = {
      ...services,
      schemas: new SchemaChecker(),
      chart: inspect ? chart : withKnownSteps(chart, gistOf),
      events: this.events,
      commit: (commit) => this.#commit(commit),
    };
    this.#feed = feed;
    this.#deliveries = deliveries;
    this.sessions = new LiveSessions(services);
    this.abandoned = new AbandonedPauses(services);
    this.#outage = new Outage(services);
    this.#pending = new Quota(
      '--max-pending-tasks',
      limits.maxPendingTasks,
      services.severalPrincipals,
    );
  }

  /** Why no turn can start now, if none can. */
  get refusal(): string | undefined {
    if (this.#draining) return 'the server is shutting down';
    return this.#outage.ongoing ? 'the server cannot write to its storage' : undefined;
  }

  /** While this holds, the task has another commit to come. */
  isAtWork(taskId: string): boolean {
    return this.#live.get(taskId)?.task.active ?? false;
  }

  /** Resolves once the new task is synced. If this rejects, no agent ran. */
  async create(identity: TaskIdentity, delivery: Delivery): Promise<void> {
    await this.#deliver(new LiveTask(this.#host, identity), delivery, (error) =>
      error instanceof NoRoom ? new ProtocolError('LIMIT_REACHED', error.message) : notStored(),
    );
  }

  /**
   * Offers a command to a task's chart, restoring the actor if need be. Resolves with the number
   * of the resulting event once that is synced, or with nothing if the chart declines.
   */
  command(taskId: string, delivery: Delivery): Promise<number | undefined> {
    const deliverTo = (task: LiveTask): Promise<number | undefined> =>
      this.#deliver(task, delivery, () => storageFailed(taskId));
    return this.#commands.run(taskId, async () => {
      const live = this.#live.get(taskId);
      if (live?.task.active) return deliverTo(live.task);
      // Nobody may act on a pause or an end before the store has it.
      await live?.retired;
      const breakage = this.#feed.breakage(taskId);
      if (breakage) throw breakage;
      const record = await this.#host.store.task(taskId);
      return record && deliverTo(new LiveTask(this.#host, record));
    });
  }

  /** Stops admitting turns, and resolves when those already admitted have ended. */
  async drain(): Promise<void> {
    this.#draining = true;
    while (this.#live.size > 0) {
      await Promise.all(this.#live.values().map(({ retired }) => retired));
    }
  }

  /** Sends to all in one step, so that no queued task starts in the slot of another. */
  broadcast(command: Command): void {
    for (const { task } of this.#live.values()) task.send(command);
  }

  actors(): AnyActorRef[] {
    return this.#live.values().map(({ task }) => task.actor);
  }

  async close(): Promise<void> {
    this.sessions.close();
    await this.#outage.close();
    await this.#host.schemas.close();
  }

  /** Nobody hears of a commit before the store has it. */
  async #commit(commit: Commit): Promise<void> {
    const began = performance.now();
    const { taskId } = commit.task;
    try {
      if (await this.#host.store.commit(commit, this.retention)) this.#deliveries.committed(taskId);
    } catch (error) {
      if (!(error instanceof NoRoom)) this.events.emit('commitFailed', error);
      throw error;
    }
    this.#feed.notify(taskId);
    this.events.emit('committed', commit, performance.now() - began);
  }

  async #deliver(
    task: LiveTask,
    { command, call, withMessage }: Delivery,
    explain: (error: unknown) => Error,
  ): Promise<number | undefined> {
    if (!task.accepts(command)) return undefined;
    const { taskId, principal } = task.identity;
    const release = call && this.#admit(principal);
    const live = this.#live.ensure(taskId, () => ({ task, retired: this.#retire(task, release) }));

    if (!call) task.send(command);
    const event = call ? task.begin(command, call, withMessage) : task.lastEvent;
    if (call) this.sessions.enqueue(task);
    try {
      await task.flushed();
      return event;
    } catch (error) {
      await live.retired;
      throw explain(error);
    }
  }

  #admit(principal: string): () => void {
    const { refusal } = this;
    if (refusal) throw new ProtocolError('NOT_ACCEPTING_WORK', `${refusal}; try again later`);
    return this.#pending.take(principal);
  }

  async #retire(task: LiveTask, release?: () => void): Promise<void> {
    const since = this.#host.clock.now();
    try {
      await task.rested;
      this.#logOutcome(task, since);
      if (task.abandonedAPause) await this.abandoned.tell(task.identity.taskId);
    } catch (error) {
      if (!(error instanceof NoRoom)) await this.#afterFailedCommit(task.identity.taskId, error);
    }
    this.#live.delete(task.identity.taskId);
    release?.();
    this.sessions.leave(task);
  }

  async #afterFailedCommit(taskId: string, error: unknown): Promise<void> {
    const { log, secrets } = this.#host;
    log.error({ taskId, stack: secrets.stackOf(error) }, 'commit failed');
    try {
      await this.#recordFailure(taskId);
    } catch (again) {
      this.#feed.break(taskId, storageFailed(taskId));
      // A damaged record will not mend itself, and must not close the server to other work.
      if (!(again instanceof StoreDamaged)) this.#outage.owe(() => this.#recordFailure(taskId));
    }
  }

  /** Rebuilds the actor from its last committed snapshot, and fails it. */
  async #recordFailure(taskId: string): Promise<void> {
    const { store, clock, bootId } = this.#host;
    const record = await store.task(taskId);
    const task = record && new LiveTask(this.#host, record);
    // When recovery is what could not be stored, the task is still one that was interrupted.
    const abort: Command =
      record && isActive(record.state) && record.bootId !== bootId
        ? interruption(record.bootId, clock.now())
        : { type: 'abort', note: say('The server could not store this task.') };
    if (task?.accepts(abort)) {
      const since = clock.now();
      task.send(abort);
      await task.rested;
      this.#logOutcome(task, since);
    } else {
      await store.probe();
      this.#feed.notify(taskId);
    }
  }

  #logOutcome({ identity, status, turn }: LiveTask, since: number): void {
    if (!status) return;
    const { log, clock } = this.#host;
    const state = stateName(status.state);
    const { taskId, contextId, principal } = identity;
    const fields = { taskId, contextId, principal, state, ms: clock.now() - since };
    if (status.state !== 'TASK_STATE_FAILED') return log.info(fields, `task ${state}`);
    // Without a stack the words are the runtime's own, so no message content is logged.
    const cause = turn?.stack
      ? { stack: turn.stack }
      : { reason: textOf(status.message?.parts ?? []) };
    log.warn({ ...fields, ...cause }, 'task failed');
  }
}
