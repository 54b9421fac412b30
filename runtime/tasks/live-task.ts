import { type Actor, type AnyActorRef, createActor } from 'xstate';
import {
  isActive,
  isPaused,
  type TaskState,
  type TaskStatus,
} from '../../machines/protocol/a2a.js';
import type { TaskEvent } from '../../machines/task-log.js';
import {
  type Command,
  type Note,
  type Report,
  say,
  type TaskChart,
  type TaskChartEvent,
  type TaskEffect,
  type TaskSnapshot,
} from '../../machines/task.js';
import type { Commit, TaskRecord } from '../../storage/store.js';
import { deferred } from '../deferred.js';
import { type Attachments, Journal, type LogHead } from './journal.js';
import { jsonBytes } from '../json.js';
import type { Call, TaskIdentity, TurnHost } from '../turn/turn-draft.js';
import { TurnRun } from '../turn/turn.js';

export interface TaskHost extends TurnHost {
  chart: TaskChart;
  /** Writes the commit, then tells the task's readers. */
  commit(commit: Commit): Promise<void>;
}

/** It is paused, or its answer has come but has not yet reached the agent. */
function holdsUnusedPause({ state, snapshot }: TaskRecord): boolean {
  return isPaused(state) || (state === 'TASK_STATE_SUBMITTED' && snapshot.context.turn > 1);
}

/**
 * A task while it has an actor: from a message, or a restore, until it pauses or finishes. It
 * carries out what the chart decides, so it spans at most one turn.
 */
export class LiveTask {
  readonly identity: TaskIdentity;
  readonly #host: TaskHost;
  readonly #actor: Actor<TaskChart>;
  readonly #journal: Journal;
  readonly #rested = deferred();
  readonly #hadUnusedPause: boolean;
  #status?: TaskStatus;
  #call?: Call;
  #turn?: TurnRun;

