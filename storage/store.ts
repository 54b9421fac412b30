import type { Json, JsonObject, PushConfig, TaskState } from '../machines/protocol/a2a.js';
import { TroupeError } from '../machines/protocol/errors.js';
import type { OwnLineage } from '../machines/protocol/lineage.js';
import type { NumberedEvent, TaskEvent } from '../machines/task-log.js';
import type { TaskSnapshot } from '../machines/task.js';

/**
 * Where tasks and sessions are kept. A write is all or nothing and resolves once it is durable;
 * a read sees only such writes. Any method may reject with `StoreDamaged` or an I/O error.
 */
export interface Store extends StoreReader {
  /**
   * Advances one task. A task's first commit also opens its session, and drops what `retention`
   * demands to make room for both. Says whether the task is now owed to a webhook.
   *
   * @throws CommitRefused if the stored task is terminal or is not the one this commit follows.
   * @throws NoRoom if a bound is reached and nothing may be dropped.
   */
  commit(commit: Commit, retention: Retention): Promise<boolean>;

  /** Replaces a task's webhooks, even a finished task's. Says whether the task is still there. */
  changeWebhooks(
    taskId: string,
    change: (webhooks: Webhook[], task: TaskRecord) => Webhook[],
  ): Promise<boolean>;

  /** Removes the session artifacts whose deadline is this time or earlier. */
  expireSessionArtifacts(now: number): Promise<void>;

  /** Empties the state, history and artifacts of every session. */
  clearSessions(): Promise<void>;

  /** Drops whatever exceeds the bounds, which may be lower than when it was written. */
  trim(retention: Retention): Promise<void>;

  /** Forgets the receipts of tasks that were dropped at or before this time. */
  forgetReceipts(droppedBy: number): Promise<void>;

  /** A write of nothing in particular, to learn whether writes work. */
  probe(): Promise<void>;

  /** Waits for writes in flight, then lets go of files and locks. */
  close(): Promise<void>;
}

export interface StoreReader {
  task(taskId: string): Promise<TaskRecord | undefined>;

  /** A stretch of a task's log, or `undefined` once the task has been dropped. */
  events(taskId: string, range: EventRange): Promise<NumberedEvent[] | undefined>;

  /** The milestones and the latest status: all of the task but its artifacts, read cheaply. */
  outline(task: TaskRecord): Promise<NumberedEvent[] | undefined>;

  /** What the task's last pause saved for its next turn. */
  carry(taskId: string): Promise<Carry | undefined>;

  listTasks(query: TaskQuery): Promise<TaskRecord[]>;

  /** Takes constant time, unless the filter has `since`. */
  countTasks(filter: TaskFilter): Promise<number>;

  receipt(principal: string, messageId: string): Promise<Receipt | undefined>;

  webhooks(taskId: string): Promise<Webhook[]>;

  /** The ids of the tasks that have a webhook for which `isOwed` holds. */
  owedTasks(): Promise<string[]>;

  /** The session as its last committed turn left it; empty if there is no such session. */
  checkpoint(session: SessionId): Promise<Checkpoint>;

  /** The session's history, oldest first; only the `last` items if that is given. */
  history(session: SessionId, last?: number): Promise<Json[]>;

  /** The session's artifacts, with any whose time has come but that are not yet removed. */
  sessionArtifacts(session: SessionId): Promise<StoredArtifact[]>;

  /** One artifact, or why it is gone; nothing if the session never had it. */
  sessionArtifact(
    session: SessionId,
    id: string,
  ): Promise<StoredArtifact | ArtifactFate | undefined>;

  payload(session: SessionId, id: string): Promise<Buffer | undefined>;

  countSessions(): Promise<number>;

  /** Everyone who has a task. */
  principals(): Promise<string[]>;
}

export interface SessionId {
  principal: string;
  contextId: string;
}

/** The part of a task that each commit rewrites. It stays small, whatever the task holds. */
export interface TaskRecord extends SessionId {
  taskId: string;
  snapshot: TaskSnapshot;
  state: TaskState;
  /** The time of the latest status, in milliseconds since the epoch. */
  statusAt: number;
  /** The number of the latest event. Every commit adds one or more, so it is the revision too. */
  lastEvent: number;
  /** The number of the latest status event. */
  lastStatus: number;
  /** The size of all its events as JSON. */
  logBytes: number;
  /** From the task's lineage. */
  ticketRunId?: string;
  /** The run of the server that wrote this. */
  bootId: string;
  /** The task completed with `turn.reply`, so a blocking send is answered with a message. */
  replied?: boolean;
}

