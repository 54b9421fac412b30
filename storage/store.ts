import type { EventEmitter } from 'node:events';
import type { Json } from '../machines/protocol/a2a.js';
import { TroupeError } from '../machines/protocol/errors.js';
import { ProtocolError } from '../machines/protocol/protocol-error.js';
import type { StepEntry } from '../machines/step-log.js';
import type { NumberedEvent } from '../machines/task-log.js';
import type {
  ArtifactFate,
  Bounds,
  CallbackAddress,
  Carry,
  Checkpoint,
  Commit,
  Erasable,
  Erased,
  EventRange,
  Letter,
  Receipt,
  Room,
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
import type { DailyUsage, UsageQuery } from './usage.js';

/**
 * Where tasks and sessions are kept. A write is all or nothing and resolves once it is durable;
 * a read sees only such writes. Any method may reject with `StoreDamaged`, `StoreAway` or an I/O
 * error. Several servers may have one store open, each through an object of its own.
 */
export interface Store extends StoreReader {
  readonly tasks: Tasks;
  readonly sessions: Sessions;
  readonly outbox: Outbox;
  readonly usage: UsageBook;
  readonly upkeep: Upkeep;
  readonly replicas: Replicas;
  readonly news: EventEmitter<News>;

  /** Waits for writes in flight, then lets go of files, locks and sessions. */
  close(): Promise<void>;
}

export interface StoreReader {
  readonly tasks: TaskReader;
  readonly sessions: SessionReader;
  readonly outbox: OutboxReader;
  readonly usage: UsageReader;
}

/** Each is told once the change is durable, whoever made it. It may be told late, or twice. */
export interface News {
  /** The task has had a commit. It is private if it is known to have added no event. */
  changed: [taskId: string, isPrivate?: boolean];
  /** One of the task's webhooks is behind its log. */
  owed: [taskId: string];
  /** A waiting task is due at this time. */
  due: [at: number];
  /** Retention has dropped a session that had state, history or artifacts. */
  forgot: [session: SessionId];
  /** Upkeep has stepped over a record that it could not read. It may say so again. */
  damage: [damage: StoreDamaged];

  /** Another server has come or gone, and there are this many now. */
  company: [others: number];
  /** There are sessions for `takeOver` to find. */
  vacant: [];
  /** A guest has seated a task in a session that this server owns. */
  joined: [session: SessionId];
  /** There are letters for this server. */
  mail: [];
  /** Another server has replaced or removed a webhook that this one sends to. */
  rehooked: [taskId: string, webhookId: string];
  /** The store cannot be reached, or can again. */
  away: [isAway: boolean, reason?: string];
  /** The others may take this server for dead. It owns no session now, and sends to no webhook. */
  ousted: [];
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

  /** Reads no task. */
  count(filter: TaskFilter): Promise<number>;

  receipt(principal: string, messageId: string): Promise<Receipt | undefined>;

  /** Everyone who has a task. */
  principals(): Promise<string[]>;
}

export interface Tasks extends TaskReader {
  /**
   * Advances one task, and its session with it. A commit with an epoch and a seat makes this server
   * the session's owner. A task's first commit has what `bounds` demand dropped to make room for
   * both, at once or soon after. Resolves with nothing if the commit was taken.
   */
  commit(commit: Commit, bounds: Bounds): Promise<Refusal | undefined>;
}

/** An ordinary answer, and no fault of the store. Nothing of the commit was written. */
export interface Refusal {
  /**
   * - `overtaken`: someone else got there first. The task is terminal or at another revision, or
   *   its session is at another epoch, has another owner, or has a guest's task to be seated first.
   * - `duplicate`: the message has a receipt.
   * - `full`: a bound is reached, and nothing may be dropped.
   */
  kind: 'overtaken' | 'duplicate' | 'full';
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

  count(scope?: { principal: string; contextId?: string }): Promise<number>;
}

export interface Sessions extends SessionReader {
  /**
   * Takes sessions that have a turn queued or running, and no owner. Each gets a higher epoch, so
   * its last owner, should that still be alive, can commit no more to it. `room` is a wish: a server
   * that is alone gets them all, and any server may get those of one that has died.
   */
  takeOver(room?: Room): Promise<StoredSession[]>;

  /** This server is done with the session, if it owns it at this epoch. */
  release(session: SessionId, epoch: number): void;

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

  /**
   * The webhook, if something is owed to it and no other server sends to it. This one is then its
   * sender, until a call finds nothing owed.
   */
  take(taskId: string, webhookId: string): Promise<Webhook | undefined>;

  /** Notes how a delivery went, unless the webhook has been replaced or removed meanwhile. */
  advance(taskId: string, from: Webhook, to: Webhook): Promise<boolean>;
}

export interface UsageReader {
  /** In no particular order. */
  list(query: UsageQuery): Promise<DailyUsage[]>;
}

/** Neither retention nor erasure touches it, or either would give a budget back. */
export interface UsageBook extends UsageReader {
  /** For what no commit can carry, since its turn is over. */
  add(usage: DailyUsage): Promise<void>;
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

  /**
   * Removes some of the finished tasks and idle sessions that `what` names, as few as hold up no
   * commit, whatever they owe to a webhook. Their receipts stay, as orphans. A single task takes its
   * session along if that has no other. By age, a pinned task is spared. Otherwise it
   * rejects once all that is left is damaged.
   */
  erase(what: Erasable, bounds: Bounds): Promise<Erased>;

  /** What is stored now takes about this much room. */
  usedBytes(): Promise<number>;

  /**
   * Drops the tasks that finished earliest, and sessions that keep nothing, to free about this many
   * bytes, or fewer if that is much. Says whether anything could go.
   */
  shed(bytes: number, bounds: Bounds): Promise<boolean>;

  /** Removes the session artifacts whose deadline is this time or earlier. */
  expireArtifacts(now: number): Promise<void>;

  /** Forgets the receipts of tasks that were dropped at or before this time. */
  forgetReceipts(droppedBy: number): Promise<void>;

  /** A write of nothing in particular, to learn whether writes work. */
  probe(): Promise<void>;
}

/** The other servers on the same store. The counts are as last seen, and cost no read. */
export interface Replicas {
  /** What the others call this server. It has no name on a store that cannot be shared. */
  readonly name?: string;

  others(): number;

  /** Some of the sessions that the others own, for an operator. This is a read. */
  sessions(limit: number): Promise<StoredSession[]>;

  /** How many sessions wait for an owner. */
  vacancies(): number;

  /** How many submitted tasks guests have seated outside this server's sessions, and not begun. */
  backlog(principal: string): { all: number; own: number };

  /**
   * Leaves a command for the owner of the session in which the task is seated, and gives that owner
   * a moment to take it. Resolves with false, and leaves nothing, if there is no such owner and no
   * earlier letter for the task.
   */
  forward(letter: Letter): Promise<boolean>;

  /** Those for the sessions that this server or nobody owns, oldest first. */
  letters(): Promise<Letter[]>;

  discard(letter: Letter): Promise<void>;
}

/** For a store that one server has at a time. */
export const ALONE: Replicas = {
  others: () => 0,
  sessions: async () => [],
  vacancies: () => 0,
  backlog: () => ({ all: 0, own: 0 }),
  forward: async () => false,
  letters: async () => [],
  discard: async () => {},
};

export class StoreDamaged extends TroupeError {}

/** A write found no room on the disk. */
export class StoreFull extends TroupeError {}

/** A write that rejects with this may have landed. The news has told `ousted` by then. */
export class StoreAway extends ProtocolError {
  constructor(taskId?: string) {
    const advice = taskId
      ? `read task ${taskId} later`
      : 'try again later, with the same messageId';
    super('STORAGE_UNAVAILABLE', `the server has lost its storage; ${advice}`, { taskId });
  }
}
