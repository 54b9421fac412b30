/** The plain data that goes into a store and comes out of it. */
import type { Json, JsonObject, PushConfig, TaskState } from '../machines/protocol/a2a.js';
import type { SendMessageConfiguration } from '../machines/protocol/a2a.js';
import type { Lineage, OwnLineage } from '../machines/protocol/lineage.js';
import type { SessionSnapshot } from '../machines/session.js';
import type { ArtifactFacts, StepEntry } from '../machines/step-log.js';
import type { TaskEvent } from '../machines/task-log.js';
import type { Command, TaskSnapshot } from '../machines/task-terms.js';
import type { DailyUsage } from './usage.js';

export interface SessionId {
  principal: string;
  contextId: string;
}

/** The part of a task that each commit rewrites. It stays small, whatever the task holds. */
export interface TaskRecord extends SessionId {
  taskId: string;
  /** Counts its commits, from 1. A commit need not add an event. */
  revision: number;
  snapshot: TaskSnapshot;
  /** While its turn is queued or running. */
  seat?: Seat;
  /** While it is in the middle of a resumable turn with no seat: when it is due, or `NEVER`. */
  wakeAt?: number;
  state: TaskState;
  /** The time of the latest status, in milliseconds since the epoch. */
  statusAt: number;
  /** The number of the latest event. */
  lastEvent: number;
  /** The number of the latest status event. */
  lastStatus: number;
  /** The size of all its events and its step log, as JSON. */
  logBytes: number;
  /** What it takes in memory beyond that: for data of many small values, and for large inputs. */
  surplusBytes?: number;
  /** From the task's lineage. */
  ticketRunId?: string;
  /** The role that it waits for, while it is paused and its own principal may not answer. */
  approver?: string;
  /** The run of the server that wrote this. */
  bootId: string;
  /** The task completed with `turn.reply`, so a blocking send is answered with a message. */
  replied?: boolean;
}

/**
 * A task's part of its session's snapshot. Each commit carries only its own task's, so a write costs
 * the same however long the queue is.
 */
export interface Seat {
  /** Orders the queue. Of the turns that one server admitted, a later one has a higher place. */
  place: number;
  /** Its turn holds the session. */
  holds?: boolean;
  /** A guest added it, and no owner has written it since. The store gave it the last place. */
  isLoose?: boolean;
}

/** About what a task takes beyond its log: its record, its receipt, and its places in the indexes. */
export const TASK_BYTES = 2000;

export const NEVER = 999_999_999_999_999;

export interface Waiter {
  taskId: string;
  wakeAt: number;
}

/** What a callback's token stands for. */
export interface CallbackAddress {
  taskId: string;
  step: string;
  name: string;
}

export interface StoredSession extends SessionId, SessionSnapshot {
  /** The other server that owns it, in words for an operator. */
  elsewhere?: string;
}

/** What a server could start on now. */
export interface Room {
  slots: number;
  /** The principals that hold all the slots they may. */
  notFor: string[];
}

/** A command on its way to the server that runs its task. It may arrive twice. */
export interface Letter {
  id: string;
  taskId: string;
  command: Command;
}

export interface Commit {
  /** Its revision is one more than the stored task's. */
  task: TaskRecord;
  /**
   * The epoch of the task's session, as the sender knows it. A sender without one is a guest in the
   * session. It may not change a task that an owner has seated, but to end it after a letter.
   */
  epoch?: number;
  /** The new events; the last of them has the number `task.lastEvent`. */
  events: TaskEvent[];
  /** The message that this commit takes in, so that a resend can be recognised. */
  receipt?: { messageId: string; digest: string };
  /** A second receipt, by which a failed task's steps are kept only once. */
  claim?: Commit['receipt'];
  /** New entries of the step log. A token among them is this task's from now on. */
  steps?: StepEntry[];
  /** For the turn that this commit queues; `null` removes what is stored. */
  input?: TurnInput | null;
  checkpoint?: CheckpointChange;
  carry?: Carry;
  /** To be told of this commit's events and of all later ones. It replaces one with its id. */
  webhook?: WebhookTarget;
  /** To be added to what is counted: the calls of models that this commit's events record. */
  spent?: DailyUsage[];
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

/** What a principal's credential said of them when they sent a message. It holds no secret. */
export interface CallerFacts {
  roles: string[];
  /** What the identity provider says of them: a JWT's payload, or what an `auth` function gave. */
  claims: JsonObject;
  /** Their own budget, in place of the server's default. */
  tokensPerDay?: number;
}

/** What a turn starts from, besides its session and what its last pause saved. */
export interface TurnInput {
  /** The number of the event that holds the caller's message. */
  event: number;
  request: { metadata: JsonObject; configuration: SendMessageConfiguration; extensions: string[] };
  /** Left out when someone else sent the message. The turn then has that of the one before. */
  caller?: CallerFacts;
  /** The lineage that a task begins with. A later turn has it from its carry. */
  lineage?: OwnLineage;
  /** What a follow-up adds to the lineage. */
  claimed?: Lineage;
  /** The headers that name the request's trace. */
  trace?: Record<string, string>;
  /** The task whose keys the steps have, if it is not this one. */
  seed?: string;
}

export interface Carry {
  memo?: Json;
  /** The size of each artifact so far, by its id. */
  artifactBytes: [artifactId: string, bytes: number][];
  lineage: OwnLineage;
  caller?: CallerFacts;
  /** Of a resumable task, for a retry that keeps its steps. */
  firstInput?: TurnInput;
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

export type StoredArtifact = ArtifactFacts;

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
  /** Whose tasks. A caller's filter names its principal, or a role that paused tasks wait for. */
  scope?:
    { principal: string; contextId?: string } | { ticketRunId: string } | { approver: string };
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

/**
 * Retention drops only terminal tasks that owe no webhook, and sessions with no unfinished task. Of
 * the sessions, those that keep nothing go first.
 */
export interface Bounds {
  maxTasks: number;
  maxTasksPerPrincipal: number;
  /** Per principal. In all, there may be as many sessions as tasks. */
  maxSessions: number;
  /** How many receipts may outlast their tasks. */
  maxOrphanReceipts: number;
}

/** A task, a principal or one of its contexts, or all that has been finished or idle since a time. */
export type Erasable =
  { taskId: string } | { principal: string; contextId?: string } | { idleBy: number };

export interface Erased {
  tasks: number;
  sessions: number;
}
