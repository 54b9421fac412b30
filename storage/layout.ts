/**
 * Every key in the store. Changing one changes the stored format.
 *
 * A task's rows share a prefix that starts with its time-ordered id, so a commit touches few
 * pages and dropping the task is one range.
 */
import { hash } from 'node:crypto';
import type { JsonObject, Json, TaskState } from '../machines/a2a.js';
import type { TaskEvent } from '../machines/task-log.js';
import type { Key } from './rows.js';
import type {
  ArtifactFate,
  StoredArtifact,
  Carry,
  Receipt,
  SessionId,
  TaskFilter,
  TaskPosition,
  TaskRecord,
  Webhook,
} from './store.js';

export interface SessionRow extends SessionId {
  historyLength: number;
  historyBytes: number;
  hasArtifacts?: boolean;
  /** Whether any turn has stored anything under its checkpoint. */
  hasCheckpoint?: boolean;
  /** When its last unfinished task finished; absent while it has one. */
  idleSince?: number;
}

/** Counting keys takes linear time, so each scope keeps its totals. Zeros are left out. */
export type Counts = Partial<Record<TaskState | 'sessions' | 'orphanReceipts', number>>;

const PLAIN_ID = /^[\w:@.-]{1,64}$/;

/** An id that someone else chose, made safe for a key. Plain ones stay as they are, in order. */
function segment(id: string): string {
  return PLAIN_ID.test(id) ? id : `#${hash('sha256', JSON.stringify(id), 'base64url')}`;
}

/** A time or a count, padded so that it sorts as text. */
export function ordinal(value: number): string {
  return String(value).padStart(15, '0');
}

/** Tasks are indexed and counted for everyone, per principal, per session and per ticket run. */
export const EVERYONE = '*';

export function scopeName(scope: TaskFilter['scope']): string {
  if (!scope) return EVERYONE;
  if (!('principal' in scope)) return `+${segment(scope.ticketRunId)}`;
  const principal = segment(scope.principal);
  return scope.contextId === undefined ? principal : `${principal}+${segment(scope.contextId)}`;
}

export function principalScope({ principal }: { principal: string }): string {
  return scopeName({ principal });
}

export function receiptName(principal: string, messageId: string): string {
  return `${segment(principal)}+${segment(messageId)}`;
}

const taskPrefix = (taskId: string): string => `task/${segment(taskId)}/`;

export const prefixes = {
  task: taskPrefix,
  milestones: (taskId: string): string => `${taskPrefix(taskId)}milestone/`,
  receiptsOfTask: (taskId: string): string => `${taskPrefix(taskId)}receipt/`,
  taskIndex: (scope: string, state: TaskState): string => `index/${scope}/${state}/`,
  droppableTasks: (scope: string): string => `droppable/${scope}/`,
  owed: 'owed/',
  sessions: 'session/',
  checkpoints: 'checkpoint/',
  checkpoint: (session: string): string => `checkpoint/${session}/`,
  artifacts: (session: string): string => `checkpoint/${session}/artifact/`,
  payload: (session: string, id: string): string => `checkpoint/${session}/payload/${segment(id)}/`,
  artifactDeadlines: 'deadline/',
  idleSessions: (scope: string): string => `idle/${scope}/`,
  orphanReceipts: 'orphan/',
  principalCounts: 'count/principal/',
};

export const keys = {
  task: (taskId: string): Key<TaskRecord> => `${taskPrefix(taskId)}record`,
  /** Events from the one with this number on, with a milestone among them. */
  milestones: (taskId: string, firstId: number): Key<TaskEvent[]> =>
    prefixes.milestones(taskId) + ordinal(firstId),
  /** The same, with none. */
  details: (taskId: string, firstId: number): Key<TaskEvent[]> =>
    `${taskPrefix(taskId)}detail/${ordinal(firstId)}`,
  carry: (taskId: string): Key<Carry> => `${taskPrefix(taskId)}carry`,
  taskIndex: (scope: string, state: TaskState, { statusAt, taskId }: TaskPosition): string =>
    `${prefixes.taskIndex(scope, state)}${ordinal(statusAt)}/${taskId}`,
  droppableTask: (scope: string, { statusAt, taskId }: TaskPosition): string =>
    `${prefixes.droppableTasks(scope)}${ordinal(statusAt)}/${taskId}`,

  webhooks: (taskId: string): Key<Webhook[]> => `${taskPrefix(taskId)}webhooks`,
  owed: (taskId: string): string => prefixes.owed + taskId,

  receipt: (name: string): Key<Receipt> => `receipt/${name}`,
  orphanReceipt: (droppedAt: number, name: string): string =>
    `${prefixes.orphanReceipts}${ordinal(droppedAt)}/${name}`,

  session: (session: string): Key<SessionRow> => prefixes.sessions + session,
  sessionState: (session: string): Key<JsonObject> => `${prefixes.checkpoint(session)}state`,
  historyItem: (session: string, index: number): Key<Json> =>
    `${prefixes.checkpoint(session)}history/${ordinal(index)}`,
  idleSession: (scope: string, idleSince: number, session: string): string =>
    `${prefixes.idleSessions(scope)}${ordinal(idleSince)}/${session}`,

  artifact: (session: string, id: string): Key<StoredArtifact> =>
    prefixes.artifacts(session) + segment(id),
  /** In base64. */
  payloadPiece: (session: string, id: string, index: number): Key<string> =>
    prefixes.payload(session, id) + ordinal(index),
  artifactFate: (session: string, id: string): Key<ArtifactFate> =>
    `${prefixes.checkpoint(session)}gone/${segment(id)}`,
  artifactDeadline: (deadline: number, session: string, id: string): string =>
    `${prefixes.artifactDeadlines}${ordinal(deadline)}/${session}/${id}`,

  counts(scope: string): Key<Counts> {
    if (scope === EVERYONE) return 'count/everyone';
    return scope.includes('+') ? `count/group/${scope}` : prefixes.principalCounts + scope;
  },

  probe: 'probe',
};
