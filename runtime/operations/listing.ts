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
import { jsonBytes } from '../json.js';
import { withHistoryLength } from './reading.js';

const DEFAULT_PAGE_SIZE = 50;

/** A page ends early once it holds this much, so that a hundred large tasks cannot fill memory. */
const MAX_PAGE_BYTES = 16 * 1024 * 1024;

/**
 * A position, sealed to its principal and filters. The seal needs no key: a made-up position
 * could only move within the caller's own tasks. It is there to refuse a wrong token.
 */
function pageToken(filter: TaskFilter, { statusAt, taskId }: TaskPosition): string {
  const seal = hash('sha256', JSON.stringify([filter, statusAt, taskId]), 'hex').slice(0, 16);
  return Buffer.from(`${statusAt} ${taskId} ${seal}`).toString('base64url');
}

function positionOf(filter: TaskFilter, token: string): TaskPosition {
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

export async function listTasks(
  store: Store,
  principal: string,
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

  const tasks: Task[] = [];
  let bytes = 0;
  let last: TaskRecord | undefined;
  for (const record of records.slice(0, pageSize)) {
    if (bytes > MAX_PAGE_BYTES) break;
    last = record;
    const task = await listed(store, record, request);
    if (!task) continue;
    tasks.push(task);
    bytes += jsonBytes(task);
  }
  const nextPageToken = last && last !== records.at(-1) ? pageToken(filter, last) : '';
  return { tasks, nextPageToken, pageSize, totalSize };
}
