import type { TaskState } from '../machines/a2a.js';
import { recount, total } from './counts.js';
import type { KeyRange, KeyReader, KeyWriter } from './keyspace.js';
import { EVERYONE, keys, ordinal, prefixes, principalScope, scopeName } from './layout.js';
import { lastSegment, mark, under } from './rows.js';
import type { TaskFilter, TaskQuery, TaskRecord } from './store.js';

/** Moves a task in every index and count, from how it stood to how it stands. */
export function reindex(
  writer: KeyWriter,
  before: TaskRecord | undefined,
  after: TaskRecord | undefined,
): void {
  const task = after ?? before;
  if (!task || (before?.state === after?.state && before?.statusAt === after?.statusAt)) return;
  for (const scope of [EVERYONE, principalScope(task), scopeName(task)]) {
    if (before) writer.remove(keys.taskIndex(scope, before.state, before));
    if (after) mark(writer, keys.taskIndex(scope, after.state, after));
    recount(writer, scope, { from: before?.state, to: after?.state });
  }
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
