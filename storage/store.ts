import type { EventEmitter } from 'node:events';
import type { Json } from '../machines/protocol/a2a.js';
import { TroupeError } from '../machines/protocol/errors.js';
import type { StepEntry } from '../machines/step-log.js';
import type { NumberedEvent } from '../machines/task-log.js';
import type {
  ArtifactFate,
  Bounds,
  CallbackAddress,
  Carry,
  Checkpoint,
  Commit,
  EventRange,
  Receipt,
  SessionId,
  StoredArtifact,
  StoredSession,
  TaskFilter,
  TaskPosition,
  TaskQuery,
  TaskRecord,
  TurnInput,
  Waiter,
  Webhook,
  WebhookTarget,
} from './records.js';

/**
 * Where tasks and sessions are kept. A write is all or nothing and resolves once it is durable;
 * a read sees only such writes. Any method may reject with `StoreDamaged` or an I/O error.
 */
export interface Store extends StoreReader {
  readonly tasks: Tasks;
  readonly sessions: Sessions;
  readonly outbox: Outbox;
  readonly upkeep: Upkeep;
  readonly news: EventEmitter<News>;

  /** Waits for writes in flight, then lets go of files and locks. */
  close(): Promise<void>;
}

export interface StoreReader {
  readonly tasks: TaskReader;
  readonly sessions: SessionReader;
  readonly outbox: OutboxReader;
}

/** Each is told once the change is durable, whoever made it. */
export interface News {
  /** The task has had a commit. */
  changed: [taskId: string];
  /** One of the task's webhooks is behind its log. */
  owed: [taskId: string];
  /** A waiting task is due at this time. */
  due: [at: number];
  /** Upkeep has stepped over a record that it could not read. It may say so again. */
  damage: [damage: StoreDamaged];
}

export interface TaskReader {
  get(taskId: string): Promise<TaskRecord | undefined>;

  /** A stretch of a task's log, or `undefined` once the task has been dropped. */
  events(taskId: string, range: EventRange): Promise<NumberedEvent[] | undefined>;

  /** The milestones and the latest status: all of the task but its artifacts, read cheaply. */
  outline(task: TaskRecord): Promise<NumberedEvent[] | undefined>;

  input(taskId: string): Promise<TurnInput | undefined>;

  /** The whole step log, in order. */
  steps(taskId: string): Promise<StepEntry[]>;

  callback(token: string): Promise<CallbackAddress | undefined>;

  /** What the task's last pause saved for its next turn. */
  carry(taskId: string): Promise<Carry | undefined>;

  list(query: TaskQuery): Promise<TaskRecord[]>;

  /** Takes constant time, unless the filter has `since`. */
  count(filter: TaskFilter): Promise<number>;

  receipt(principal: string, messageId: string): Promise<Receipt | undefined>;

  /** Everyone who has a task. */
  principals(): Promise<string[]>;
}

export interface Tasks extends TaskReader {
  /**
   * Advances one task, and its session with it. A task's first commit also drops what `bounds`
   * demand to make room for both. Resolves with nothing if the commit was taken.
   */
  commit(commit: Commit, bounds: Bounds): Promise<Refusal | undefined>;
}

/** An ordinary answer, and no fault of the store. Nothing of the commit was written. */
export interface Refusal {
  /**
   * - `overtaken`: someone else got there first. The task is terminal or at another revision, its
   *   session is at another epoch, or the message has a receipt.
   * - `full`: a bound is reached, and nothing may be dropped.
   */
  kind: 'overtaken' | 'full';
  reason: string;
}

export interface SessionReader {
  /** A session that is not stored is idle, at epoch 0. */
  get(session: SessionId): Promise<StoredSession>;

  /** The session as its last committed turn left it; empty if there is no such session. */
  checkpoint(session: SessionId): Promise<Checkpoint>;

  /** The session's history, oldest first; only the `last` items if that is given. */
  history(session: SessionId, last?: number): Promise<Json[]>;

  /** The session's artifacts, with any whose time has come but that are not yet removed. */
  artifacts(session: SessionId): Promise<StoredArtifact[]>;

  /** One artifact, or why it is gone; nothing if the session never had it. */
  artifact(session: SessionId, id: string): Promise<StoredArtifact | ArtifactFate | undefined>;

  payload(session: SessionId, id: string): Promise<Buffer | undefined>;

  count(): Promise<number>;
}

export interface Sessions extends SessionReader {
  /**
   * Takes the sessions that a server left with a turn queued or running. Each gets a higher epoch,
   * so that server, should it still be alive, can commit no more to them.
   */
  takeOver(): Promise<StoredSession[]>;

  /** Empties the state, history and artifacts of every session. */
  clear(): Promise<void>;
}

export interface OutboxReader {
  webhooks(taskId: string): Promise<Webhook[]>;

  /** The ids of the tasks that have a webhook for which `isOwed` holds. */
  owed(): Promise<string[]>;
}

/** A task's webhooks can change after it has finished. Each write says if the task is still there. */
export interface Outbox extends OutboxReader {
  /** A new webhook starts after the latest event. One that is replaced keeps its place in the log. */
  put(taskId: string, target: WebhookTarget): Promise<boolean>;

  remove(taskId: string, webhookId: string): Promise<boolean>;

  /** Notes how a delivery went, unless the webhook has been replaced or removed meanwhile. */
  advance(taskId: string, from: Webhook, to: Webhook): Promise<boolean>;
}

/** None of these is held up by a damaged record. */
export interface Upkeep {
  /** Keeps retention from a task that is being read, until as many calls of `unpin`. */
  pin(taskId: string): void;
  unpin(taskId: string): void;

  /** The paused tasks, the longest paused first. */
  pauses(page: { after?: TaskPosition; limit: number }): Promise<TaskPosition[]>;

  /** The tasks that have a `wakeAt`, the earliest first. */
  waiters(page: { after?: Waiter; limit: number }): Promise<Waiter[]>;

  /** Drops whatever exceeds the bounds, which may be lower than when it was written. */
  trim(bounds: Bounds): Promise<void>;

  /** Removes the session artifacts whose deadline is this time or earlier. */
  expireArtifacts(now: number): Promise<void>;

  /** Forgets the receipts of tasks that were dropped at or before this time. */
  forgetReceipts(droppedBy: number): Promise<void>;

  /** A write of nothing in particular, to learn whether writes work. */
  probe(): Promise<void>;
}

export class StoreDamaged extends TroupeError {}
