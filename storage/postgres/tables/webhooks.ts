/** A webhook's row has the number of its task's latest event, so that it alone says what is owed. */
import { segment } from '../../names.js';
import type { Commit, Webhook, WebhookTarget } from '../../records.js';
import type { OutboxReader } from '../../store.js';
import { given, type Query, type Sql, sql } from '../sql.js';

interface Row {
  target: WebhookTarget;
  delivered: number;
  failing_since: number | null;
  abandoned: boolean;
}

function webhookOf({ target, delivered, failing_since: failingSince, abandoned }: Row): Webhook {
  const failure = failingSince === null ? {} : { failingSince };
  return { ...target, delivered, ...failure, ...(abandoned && { abandoned }) };
}

const keyOf = (taskId: string, webhookId: string): Sql =>
  sql`task = ${segment(taskId)} AND name = ${segment(webhookId)}`;

export function outboxReader(query: Query): OutboxReader {
  return {
    async webhooks(taskId) {
      const rows = await query<Row>(sql`
        SELECT * FROM troupe.webhooks WHERE task = ${segment(taskId)} ORDER BY position`);
      return rows.map(webhookOf);
    },
    async owed() {
      const rows = await query<{ task: string }>(
        sql`SELECT DISTINCT task FROM troupe.webhooks WHERE is_owed ORDER BY task`,
      );
      return rows.map(({ task }) => task);
    },
  };
}

/** Some of the tasks with a webhook that is owed something and has no sender. */
export const UNSENT = sql`
  SELECT DISTINCT task FROM troupe.webhooks WHERE is_owed AND sender IS NULL LIMIT 1000`;

/**
 * Adds a webhook that starts after this event, or replaces one and keeps its place in the log.
 * Says whether that changed where a sender is to send.
 */
export async function putWebhook(
  query: Query,
  taskId: string,
  target: WebhookTarget,
  after: number,
): Promise<boolean> {
  const json = JSON.stringify(target);
  const [changed] = await Promise.all([
    query(sql`
      SELECT FROM troupe.webhooks WHERE ${keyOf(taskId, target.id)} AND sender IS NOT NULL
        AND (target::text <> ${json} OR failing_since IS NOT NULL)`),
    query(sql`
      INSERT INTO troupe.webhooks (task, name, target, delivered, last_event)
      VALUES (${segment(taskId)}, ${segment(target.id)}, ${json}, ${after}, ${after})
      ON CONFLICT (task, name) DO UPDATE
      SET target = excluded.target, failing_since = NULL, abandoned = false`),
  ]);
  return changed.length > 0;
}

/** Resolves with the ids of the tasks that are now owed to a webhook. */
export async function noteEvents(query: Query, commits: Commit[]): Promise<string[]> {
  if (commits.length === 0) return [];
  const rows = commits.map(({ task }) => ({ id: segment(task.taskId), number: task.lastEvent }));
  const noted = await query<{ task: string; is_owed: boolean }>(sql`
    UPDATE troupe.webhooks SET last_event = number FROM ${given(rows, { id: 'text', number: 'int' })}
    WHERE task = id RETURNING task, is_owed`);
  return [...new Set(noted.filter(({ is_owed }) => is_owed).map(({ task }) => task))];
}

/** Holds off the task's commits and its retention, and returns its latest event if it is there. */
export async function lockTask(query: Query, taskId: string): Promise<number | undefined> {
  const id = segment(taskId);
  void query(sql`
    SELECT FROM troupe.sessions WHERE name = (SELECT session FROM troupe.tasks WHERE id = ${id})
    FOR UPDATE`);
  const [row] = await query<{ number: number }>(sql`
    SELECT (SELECT max(number) FROM troupe.events WHERE task = id) AS number
    FROM troupe.tasks WHERE id = ${id} FOR KEY SHARE`);
  return row?.number;
}

async function hasTask(query: Query, taskId: string): Promise<boolean> {
  return (await query(sql`SELECT FROM troupe.tasks WHERE id = ${segment(taskId)}`)).length > 0;
}

export function removeWebhook(query: Query, taskId: string, webhookId: string): Promise<boolean> {
  void query(sql`DELETE FROM troupe.webhooks WHERE ${keyOf(taskId, webhookId)}`);
  return hasTask(query, taskId);
}

/** A shift that has been retired takes none. */
export async function takeWebhook(
  query: Query,
  shiftId: string,
  taskId: string,
  webhookId: string,
): Promise<Webhook | undefined> {
  const [row] = await query<Row & { is_owed: boolean }>(sql`
    UPDATE troupe.webhooks SET sender = CASE WHEN is_owed THEN ${shiftId}::uuid END
    WHERE ${keyOf(taskId, webhookId)} AND (sender = ${shiftId} OR sender IS NULL AND is_owed)
      AND EXISTS (SELECT FROM troupe.replicas WHERE id = ${shiftId} FOR KEY SHARE)
    RETURNING *`);
  return row?.is_owed ? webhookOf(row) : undefined;
}

export function advanceWebhook(
  query: Query,
  shiftId: string,
  taskId: string,
  [from, to]: [Webhook, Webhook],
): Promise<boolean> {
  const { delivered, failingSince, abandoned: _, ...target } = from;
  void query(sql`
    UPDATE troupe.webhooks SET (delivered, failing_since, abandoned) =
      (${to.delivered}, ${to.failingSince}, ${to.abandoned === true})
    WHERE ${keyOf(taskId, from.id)} AND coalesce(sender, ${shiftId}) = ${shiftId}
      AND (target::text, delivered, failing_since)
        IS NOT DISTINCT FROM (${JSON.stringify(target)}, ${delivered}::int, ${failingSince}::bigint)`);
  return hasTask(query, taskId);
}
