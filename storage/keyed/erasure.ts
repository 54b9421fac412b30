import { isTerminal, TASK_STATES } from '../../machines/protocol/a2a.js';
import { sessionName } from '../names.js';
import { type Bounds, type Erasable, type Erased, NEVER, type TaskPosition } from '../records.js';
import { StoreDamaged } from '../store.js';
import { lastSegment } from './keyspace.js';
import { keys, prefixes, scopeOf, scopes, type SessionRow, shelvesOf } from './layout.js';
import { dropTask, type Keeper, readSessionToDrop, readTaskToDrop } from './retention.js';
import { dropSession } from './sessions.js';
import { findTasks } from './task-index.js';
import { readTask, type TaskRow } from './task-rows.js';
import type { Transaction } from './transaction.js';

const FINISHED = TASK_STATES.filter(isTerminal);

/** A batch takes no more tasks once their logs are this long together. */
const BATCH_BYTES = 8 * 1024 * 1024;

function* finishedIn(
  writer: Transaction,
  what: Erasable,
  { pins }: Keeper,
  limit: number,
): Iterable<string> {
  if ('taskId' in what) {
    const task = readTask(writer, what.taskId)?.record;
    if (task && isTerminal(task.state)) yield task.taskId;
    return;
  }
  const scope = 'principal' in what ? scopeOf(what) : scopes.everyone;
  for (let after: TaskPosition | undefined; ;) {
    const page = findTasks(writer, scope, { states: FINISHED, order: 'oldest', after, limit });
    for (const { taskId, statusAt } of page) {
      if ('idleBy' in what && statusAt > what.idleBy) return;
      if ('principal' in what || !pins.has(taskId)) yield taskId;
    }
    if (page.length < limit) return;
    after = page.at(-1);
  }
}

/** The names of the sessions that are to go after these tasks have. */
function* idleIn(
  writer: Transaction,
  what: Erasable,
  tasks: TaskRow[],
  limit: number,
): Iterable<string> {
  const rowOf = (name: string): SessionRow | undefined =>
    writer.summaries.of(scopes.session(name)).session;
  if ('taskId' in what) {
    const hasTasks = (name: string): boolean =>
      writer.summaries.total(scopes.session(name), shelvesOf(TASK_STATES)) > 0;
    return yield* tasks
      .map(({ record }) => sessionName(record))
      .filter((name) => rowOf(name) && !hasTasks(name));
  }
  if ('principal' in what && what.contextId !== undefined) {
    const name = sessionName({ principal: what.principal, contextId: what.contextId });
    return yield* rowOf(name)?.idleSince === undefined ? [] : [name];
  }
  const scope = 'principal' in what ? scopeOf(what) : scopes.everyone;
  const before = 'idleBy' in what ? what.idleBy + 1 : NEVER;
  for (const isSpared of [false, true]) {
    const to = keys.idleSession(scope, Math.max(0, before), '', isSpared);
    for (let from = prefixes.idleSessions(scope, isSpared); ;) {
      const page = writer.keys({ from, to, limit });
      yield* page.map(lastSegment);
      if (page.length < limit) break;
      from = `${page.at(-1)} `;
    }
  }
}

/** Removes up to `limit` tasks and as many sessions. It goes round those that it cannot read. */
export function erase(
  writer: Transaction,
  what: Erasable,
  bounds: Bounds,
  keeper: Keeper,
  limit: number,
): Erased {
  let damage: StoreDamaged | undefined;
  function* readable<T>(names: Iterable<string>, read: (name: string) => T): Iterable<T> {
    for (const name of names) {
      try {
        yield read(name);
      } catch (error) {
        if (!(error instanceof StoreDamaged)) throw error;
        keeper.onDamage((damage = error));
      }
    }
  }

  const tasks: TaskRow[] = [];
  let bytes = 0;
  const finished = finishedIn(writer, what, keeper, limit);
  for (const row of readable(finished, (taskId) => readTaskToDrop(writer, taskId))) {
    bytes += row.record.logBytes;
    if (tasks.push(row) === limit || bytes > BATCH_BYTES) break;
  }
  for (const row of tasks) dropTask(writer, row, bounds, keeper);

  const sessions: string[] = [];
  const idle = idleIn(writer, what, tasks, limit);
  for (const name of readable(idle, (one) => readSessionToDrop(writer, one) && one)) {
    if (name && sessions.push(name) === limit) break;
  }
  for (const session of sessions) dropSession(writer, session);

  // Whoever asked must not be told that all is gone.
  if (damage && !('idleBy' in what) && tasks.length + sessions.length === 0) throw damage;
  return { tasks: tasks.length, sessions: sessions.length };
}
