import { TASK_STATES } from '../machines/a2a.js';
import { type Counter, total } from './counts.js';
import type { KeyWriter } from './keyspace.js';
import { EVERYONE, keys, prefixes, principalScope } from './layout.js';
import { forgetOrphans, orphanReceipts } from './receipts.js';
import { lastSegment, mustRead, removeAll, under } from './rows.js';
import { dropSession, hasSession } from './sessions.js';
import { NoRoom, type Retention, type SessionId, type TaskRecord } from './store.js';
import { reindex } from './task-index.js';

/** A limit on how many things a scope holds, and the way to get back under it. */
interface Bound {
  scope: string;
  counters: readonly Counter[];
  max: number;
  flag: string;
  /** Drops one, if there is one that may go. */
  dropOne(writer: KeyWriter, scope: string, retention: Retention): boolean;
}

/** An index of their own, so that tasks held back by a dead webhook are never stepped over. */
export function droppableKeys(task: TaskRecord): string[] {
  return [EVERYONE, principalScope(task)].map((scope) => keys.droppableTask(scope, task));
}

function earliestFinished(
  writer: KeyWriter,
  scope: string,
  retention: Retention,
): string | undefined {
  for (const key of writer.keys(under(prefixes.droppableTasks(scope)))) {
    if (!retention.isNeeded(lastSegment(key))) return lastSegment(key);
  }
  return undefined;
}

function dropEarliestFinished(writer: KeyWriter, scope: string, retention: Retention): boolean {
  const taskId = earliestFinished(writer, scope, retention);
  if (taskId === undefined) return false;
  const task = mustRead(writer, keys.task(taskId));
  reindex(writer, task, undefined);
  for (const key of droppableKeys(task)) writer.remove(key);
  orphanReceipts(writer, taskId, retention.now());
  removeAll(writer, under(prefixes.task(taskId)));
  const excess = total(writer, EVERYONE, ['orphanReceipts']) - retention.maxOrphanReceipts;
  if (excess > 0) forgetOrphans(writer, excess);
  return true;
}

function dropLongestIdle(writer: KeyWriter, scope: string): boolean {
  const [idle] = writer.keys({ ...under(prefixes.idleSessions(scope)), limit: 1 });
  if (idle !== undefined) dropSession(writer, lastSegment(idle));
  return idle !== undefined;
}

function boundsOf(scope: string, retention: Retention): { tasks: Bound; sessions: Bound } {
  const inAll = { max: retention.maxTasks, flag: '--max-tasks' };
  const tasksEach = { max: retention.maxTasksPerPrincipal, flag: '--max-tasks-per-principal' };
  const sessionsEach = { max: retention.maxSessions, flag: '--max-sessions' };
  const [tasks, sessions] = scope === EVERYONE ? [inAll, inAll] : [tasksEach, sessionsEach];
  return {
    tasks: { ...tasks, scope, counters: TASK_STATES, dropOne: dropEarliestFinished },
    sessions: { ...sessions, scope, counters: ['sessions'], dropOne: dropLongestIdle },
  };
}

/** Makes room for one more task in this session, and for the session if it is new. */
export function makeRoom(writer: KeyWriter, session: SessionId, retention: Retention): void {
  const isNewSession = !hasSession(writer, session);
  // The principal's own bound goes first: what it frees counts for everyone too.
  for (const scope of [principalScope(session), EVERYONE]) {
    const { tasks, sessions } = boundsOf(scope, retention);
    for (const bound of isNewSession ? [tasks, sessions] : [tasks]) {
      for (let held = total(writer, scope, bound.counters); held >= bound.max; held--) {
        if (bound.dropOne(writer, scope, retention)) continue;
        throw new NoRoom(
          `${bound.flag} (${bound.max}) is reached and everything kept is still in use; ` +
            'finish or cancel a task, then try again',
        );
      }
    }
  }
}

/** Drops up to `limit` things that exceed a bound, and says how many that was. */
export function dropExcess(writer: KeyWriter, retention: Retention, limit: number): number {
  const principals = Array.from(writer.keys(under(prefixes.principalCounts)), lastSegment);
  let dropped = 0;
  for (const scope of [...principals, EVERYONE]) {
    for (const bound of Object.values(boundsOf(scope, retention))) {
      let excess = total(writer, scope, bound.counters) - bound.max;
      while (excess-- > 0 && dropped < limit && bound.dropOne(writer, scope, retention)) dropped++;
    }
  }
  return dropped;
}