  constructor(host: TaskHost, from: TaskIdentity | TaskRecord) {
    const { taskId, contextId, principal } = from;
    const record = 'snapshot' in from ? from : undefined;
    this.identity = { taskId, contextId, principal };
    this.#host = host;
    this.#hadUnusedPause = record !== undefined && holdsUnusedPause(record);
    this.#journal = new Journal(
      {
        commit: (head, events, attachments) => this.#commit(head, events, attachments),
        committed: (head) => this.#committed(head),
        failed: (error) => this.#failed(error),
      },
      record,
    );
    const { chart, clock, inspect } = host;
    this.#actor = createActor(chart, {
      id: `task ${taskId}`,
      clock,
      inspect,
      snapshot: record?.snapshot,
    });
    this.#actor.on('*', (effect) => this.#carryOut(effect));
    this.#actor.start();
  }

  /** Resolves once a pause or a terminal state is synced. Rejects if a commit fails first. */
  get rested(): Promise<void> {
    return this.#rested.promise;
  }

  /** False from the moment the task pauses, finishes or fails to commit. */
  get active(): boolean {
    return this.#actor.getSnapshot().status === 'active' && isActive(this.#journal.head.state);
  }

  get actor(): AnyActorRef {
    return this.#actor;
  }

  get status(): TaskStatus | undefined {
    return this.#status;
  }

  get lastEvent(): number {
    return this.#journal.head.lastEvent;
  }

  get turn(): Pick<TurnRun, 'running' | 'stack'> | undefined {
    return this.#turn;
  }

  /** Once it has rested: whether it ended with a pause that no turn took up. */
  get abandonedAPause(): boolean {
    return this.#hadUnusedPause && !this.#turn;
  }

  accepts(event: TaskChartEvent): boolean {
    const snapshot = this.#actor.getSnapshot();
    return snapshot.status === 'active' && snapshot.can(event);
  }

  send(event: TaskChartEvent): void {
    if (this.#actor.getSnapshot().status === 'active') this.#actor.send(event);
  }

  /** Sends a command that starts a turn, and returns the number of its `submitted` event. */
  begin(command: Command, call: Call, withMessage: Attachments = {}): number {
    this.#call = call;
    this.#journal.attach(withMessage);
    this.send(command);
    const submitted = this.lastEvent;
    if (this.#exceedsLog(0)) this.send({ type: 'abort', note: this.#tooLong() });
    return submitted;
  }

  flushed(): Promise<void> {
    return this.#journal.flushed();
  }

  #carryOut(effect: TaskEffect): void {
    switch (effect.type) {
      case 'status':
        return this.#announce(effect.state, 'note' in effect.cause ? effect.cause.note : {});
      case 'metadata':
        // A2A carries metadata only on a status, so the latest one is said again.
        if (!this.#status || !('metadata' in effect.cause)) return;
        return this.#journal.append({ status: this.#status, metadata: effect.cause.metadata });
      case 'outputs':
        if (!('outputs' in effect.cause)) return;
        return effect.cause.outputs.forEach((output) => this.#journal.append(output));
      case 'checkpoint':
        return this.#journal.attach(this.#turn?.saved ?? {});
      case 'runTurn':
        return this.#runTurn();
      case 'endTurn':
        return this.#turn?.end();
    }
  }

  #announce(state: TaskState, { parts, received, metadata }: Note): void {
    const { taskId, contextId } = this.identity;
    const { clock, newId } = this.#host;
    this.#status = {
      state,
      message: parts && { messageId: newId(), role: 'ROLE_AGENT', parts, taskId, contextId },
      timestamp: new Date(clock.now()).toISOString(),
    };
    this.#journal.append({ status: this.#status, received, metadata });
  }

  #runTurn(): void {
    if (!this.#call) return;
    const { turn } = this.#actor.getSnapshot().context;
    this.#turn = new TurnRun(this.#host, this.identity, {
      report: (report) => this.send({ ...this.#withinLog(report), turn }),
      room: () => this.#journal.room(),
      flushed: () => this.flushed(),
    });
    this.#turn.start(turn, this.#call);
  }

  #withinLog(report: Report): Report {
    if (report.type === 'fail') return report;
    const bytes = jsonBytes([report, this.#turn?.saved.carry]);
    return this.#exceedsLog(bytes) ? { type: 'fail', note: this.#tooLong() } : report;
  }

  #exceedsLog(moreBytes: number): boolean {
    return this.#journal.head.logBytes + moreBytes > this.#host.limits.maxTaskBytes;
  }

  #tooLong(): Note {
    return say(`the task's log exceeds --max-task-bytes (${this.#host.limits.maxTaskBytes})`);
  }

  #commit(head: LogHead, events: TaskEvent[], attachments: Attachments): Promise<void> {
    const { taskId, contextId, principal } = this.identity;
    const { state, statusAt, lastEvent, lastStatus, logBytes, ticketRunId } = head;
    const { receipt, webhook, checkpoint, carry, replied } = attachments;
    // Field by field: spreading several objects into one is many times slower.
    const task: TaskRecord = {
      taskId,
      contextId,
      principal,
      state,
      statusAt,
      lastEvent,
      lastStatus,
      logBytes,
      ticketRunId,
      // XState types a persisted snapshot without its context.
      snapshot: this.#actor.getPersistedSnapshot() as TaskSnapshot,
      bootId: this.#host.bootId,
      replied,
    };
    return this.#host.commit({ task, events, receipt, webhook, checkpoint, carry });
  }

  #committed({ state }: LogHead): void {
    if (state === 'TASK_STATE_WORKING') {
      if (!this.#turn) this.send({ type: 'committed' });
    } else if (!isActive(state)) {
      this.#actor.stop();
      this.#rested.resolve();
    }
  }

  #failed(error: unknown): void {
    this.#actor.stop();
    this.#turn?.end();
    this.#rested.reject(error);
  }
}
