import { TASK_STATES } from '../machines/a2a.js';
import type { Counter } from './counts.js';
import type { Transaction } from './group-commit.js';
import { EVERYONE, keys, prefixes, principalScope } from './layout.js';
import { forgetOrphans, orphanReceipts } from './receipts.js';
import { lastSegment, mustRead, under } from './rows.js';
import { dropSession, hasSession } from './sessions.js';
import { NoRoom, type Retention, type SessionId, type TaskRecord } from './store.js';
import { reindex } from './task-index.js';

/** A limit on how many things a scope holds, and the way to get back under it. */
interface Bound {
  counters: readonly Counter[];
  max: number;
  flag: string;
  /** Drops one, if there is one that may go. */
  dropOne(writer: Transaction, scope: string, retention: Retention): boolean;
}

/** An index of their own, so that tasks held back by a dead webhook are never stepped over. */
export function droppableKeys(task: TaskRecord): string[] {
  return [EVERYONE, principalScope(task)].map((scope) => keys.droppableTask(scope, task));
}

function earliestFinished(
  writer: Transaction,
  scope: string,
  retention: Retention,
): string | undefined {
  for (const key of writer.keys(under(prefixes.droppableTasks(scope)))) {
    if (!retention.isNeeded(lastSegment(key))) return lastSegment(key);
  }
  return undefined;
}

function dropEarliestFinished(writer: Transaction, scope: string, retention: Retention): boolean {
  const taskId = earliestFinished(writer, scope, retention);
  if (taskId === undefined) return false;
  const task = mustRead(writer, keys.task(taskId));
  reindex(writer, task, undefined);
  for (const key of droppableKeys(task)) writer.remove(key);
  const rows = Array.from(writer.keys(under(prefixes.task(taskId))));
  orphanReceipts(writer, taskId, rows, retention.now());
  for (const key of rows) writer.remove(key);
  const excess = writer.counts.total(EVERYONE, ['orphanReceipts']) - retention.maxOrphanReceipts;
  if (excess > 0) forgetOrphans(writer, excess);
  return true;
}

function dropLongestIdle(writer: Transaction, scope: string): boolean {
  const [idle] = writer.keys({ ...under(prefixes.idleSessions(scope)), limit: 1 });
  if (idle !== undefined) dropSession(writer, lastSegment(idle));
  return idle !== undefined;
}

function boundsOf(scope: string, retention: Retention): [tasks: Bound, sessions: Bound] {
  const inAll = scope === EVERYONE;
  return [
    {
      counters: TASK_STATES,
      max: inAll ? retention.maxTasks : retention.maxTasksPerPrincipal,
      flag: inAll ? '--max-tasks' : '--max-tasks-per-principal',
      dropOne: dropEarliestFinished,
    },
    {
      counters: ['sessions'],
      max: inAll ? retention.maxTasks : retention.maxSessions,
      flag: inAll ? '--max-tasks' : '--max-sessions',
      dropOne: dropLongestIdle,
    },
  ];
}

/** Makes room for one more task in this session, and for the session if it is new. */
export function makeRoom(writer: Transaction, session: SessionId, retention: Retention): void {
  const isNewSession = !hasSession(writer, session);
  // The principal's own bound goes first: what it frees counts for everyone too.
  for (const scope of [principalScope(session), EVERYONE]) {
    const [tasks, sessions] = boundsOf(scope, retention);
    for (const bound of isNewSession ? [tasks, sessions] : [tasks]) {
      for (let held = writer.counts.total(scope, bound.counters); held >= bound.max; held--) {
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
export function dropExcess(writer: Transaction, retention: Retention, limit: number): number {
  const principals = Array.from(writer.keys(under(prefixes.principalCounts)), lastSegment);
  let dropped = 0;
  for (const scope of [...principals, EVERYONE]) {
    for (const bound of boundsOf(scope, retention)) {
      let excess = writer.counts.total(scope, bound.counters) - bound.max;
      while (excess-- > 0 && dropped < limit && bound.dropOne(writer, scope, retention)) dropped++;
    }
  }
  return dropped;
}
