import { isTerminal, TASK_STATES } from '../../machines/protocol/a2a.js';
import { segment } from '../names.js';
import type { Erasable, Erased } from '../records.js';
import { type Query, type Sql, sql } from './sql.js';
import { dropSessions, sessionsIn } from './tables/sessions.js';
import { dropTasks, inScope, stateNames } from './tables/tasks.js';

const FINISHED = stateNames(TASK_STATES.filter(isTerminal));
const BATCH = 500;

async function conditionsOf(
  query: Query,
  what: Erasable,
  pinned: string[],
): Promise<{ tasks: Sql; sessions: Sql }> {
  if ('principal' in what) return { tasks: inScope(what), sessions: sessionsIn(what) };
  if ('idleBy' in what) {
    const by = Math.floor(what.idleBy);
    return {
      tasks: sql`status_at <= ${by} AND id <> ALL (${pinned})`,
      sessions: sql`idle_since <= ${by}`,
    };
  }
  const tasks = sql`id = ${segment(what.taskId)}`;
  // This waits for the lock. Once the task is gone, a repeat could not find a session that was skipped.
  const [session] = await query<{ name: string }>(sql`
    SELECT name FROM troupe.sessions
    WHERE name = (SELECT session FROM troupe.tasks WHERE ${tasks}) FOR UPDATE`);
  const sessions = sql`name = ${session?.name}
    AND NOT EXISTS (SELECT FROM troupe.tasks WHERE session = name)`;
  return { tasks, sessions };
}

/** Removes one batch. */
export async function erase(
  query: Query,
  what: Erasable,
  pinned: string[],
  now: number,
): Promise<Erased> {
  const where = await conditionsOf(query, what, pinned);
  const finished = sql`
    SELECT id FROM troupe.tasks WHERE state = ANY (${FINISHED}) AND ${where.tasks} LIMIT ${BATCH}`;
  const idle = sql`
    SELECT name FROM troupe.sessions WHERE idle_since IS NOT NULL AND ${where.sessions}
    LIMIT ${BATCH} FOR UPDATE SKIP LOCKED`;
  const [tasks, sessions] = await Promise.all([
    dropTasks(query, finished, now),
    dropSessions(query, idle),
  ]);
  return { tasks: tasks.length, sessions: sessions.length };
}
