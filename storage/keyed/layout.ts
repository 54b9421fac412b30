/**
 * Every key in the store. Changing one changes the stored format.
 *
 * A sync costs as much as the pages it touches, so what one commit changes lies together: a task's
 * rows under its time-ordered id, and a scope's indexes beside its summary.
 */
import {
  isTerminal,
  type Json,
  type JsonObject,
  stateName,
  TASK_STATES,
  type TaskState,
} from '../../machines/protocol/a2a.js';
import type { StepEntry } from '../../machines/step-log.js';
import type { TaskEvent } from '../../machines/task-log.js';
import { segment, sessionName } from '../names.js';
import type { Key } from './keyspace.js';
import type {
  ArtifactFate,
  CallbackAddress,
  Carry,
  Receipt,
  SessionId,
  StoredArtifact,
  TaskFilter,
  TaskPosition,
  TurnInput,
  Webhook,
} from '../records.js';
import type { DailyUsage } from '../usage.js';

export interface SeatRow {
  taskId: string;
  holds?: boolean;
}

export interface SessionRow extends SessionId {
  /** Left out while it is 0. */
  epoch?: number;
  historyLength: number;
  historyBytes: number;
  hasArtifacts?: boolean;
  /** Whether any turn has stored anything under its checkpoint. */
  hasCheckpoint?: boolean;
  /** When its last unfinished task finished; absent while it has one. */
  idleSince?: number;
  /** It is idle, and listed among those that keep something. Format 1 listed all alike. */
  isSpared?: boolean;
}

/**
 * A stretch of a scope's index: the tasks in one state. Finished tasks that are still owed to a
 * webhook have shelves of their own, so that retention never has to step over them.
 */
export type Shelf = `${string}/`;

export type Counter = Shelf | 'sessions' | 'orphanReceipts';

/** No principal has more of either. */
export interface Ceiling {
  tasks: number;
  sessions: number;
}

export interface Summary {
  /** Counting keys takes linear time, so each scope keeps its totals. Zeros are left out. */
  counts: Partial<Record<Counter, number>>;
  /** In a session's own scope, until it is dropped. Its tasks may outlast it. */
  session?: SessionRow;
  /** In everyone's scope, if it is known, so that a start need not look at each principal. */
  ceiling?: Ceiling;
}

const SHELVES = Object.fromEntries(
  TASK_STATES.map((state) => {
    const free = `${stateName(state)}/`;
    return [state, { free, owed: isTerminal(state) ? `${stateName(state)}-owed/` : free }];
  }),
) as Record<TaskState, { free: Shelf; owed: Shelf }>;

export function shelfOf(state: TaskState, isOwed: boolean): Shelf {
  return isOwed ? SHELVES[state].owed : SHELVES[state].free;
}

export function shelvesOf(states: readonly TaskState[]): Shelf[] {
  return [...new Set(states.flatMap((state) => Object.values(SHELVES[state])))];
}

/** A time or a count, whole and padded so that it sorts as text. */
export function ordinal(value: number): string {
  return String(Math.floor(value)).padStart(15, '0');
}

/** Where a task stands on its shelf. */
export function placeOf({ statusAt, taskId }: TaskPosition): string {
  return `${ordinal(statusAt)}/${taskId}`;
}

/** Tasks are indexed and counted in each of their scopes. A scope is the prefix of its keys. */
export const scopes = {
  everyone: 'everyone/',
  principal: (principal: string): string => `principal/${segment(principal)}/`,
  session: (session: string): string => `session/${session}/`,
  ticketRun: (ticketRunId: string): string => `ticket/${segment(ticketRunId)}/`,
  approver: (role: string): string => `approver/${segment(role)}/`,
};

export function scopeOf(scope: TaskFilter['scope']): string {
  if (!scope) return scopes.everyone;
  if ('approver' in scope) return scopes.approver(scope.approver);
  if (!('principal' in scope)) return scopes.ticketRun(scope.ticketRunId);
  const { principal, contextId } = scope;
  if (contextId === undefined) return scopes.principal(principal);
  return scopes.session(sessionName({ principal, contextId }));
}

const taskPrefix = (taskId: string): string => `task/${segment(taskId)}/`;

