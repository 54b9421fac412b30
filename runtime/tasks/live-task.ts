import { type Actor, type AnyActorRef, createActor } from 'xstate';
import { isActive, type TaskState, type TaskStatus } from '../../machines/protocol/a2a.js';
import type { TaskEvent } from '../../machines/task-log.js';
import {
  type Command,
  type LiveSnapshot,
  type Note,
  type Report,
  say,
  storedForm,
  type Stranding,
  type TaskChart,
  type TaskChartEvent,
  type TaskEffect,
} from '../../machines/task.js';
import type { TaskRecord } from '../../storage/records.js';
import { StoreDamaged } from '../../storage/store.js';
import { deferred } from '../deferred.js';
import { jsonBytes } from '../json.js';
import type { LiveSession } from '../sessions/live-sessions.js';
import type { TaskIdentity, TurnHost } from '../turn/turn-draft.js';
import { type Credential, TurnRun } from '../turn/turn.js';
import { commit, CommitRefused } from './commit.js';
import { type Attachments, Journal, type LogHead } from './journal.js';

export interface TaskHost extends TurnHost {
  chart: TaskChart;
  /** Takes a turn's report to whichever actor its task has by then. */
  report(taskId: string, report: Report & { turn: number }): void;
  /** The store does not say how the task stands, and for now cannot be made to. */
  strand(taskId: string, by: Stranding): void;
}

/** A command, with what it brings if it starts a turn. */
export interface Delivery {
  command: Command;
  turn?: Pick<Attachments, 'receipt' | 'webhook'> & {
    input?: Omit<NonNullable<Attachments['input']>, 'event'>;
    credential?: Credential;
  };
}

/**
 * A task while it has an actor: from a message, or a restore, until the store says that it is paused
 * or finished. It carries out what the chart decides, so it spans at most one turn.
 */
export class LiveTask {
  readonly identity: TaskIdentity;
  readonly session: LiveSession;
  /** The latest that this actor has announced. */
  status?: TaskStatus;
  turn?: TurnRun;
  /** The chart wants the agent told that no turn will take up its memo. */
  abandons = false;
  readonly #host: TaskHost;
  readonly #rested = deferred();
  #stored?: TaskRecord;
  #actor!: Actor<TaskChart>;
  #journal!: Journal;
  /** The latest snapshot that may be stored. */
  #storable!: LiveSnapshot;
  #credential?: Credential;

  constructor(host: TaskHost, session: LiveSession, from: TaskIdentity | TaskRecord) {
    const { taskId, contextId, principal } = from;
    this.identity = { taskId, contextId, principal };
    this.session = session;
    this.#host = host;
    this.#stored = 'snapshot' in from ? from : undefined;
    this.#restore();
  }

  /** Resolves once the actor has nothing left to do, and the store has all that it is to have. */
  get rested(): Promise<void> {
    return this.#rested.promise;
  }

  /** False from the moment the task pauses, finishes or fails to commit. */
  get isSeated(): boolean {
    return this.#actor.getSnapshot().hasTag('seated');
  }

  get actor(): AnyActorRef {
    return this.#actor;
  }

  accepts(event: TaskChartEvent): boolean {
    const snapshot = this.#actor.getSnapshot();
    return snapshot.status === 'active' && snapshot.can(event);
  }

