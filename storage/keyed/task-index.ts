import { TASK_STATES } from '../../machines/protocol/a2a.js';
import {
  type KeyCounter,
  type KeyRange,
  type KeyReader,
  lastSegment,
  mark,
  under,
} from './keyspace.js';
import { sessionName } from '../names.js';
import { keys, ordinal, placeOf, prefixes, scopeOf, scopes } from './layout.js';
import { type Shelf, shelfOf, shelvesOf } from './layout.js';
import type { TaskFilter, TaskPosition, TaskQuery, TaskRecord } from '../records.js';
import { readSummary, total } from './summaries.js';
import { mustReadTask } from './task-rows.js';
import type { Transaction } from './transaction.js';

export function scopesOf(task: TaskRecord): string[] {
  const all = [
    scopes.everyone,
    scopes.principal(task.principal),
    scopes.session(sessionName(task)),
  ];
  if (task.ticketRunId !== undefined) all.push(scopes.ticketRun(task.ticketRunId));
  if (task.approver !== undefined) all.push(scopes.approver(task.approver));
  return all;
}

/** All that decides where a task stands in the indexes. */
export interface Standing {
  task: TaskRecord;
  isOwed: boolean;
}

function staysPut(before: Standing, { task, isOwed }: Standing): boolean {
  const { state, statusAt, ticketRunId, approver } = before.task;
  return (
    before.isOwed === isOwed &&
    state === task.state &&
    statusAt === task.statusAt &&
    ticketRunId === task.ticketRunId &&
    approver === task.approver
  );
}

function shelve(writer: Transaction, { task, isOwed }: Standing): void {
  const [shelf, place] = [shelfOf(task.state, isOwed), placeOf(task)];
  if (isOwed) mark(writer, keys.owed(task.taskId));
  for (const scope of scopesOf(task)) {
    mark(writer, scope + shelf + place);
    writer.summaries.add(scope, shelf, 1);
  }
}

export function unshelve(writer: Transaction, { task, isOwed }: Standing): void {
  const [shelf, place] = [shelfOf(task.state, isOwed), placeOf(task)];
  if (isOwed) writer.remove(keys.owed(task.taskId));
  for (const scope of scopesOf(task)) {
    writer.remove(scope + shelf + place);
    writer.summaries.add(scope, shelf, -1);
  }
}

/** Takes a task from where it stood to where it stands, in every index. */
export function refile(writer: Transaction, before: Standing | undefined, after: Standing): void {
  if (before && staysPut(before, after)) return;
  if (before) unshelve(writer, before);
  shelve(writer, after);
}

/** Finds each with one step, from the end of the one before. */
export function principalScopes(reader: KeyReader): string[] {
  const found: string[] = [];
  for (const range = { ...under(prefixes.principals), limit: 1 }; ;) {
    const [key] = reader.keys(range);
    if (key === undefined) return found;
    const scope = key.slice(0, key.indexOf('/', prefixes.principals.length) + 1) || key;
    found.push(scope);
    range.from = under(scope).to;
  }
}

/** A key holds a long principal only as a hash, so each is read from one of its records. */
export function listPrincipals(reader: KeyReader): string[] {
  return principalScopes(reader).flatMap((scope) => {
    const [newest] = findTasks(reader, scope, { states: TASK_STATES, order: 'newest', limit: 1 });
    return newest ? mustReadTask(reader, newest.taskId).record.principal : [];
  });
}

function rangeOf(scope: string, shelf: Shelf, since: number | undefined): KeyRange {
  const all = under(scope + shelf);
  return since === undefined ? all : { ...all, from: all.from + ordinal(since) };
}

export function countTasks(reader: KeyCounter, filter: TaskFilter): number {
  const [scope, shelves, { since }] = [scopeOf(filter.scope), shelvesOf(filter.states), filter];
  if (since === undefined) return total(reader, scope, shelves);
  return shelves.reduce((sum, shelf) => sum + reader.count(rangeOf(scope, shelf, since)), 0);
}

/** A page is the head of the merge of the shelves. */
export function findTasks(
  reader: KeyReader,
  scope: string,
  { states, since, order, after, limit }: Omit<TaskQuery, 'scope'>,
): TaskPosition[] {
  const descending = order === 'newest';
  const { counts } = readSummary(reader, scope);
  const places = shelvesOf(states).flatMap((shelf) => {
    if (!counts[shelf]) return [];
    const prefix = scope + shelf;
    const range = { ...rangeOf(scope, shelf, since), descending, limit };
    if (after && descending) range.to = prefix + placeOf(after);
    if (after && !descending) range.from = `${prefix}${placeOf(after)}!`;
    return Array.from(reader.keys(range), (key) => key.slice(prefix.length));
  });
  places.sort();
  if (descending) places.reverse();
  return places
    .slice(0, limit)
    .map((place) => ({ statusAt: Number.parseInt(place, 10), taskId: lastSegment(place) }));
}