export interface Commit {
  task: TaskRecord;
  /** The new events; the last of them has the number `task.lastEvent`. */
  events: TaskEvent[];
  /** The message that this commit takes in, so that a resend can be recognised. */
  receipt?: { messageId: string; digest: string };
  checkpoint?: CheckpointChange;
  carry?: Carry;
  /** To be told of this commit's events and of all later ones. It replaces one with its id. */
  webhook?: WebhookTarget;
}

export interface WebhookTarget extends Omit<PushConfig, 'taskId'> {
  id: string;
  /** Set when its receiver speaks an older A2A. */
  dialect?: '0.3';
}

export interface Webhook extends WebhookTarget {
  /** The last event that the receiver has taken, or that came before the webhook. */
  delivered: number;
  /** When the attempts that have all failed began. */
  failingSince?: number;
  abandoned?: boolean;
}

export function isOwed({ delivered, abandoned }: Webhook, { lastEvent }: TaskRecord): boolean {
  return delivered < lastEvent && !abandoned;
}

export interface Receipt {
  taskId: string;
  /** Of the message's payload. */
  digest: string;
  /** Retention has dropped the task. */
  isOrphan: boolean;
}

export interface Carry {
  memo?: Json;
  /** The size of each artifact so far, by its id. */
  artifactBytes: [artifactId: string, bytes: number][];
  lineage: OwnLineage;
  /** The schema that the result must fit, and whether it is wanted as bytes of JSON. */
  output?: { schema: JsonObject; asBytes: boolean };
}

export interface Checkpoint {
  state: JsonObject;
  historyBytes: number;
}

export interface CheckpointChange {
  /** Left out when the turn did not change it. */
  state?: JsonObject;
  remembered: Json[];
  /** The size of the history with the remembered items in it. */
  historyBytes: number;
  artifacts?: ArtifactChanges;
}

export interface StoredArtifact {
  id: string;
  name?: string;
  mediaType: string;
  kind: 'text' | 'bytes' | 'json';
  bytes: number;
  sha256: string;
  expiresAt?: number;
  idleUntil?: number;
}

export function deadlineOf({ expiresAt = Infinity, idleUntil = Infinity }: StoredArtifact): number {
  return Math.min(expiresAt, idleUntil);
}

export type ArtifactFate = 'released' | 'expired';

export interface ArtifactChanges {
  /** New artifacts, with their payloads, and old ones that were used and have a new deadline. */
  written: { artifact: StoredArtifact; payload?: Buffer }[];
  released: string[];
}

export interface EventRange {
  after: number;
  through: number;
  /** Stop after about this many bytes, but not before the first event. */
  maxBytes?: number;
}

export interface TaskFilter {
  /** Whose tasks. A caller's filter always names its principal; the rest is for operators. */
  scope?: { principal: string; contextId?: string } | { ticketRunId: string };
  states: readonly TaskState[];
  /** Only tasks whose `statusAt` is this or later. */
  since?: number;
}

export type TaskPosition = Pick<TaskRecord, 'statusAt' | 'taskId'>;

export interface TaskQuery extends TaskFilter {
  /** By `statusAt`, then by id. */
  order: 'newest' | 'oldest';
  after?: TaskPosition;
  limit: number;
}

/** Drops only terminal tasks that owe no webhook, and sessions without an unfinished task. */
export interface Retention {
  maxTasks: number;
  maxTasksPerPrincipal: number;
  /** Per principal. In all, there may be as many sessions as tasks. */
  maxSessions: number;
  /** How many receipts may outlast their tasks. */
  maxOrphanReceipts: number;
  /** Whether someone is reading this task, so that it must stay for now. */
  isNeeded(taskId: string): boolean;
  now(): number;
}

export class CommitRefused extends TroupeError {}

export class NoRoom extends TroupeError {}

export class StoreDamaged extends TroupeError {}