  send(event: TaskChartEvent): void {
    if (this.#actor.getSnapshot().status === 'active') this.#actor.send(event);
  }

  /** Returns the number of the event that the command caused. */
  deliver({ command, turn }: Delivery): number {
    this.send(command);
    const event = this.#journal.head.lastEvent;
    if (!turn) return event;
    const { input, credential, ...withMessage } = turn;
    this.#credential = credential;
    this.#journal.attach({ ...withMessage, input: input && { ...input, event } });
    if (this.#exceedsLog(0)) this.send({ type: 'abort', note: this.#tooLong() });
    else this.session.enqueue(this);
    return event;
  }

  report(report: Report & { turn: number }): void {
    const fits =
      report.type === 'fail' || !this.#exceedsLog(jsonBytes([report, this.turn?.saved.carry]));
    this.send(fits ? report : { type: 'fail', note: this.#tooLong(), turn: report.turn });
  }

  flushed(): Promise<void> {
    return this.#journal.flushed();
  }

  /** Makes the actor that the last commit left, or a new task's. */
  #restore(): void {
    const { chart, clock, inspect } = this.#host;
    this.status = undefined;
    this.abandons = false;
    this.#journal = new Journal(
      {
        commit: (head, events, attachments) => this.#commit(head, events, attachments),
        drained: () => {
          this.send({ type: 'committed' });
          this.#restIfDone();
        },
        failed: (error) => this.#rollBack(error),
      },
      this.#stored,
    );
    this.#actor = createActor(chart, {
      id: `task ${this.identity.taskId}`,
      clock,
      inspect,
      snapshot: this.#stored && chart.resolveState(this.#stored.snapshot),
    });
    this.#actor.on('*', (effect) => this.#carryOut(effect));
    this.#actor.start();
    this.#storable = this.#actor.getSnapshot();
    this.#actor.subscribe((snapshot) => {
      if (!snapshot.hasTag('unstored')) this.#storable = snapshot;
      this.#restIfDone();
    });
  }

  #rollBack(error: unknown): void {
    const { log, secrets } = this.#host;
    const lost = this.#actor.getSnapshot().context;
    this.#actor.stop();
    this.#restore();
    if (error instanceof CommitRefused) return this.send({ type: 'commitRefused' });
    const { taskId } = this.identity;
    if (!lost.failedCommits) log.error({ taskId, stack: secrets.stackOf(error) }, 'commit failed');
    this.send({ type: 'commitFailed', lost, isDamage: error instanceof StoreDamaged });
  }

  #restIfDone(): void {
    const snapshot = this.#actor.getSnapshot();
    if (!this.#journal.isDrained || this.isSeated || snapshot.matches('unwritten')) return;
    this.#actor.stop();
    this.#rested.resolve();
  }

  #carryOut(effect: TaskEffect): void {
    switch (effect.type) {
      case 'status':
        return this.#announce(effect.state, effect.note);
      case 'metadata':
        // A2A carries metadata only on a status, so the latest one is said again.
        return (
          this.status && this.#journal.append({ status: this.status, metadata: effect.metadata })
        );
      case 'outputs':
        return effect.outputs.forEach((output) => this.#journal.append(output));
      case 'checkpoint':
        return this.#journal.attach(this.turn?.saved ?? {});
      case 'runTurn':
        return this.#runTurn();
      case 'endTurn':
        return this.turn?.end();
      case 'abandon':
        return void (this.abandons = true);
      case 'strand':
        return this.#host.strand(this.identity.taskId, effect.by);
    }
  }

  #announce(state: TaskState, { parts, received, metadata }: Note): void {
    const { taskId, contextId } = this.identity;
    const { clock, newId } = this.#host;
    this.status = {
      state,
      message: parts && { messageId: newId(), role: 'ROLE_AGENT', parts, taskId, contextId },
      timestamp: new Date(clock.now()).toISOString(),
    };
    this.#journal.append({ status: this.status, received, metadata });
  }

  #runTurn(): void {
    const { turn } = this.#actor.getSnapshot().context;
    this.turn = new TurnRun(this.#host, this.identity, turn, {
      report: (report) => this.#host.report(this.identity.taskId, { ...report, turn }),
      room: () => this.#journal.room(),
      flushed: () => this.flushed(),
    });
    this.turn.start(this.#credential);
  }

  #exceedsLog(moreBytes: number): boolean {
    return this.#journal.head.logBytes + moreBytes > this.#host.limits.maxTaskBytes;
  }

  #tooLong(): Note {
    return say(`the task's log exceeds --max-task-bytes (${this.#host.limits.maxTaskBytes})`);
  }

  async #commit(head: LogHead, events: TaskEvent[], attachments: Attachments): Promise<void> {
    const { replied, input, ...rest } = attachments;
    const { identity, session } = this;
    const task: TaskRecord = {
      ...identity,
      ...head,
      revision: (this.#stored?.revision ?? 0) + 1,
      snapshot: storedForm(this.#storable),
      seat: this.#storable.hasTag('seated') ? session.seatOf(identity.taskId) : undefined,
      bootId: this.#host.bootId,
      replied,
    };
    const kept = isActive(head.state) ? input : null;
    await commit(this.#host, { task, epoch: session.epoch, events, input: kept, ...rest });
    this.#stored = task;
  }
}
