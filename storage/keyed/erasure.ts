import { isTerminal, TASK_STATES } from '../../machines/protocol/a2a.js';
import { sessionName } from '../names.js';
import { type Bounds, type Erasable, type Erased, NEVER, type TaskRecord } from '../records.js';
import { lastSegment } from './keyspace.js';
import { keys, prefixes, scopeOf, scopes, type SessionRow, shelvesOf } from './layout.js';
import { dropTask, type Keeper } from './retention.js';
import { dropSession } from './sessions.js';
import { findTasks } from './task-index.js';
import { readTask } from './task-rows.js';
import type { Transaction } from './transaction.js';

const FINISHED = TASK_STATES.filter(isTerminal);

function finishedIn(writer: Transaction, what: Erasable, keeper: Keeper, limit: number): string[] {
  if ('taskId' in what) return [what.taskId];
  const query = { states: FINISHED, order: 'oldest' } as const;
  if ('principal' in what) {
    return findTasks(writer, scopeOf(what), { ...query, limit }).map(({ taskId }) => taskId);
  }
  return findTasks(writer, scopes.everyone, { ...query, limit: limit + keeper.pins.size })
    .filter(({ taskId, statusAt }) => statusAt <= what.idleBy && !keeper.pins.has(taskId))
    .slice(0, limit)
    .map(({ taskId }) => taskId);
}

/** The names of the sessions that are to go after these tasks have. */
function idleIn(writer: Transaction, what: Erasable, tasks: TaskRecord[], limit: number): string[] {
  const rowOf = (name: string): SessionRow | undefined =>
    writer.summaries.of(scopes.session(name)).session;
  if ('taskId' in what) {
    const hasTasks = (name: string): boolean =>
      writer.summaries.total(scopes.session(name), shelvesOf(TASK_STATES)) > 0;
    return tasks
      .map(sessionName)
      .filter((name) => rowOf(name) && !rowOf(name)?.hasCheckpoint && !hasTasks(name));
  }
  if ('principal' in what && what.contextId !== undefined) {
    const name = sessionName({ principal: what.principal, contextId: what.contextId });
    return rowOf(name)?.idleSince === undefined ? [] : [name];
  }
  const scope = 'principal' in what ? scopeOf(what) : scopes.everyone;
  const before = 'idleBy' in what ? what.idleBy + 1 : NEVER;
  return [false, true].flatMap((isSpared) => {
    const from = prefixes.idleSessions(scope, isSpared);
    const to = keys.idleSession(scope, Math.max(0, before), '', isSpared);
    return writer.keys({ from, to, limit }).map(lastSegment);
  });
}

/** Removes up to `limit` tasks, and about as many sessions. */
export function erase(
  writer: Transaction,
  what: Erasable,
  bounds: Bounds,
  keeper: Keeper,
  limit: number,
): Erased {
  const rows = finishedIn(writer, what, keeper, limit)
    .flatMap((taskId) => readTask(writer, taskId) ?? [])
    .filter(({ record }) => isTerminal(record.state));
  for (const row of rows) dropTask(writer, row, bounds, keeper);
  const sessions = idleIn(
    writer,
    what,
    rows.map(({ record }) => record),
    limit,
  );
  for (const session of sessions) dropSession(writer, session);
  return { tasks: rows.length, sessions: sessions.length };
}