export const prefixes = {
  task: taskPrefix,
  milestones: (taskId: string): string => `${taskPrefix(taskId)}milestone/`,
  receiptsOfTask: (taskId: string): string => `${taskPrefix(taskId)}receipt/`,
  steps: (taskId: string): string => `${taskPrefix(taskId)}step/`,
  callbacksOfTask: (taskId: string): string => `${taskPrefix(taskId)}callback/`,
  alarms: 'alarm/',
  owed: 'owed/',
  principals: 'principal/',
  sessions: 'session/',
  idleSessions: (scope: string, isSpared = false): string =>
    scope + (isSpared ? 'spared/' : 'idle/'),
  seats: 'seat/',
  seatsOf: (session: string): string => `seat/${session}/`,
  checkpoints: 'checkpoint/',
  checkpoint: (session: string): string => `checkpoint/${session}/`,
  artifacts: (session: string): string => `checkpoint/${session}/artifact/`,
  payload: (session: string, id: string): string => `checkpoint/${session}/payload/${segment(id)}/`,
  artifactDeadlines: 'deadline/',
  orphanReceipts: 'orphan/',
  usage: 'usage/',
};

/** The prefix of the keys of the sessions that a scope counts, if it counts any. */
export function sessionsOf(scope: string): string | undefined {
  if (scope === scopes.everyone) return prefixes.sessions;
  if (!scope.startsWith(prefixes.principals)) return undefined;
  return `${prefixes.sessions}${scope.slice(prefixes.principals.length, -1)}+`;
}

export const keys = {
  task: (taskId: string): string => `task/${segment(taskId)}`,
  /** Events from the one with this number on, with a milestone among them. */
  milestones: (taskId: string, firstId: number): Key<TaskEvent[]> =>
    prefixes.milestones(taskId) + ordinal(firstId),
  /** The same, with none. */
  details: (taskId: string, firstId: number): Key<TaskEvent[]> =>
    `${taskPrefix(taskId)}detail/${ordinal(firstId)}`,
  /** Even a short task may have this one. */
  input: (taskId: string): Key<TurnInput> => `${taskPrefix(taskId)}input`,
  steps: (taskId: string, revision: number): Key<StepEntry[]> =>
    prefixes.steps(taskId) + ordinal(revision),
  callback: (name: string): Key<CallbackAddress> => `callback/${name}`,
  alarm: (wakeAt: number, taskId: string): string =>
    `${prefixes.alarms}${ordinal(wakeAt)}/${taskId}`,
  carry: (taskId: string): Key<Carry> => `${taskPrefix(taskId)}carry`,
  webhooks: (taskId: string): Key<Webhook[]> => `${taskPrefix(taskId)}webhooks`,
  owed: (taskId: string): string => prefixes.owed + taskId,

  receipt: (name: string): Key<Omit<Receipt, 'isOrphan'>> => `receipt/${name}`,
  orphanReceipt: (droppedAt: number, name: string): string =>
    `${prefixes.orphanReceipts}${ordinal(droppedAt)}/${name}`,

  summary: (scope: string): Key<Summary> => `${scope}summary`,
  seat: (session: string, place: number): Key<SeatRow> =>
    prefixes.seatsOf(session) + ordinal(place),
  sessionState: (session: string): Key<JsonObject> => `${prefixes.checkpoint(session)}state`,
  historyItem: (session: string, index: number): Key<Json> =>
    `${prefixes.checkpoint(session)}history/${ordinal(index)}`,
  idleSession: (scope: string, idleSince: number, session: string, isSpared?: boolean): string =>
    `${prefixes.idleSessions(scope, isSpared)}${ordinal(idleSince)}/${session}`,

  artifact: (session: string, id: string): Key<StoredArtifact> =>
    prefixes.artifacts(session) + segment(id),
  /** In base64. */
  payloadPiece: (session: string, id: string, index: number): Key<string> =>
    prefixes.payload(session, id) + ordinal(index),
  artifactFate: (session: string, id: string): Key<ArtifactFate> =>
    `${prefixes.checkpoint(session)}gone/${segment(id)}`,
  artifactDeadline: (deadline: number, session: string, id: string): string =>
    `${prefixes.artifactDeadlines}${ordinal(deadline)}/${session}/${id}`,

  usage: (name: string): Key<DailyUsage> => prefixes.usage + name,

  probe: 'probe',
};
