/** Holds the columns that count or copy other rows against those. PostgreSQL keeps its own indexes. */
import { ACTIVE_STATES, PAUSED_STATES } from '../../../machines/protocol/a2a.js';
import { StoreDamaged } from '../../store.js';
import type { OnDamage } from '../../damage.js';
import { type Query, type Sql, sql } from '../sql.js';
import { stateNames } from '../tables/tasks.js';

/** More than a report lists. */
const MOST = 1000;

const UNFINISHED = stateNames([...ACTIVE_STATES, ...PAUSED_STATES]);

/** Of the session `s`. */
export const UNFINISHED_TASKS = sql`(
  SELECT count(*) FROM troupe.tasks WHERE session = s.name AND state = ANY (${UNFINISHED}))`;
export const HAS_QUEUE = sql`EXISTS (
  SELECT FROM troupe.tasks WHERE session = s.name AND place IS NOT NULL)`;

const sessionsWhere = (fault: Sql): Sql =>
  sql`SELECT 'session ' || name FROM troupe.sessions s WHERE ${fault}`;

const withoutTask = (table: Sql): Sql => sql`
  SELECT DISTINCT 'task ' || task FROM ${table}
  WHERE NOT EXISTS (SELECT FROM troupe.tasks WHERE id = task)`;

const withoutSession = (table: Sql): Sql => sql`
  SELECT DISTINCT 'session ' || session FROM ${table}
  WHERE NOT EXISTS (SELECT FROM troupe.sessions s WHERE s.name = session)`;

/** Each complaint, with what selects the things that it is true of. */
const FAULTS: Record<string, Sql> = {
  'its unfinished tasks are miscounted': sessionsWhere(
    sql`unfinished_tasks <> ${UNFINISHED_TASKS}`,
  ),
  'its history is not as long as it says': sessionsWhere(
    sql`history_length <> (SELECT count(*) FROM troupe.history WHERE session = s.name)`,
  ),
  'no replica would take its queue': sessionsWhere(sql`
    vacant_since IS NULL AND ${HAS_QUEUE}
    AND NOT EXISTS (SELECT FROM troupe.replicas WHERE id = s.owner)`),
  'its log goes on where one of its webhooks thinks that it ends': sql`
    SELECT DISTINCT 'task ' || task FROM troupe.webhooks w
    WHERE last_event < (SELECT max(number) FROM troupe.events WHERE task = w.task)`,
  'it has events, but no record': withoutTask(sql`troupe.events`),
  'it has steps, but no record': withoutTask(sql`troupe.steps`),
  'it has a history, but no record': withoutSession(sql`troupe.history`),
  'it has artifacts, but no record': withoutSession(sql`troupe.session_artifacts`),
};

export async function checkTables(query: Query, onDamage: OnDamage): Promise<void> {
  for (const [complaint, selection] of Object.entries(FAULTS)) {
    const rows = await query<{ subject: string }>(
      sql`SELECT subject FROM (${selection}) AS found (subject) LIMIT ${MOST}`,
    );
    for (const { subject } of rows) onDamage(new StoreDamaged(`${subject}: ${complaint}`));
  }
}
