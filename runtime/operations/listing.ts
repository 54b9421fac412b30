import { hash } from 'node:crypto';
import {
  type ListTasksRequest,
  type ListTasksResponse,
  type Task,
  TASK_STATES,
} from '../../machines/protocol/a2a.js';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import { foldTask } from '../../machines/task-log.js';
import type { TaskFilter, TaskPosition, TaskRecord } from '../../storage/records.js';
import type { Store } from '../../storage/store.js';
import { weigh, weightOfTask } from '../memory/weight.js';
import type { Caller } from './caller.js';
import { inRoom, withHistoryLength } from './reading.js';

export const DEFAULT_PAGE_SIZE = 50;

/** So that a hundred large tasks cannot fill memory. A task that is larger has a page to itself. */
const MAX_PAGE_BYTES = 16 * 1024 * 1024;

/**
 * A position, sealed to its principal and filters. The seal needs no key: a made-up position
 * could only move within the caller's own tasks. It is there to refuse a wrong token.
 */
export function pageToken(filter: object, { statusAt, taskId }: TaskPosition): string {
  const seal = hash('sha256', JSON.stringify([filter, statusAt, taskId]), 'hex').slice(0, 16);
  return Buffer.from(`${statusAt} ${taskId} ${seal}`).toString('base64url');
}

export function positionOf(filter: object, token: string): TaskPosition {
  const [, statusAt, taskId = ''] =
    /^(\d{1,15}) ([\w-]{1,64}) /.exec(Buffer.from(token, 'base64url').toString()) ?? [];
  const position = { statusAt: Number(statusAt), taskId };
  if (statusAt && pageToken(filter, position) === token) return position;
  throw invalidParams('pageToken', 'is not one that this server gave you for these filters');
}

function sinceOf(timestamp: string): number {
  const since = Date.parse(timestamp);
  if (Number.isNaN(since)) throw invalidParams('statusTimestampAfter', 'must be an ISO 8601 time');
  const hasFinerDigits = /\.\d{3}\d*[1-9]/.test(timestamp);
  return Math.max(0, hasFinerDigits ? since + 1 : since);
}

/** Nothing, if retention has dropped the task since it was listed. */
async function listed(
  store: Store,
  record: TaskRecord,
  { includeArtifacts, historyLength }: ListTasksRequest,
): Promise<Task | undefined> {
  const events = await (includeArtifacts
    ? store.tasks.events(record.taskId, { after: 0, through: record.lastEvent })
    : store.tasks.outline(record));
  if (!events) return undefined;
  const task = withHistoryLength(foldTask(record, events), historyLength);
  if (includeArtifacts) task.artifacts ??= [];
  return task;
}

/** As many of the tasks as a page holds, and the last record that it has dealt with. */
async function pageOf(
  store: Store,
  records: TaskRecord[],
  request: ListTasksRequest,
): Promise<{ tasks: Task[]; last?: TaskRecord }> {
  const tasks: Task[] = [];
  let bytes = 0;
  let last: TaskRecord | undefined;
  for (const record of records) {
    const task = await listed(store, record, request);
    if (task) {
      bytes += weigh(task);
      if (bytes > MAX_PAGE_BYTES && tasks.length > 0) break;
      tasks.push(task);
    }
    last = record;
  }
  return { tasks, last };
}

/** The most that `pageOf` holds: a full page, and the task that does not fit. */
function roomFor(records: TaskRecord[]): number {
  const weights = records.map(weightOfTask);
  const all = weights.reduce((sum, weight) => sum + weight, 0);
  return Math.min(all, MAX_PAGE_BYTES + Math.max(0, ...weights));
}

export async function listTasks(
  store: Store,
  { principal, meter }: Caller,
  request: ListTasksRequest,
): Promise<ListTasksResponse> {
  const { contextId, status, statusTimestampAfter, pageSize = DEFAULT_PAGE_SIZE } = request;
  const filter: TaskFilter = {
    scope: { principal, contextId },
    states: status ? [status] : TASK_STATES,
    since: statusTimestampAfter === undefined ? undefined : sinceOf(statusTimestampAfter),
  };
  const after = request.pageToken === undefined ? undefined : positionOf(filter, request.pageToken);
  const records = await store.tasks.list({
    ...filter,
    order: 'newest',
    after,
    limit: pageSize + 1,
  });
  const totalSize = await store.tasks.count(filter);
  const wanted = records.slice(0, pageSize);
  const { tasks, last } = await inRoom(meter, roomFor(wanted), () =>
    pageOf(store, wanted, request),
  );
  const nextPageToken = last && last !== records.at(-1) ? pageToken(filter, last) : '';
  return { tasks, nextPageToken, pageSize, totalSize };
}
