import { TASK_STATES, type TaskState } from '../machines/a2a.js';
import { total } from './counts.js';
import type { Transaction } from './group-commit.js';
import type { KeyRange, KeyReader } from './keyspace.js';
import { EVERYONE, keys, ordinal, prefixes, principalScope, scopeName } from './layout.js';
import { lastSegment, mark, mustRead, under } from './rows.js';
import type { TaskFilter, TaskQuery, TaskRecord } from './store.js';

function scopesOf(task: TaskRecord | undefined): string[] {
  if (!task) return [];
  const { ticketRunId } = task;
  const scopes = [EVERYONE, principalScope(task), scopeName(task)];
  return ticketRunId === undefined ? scopes : [...scopes, scopeName({ ticketRunId })];
}

/** Moves a task in every index and count, from how it stood to how it stands. */
export function reindex(
  writer: Transaction,
  before: TaskRecord | undefined,
  after: TaskRecord | undefined,
): void {
  const [from, to] = [scopesOf(before), scopesOf(after)];
  for (const scope of new Set([...from, ...to])) {
    const old = from.includes(scope) ? before : undefined;
    const current = to.includes(scope) ? after : undefined;
    if (old?.state === current?.state && old?.statusAt === current?.statusAt) continue;
    if (old) writer.remove(keys.taskIndex(scope, old.state, old));
    if (current) mark(writer, keys.taskIndex(scope, current.state, current));
    writer.counts.move(scope, old?.state, current?.state);
  }
}

/** A key holds a long principal only as a hash, so each is read from one of its records. */
export function listPrincipals(reader: KeyReader): string[] {
  const scopes = Array.from(reader.keys(under(prefixes.principalCounts)), lastSegment);
  return scopes.flatMap((scope) => {
    const [taskId] = findTaskIds(reader, scope, { states: TASK_STATES, order: 'newest', limit: 1 });
    return taskId === undefined ? [] : mustRead(reader, keys.task(taskId)).principal;
  });
}

function rangeOf(scope: string, state: TaskState, since: number | undefined): KeyRange {
  const all = under(prefixes.taskIndex(scope, state));
  return since === undefined ? all : { ...all, from: all.from + ordinal(since) };
}

export function countTasks(reader: KeyReader, { scope, states, since }: TaskFilter): number {
  const name = scopeName(scope);
  if (since === undefined) return total(reader, name, states);
  return states.reduce((sum, state) => sum + reader.count(rangeOf(name, state, since)), 0);
}

/** Each state has its own stretch of the index; a page is the head of their merge. */
export function findTaskIds(
  reader: KeyReader,
  scope: string,
  { states, since, order, after, limit }: Omit<TaskQuery, 'scope'>,
): string[] {
  const descending = order === 'newest';
  const positions = states.flatMap((state) => {
    const range = { ...rangeOf(scope, state, since), descending, limit };
    if (after && descending) range.to = keys.taskIndex(scope, state, after);
    if (after && !descending) range.from = `${keys.taskIndex(scope, state, after)}!`;
    const prefixLength = prefixes.taskIndex(scope, state).length;
    return Array.from(reader.keys(range), (key) => key.slice(prefixLength));
  });
  positions.sort();
  if (descending) positions.reverse();
  return positions.slice(0, limit).map(lastSegment);
}
