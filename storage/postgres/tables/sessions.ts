/** A session's row and its history. Its queue is the seats of its tasks. */
import type { Json } from '../../../machines/protocol/a2a.js';
import { sessionSnapshot } from '../../../machines/session.js';
import { segment, sessionName } from '../../names.js';
import type { Checkpoint, Room, SessionId, StoredSession } from '../../records.js';
import type { SessionReader } from '../../store.js';
import { gathered } from '../gathered.js';
import { given, NOW, type Query, type Sql, sql } from '../sql.js';
import { artifactReader } from './session-artifacts.js';

/** A dead replica's sessions wait this long for one that has room, and then go to any. */
const ORPHAN_MS = 2000;

interface Seated {
  ids: SessionId;
  epoch: number;
  elsewhere: string | null;
  seats: [taskId: string, holds: boolean][] | null;
}

function snapshotOf({ ids, epoch, elsewhere, seats }: Seated): StoredSession {
  // The last, since a session moves on from a task whose end could not be stored.
  const holder = seats?.findLast(([, holds]) => holds)?.[0] ?? null;
  const queue = (seats ?? []).map(([taskId]) => taskId).filter((taskId) => taskId !== holder);
  return { ...ids, ...sessionSnapshot({ epoch, holder, queue }), ...(elsewhere && { elsewhere }) };
}

function seated(which: Sql, ownShift: Sql): Sql {
  return sql`
    SELECT ids, epoch,
      (SELECT name FROM troupe.replicas
       WHERE id = s.owner AND id IS DISTINCT FROM ${ownShift}) AS elsewhere,
      (SELECT json_agg(json_build_array(id, holds) ORDER BY place) FROM troupe.tasks
       WHERE session = s.name AND place IS NOT NULL) AS seats
    FROM troupe.sessions s WHERE ${which}`;
}

export async function sessionsElsewhere(
  query: Query,
  shiftId: string | undefined,
  limit: number,
): Promise<StoredSession[]> {
  const theirs = sql`owner IS NOT NULL AND owner IS DISTINCT FROM ${shiftId}`;
  const rows = await query<Seated>(
    sql`${seated(theirs, sql`${shiftId}`)} ORDER BY owner, name LIMIT ${limit}`,
  );
  return rows.map(snapshotOf);
}

export function sessionsIn(scope?: { principal: string; contextId?: string }): Sql {
  if (!scope) return sql`true`;
  const { principal, contextId } = scope;
  if (contextId === undefined) return sql`principal = ${segment(principal)}`;
  return sql`name = ${sessionName({ principal, contextId })}`;
}

/** `shiftId` says which sessions are this replica's own. */
export function sessionReader(query: Query, shiftId?: () => string | undefined): SessionReader {
  const readSeated = gathered<{ session: string; shift?: string }, Seated>(
    query,
    { session: 'text', shift: 'uuid' },
    seated(sql`name = given.session`, sql`given.shift`),
  );
  const readCheckpoint = gathered<{ session: string }, Checkpoint>(
    query,
    { session: 'text' },
    sql`
      SELECT coalesce(state, '{}') AS state, history_bytes AS "historyBytes"
      FROM troupe.sessions WHERE name = given.session`,
  );
  return {
    ...artifactReader(query),
    async get({ principal, contextId }) {
      const ids = { principal, contextId };
      const [stored] = await readSeated({ session: sessionName(ids), shift: shiftId?.() });
      return snapshotOf(stored ?? { ids, epoch: 0, elsewhere: null, seats: null });
    },
    async checkpoint(id) {
      const [stored] = await readCheckpoint({ session: sessionName(id) });
      return stored ?? { state: {}, historyBytes: 0 };
    },
    async history(id, last = Infinity) {
      const rows = await query<{ item: Json }>(sql`
        SELECT item FROM troupe.history WHERE session = ${sessionName(id)}
        ORDER BY position DESC LIMIT ${Number.isFinite(last) ? last : null}`);
      return rows.map(({ item }) => item).toReversed();
    },
    async count(scope) {
      const [row] = await query<{ count: number }>(
        sql`SELECT count(*) FROM troupe.sessions WHERE ${sessionsIn(scope)}`,
      );
      return row?.count ?? 0;
    },
  };
}

/** The columns that commits change. */
export interface SessionRow {
  name: string;
  epoch: number;
  owner: string | null;
  is_vacant: boolean;
  unfinished_tasks: number;
  idle_since: number | null;
  /** As JSON, if it is to be replaced. */
  state?: string;
  has_state: boolean;
  history_length: number;
  history_bytes: number;
  has_artifacts: boolean;
}

/** Every commit holds its session's lock, and takes them in one order. */
export function lockSessions(query: Query, names: string[]): Promise<SessionRow[]> {
  return query(sql`
    SELECT name, epoch, owner, vacant_since IS NOT NULL AS is_vacant, unfinished_tasks, idle_since,
      state IS NOT NULL AS has_state, history_length, history_bytes, has_artifacts
    FROM troupe.sessions WHERE name = ANY (${names}) ORDER BY name FOR UPDATE`);
}

export interface Queue {
  name: string;
  lastPlace: number | null;
  hasLoose: boolean;
}

/** A statement of its own: one that had waited for a lock would miss what was committed meanwhile. */
export function readQueues(query: Query, names: string[]): Promise<Queue[]> {
  return query(sql`
    SELECT name,
      (SELECT max(place) FROM troupe.tasks WHERE session = name AND place IS NOT NULL) AS "lastPlace",
      EXISTS (SELECT FROM troupe.tasks WHERE session = name AND is_loose) AS "hasLoose"
    FROM unnest(${names}::text[]) AS name`);
}

const COLUMNS = {
  name: 'text',
  epoch: 'int',
  owner: 'uuid',
  is_vacant: 'boolean',
  unfinished_tasks: 'int',
  idle_since: 'bigint',
  state: 'text',
  has_state: 'boolean',
  history_length: 'int',
  history_bytes: 'bigint',
  has_artifacts: 'boolean',
} as const;

const IS_USED = sql`given.has_state OR given.history_length > 0 OR given.has_artifacts`;

export function insertSessions(query: Query, sessions: (SessionRow & SessionId)[]): void {
  if (sessions.length === 0) return;
  const rows = sessions.map(({ principal, contextId, ...row }) => ({
    ...row,
    principal: segment(principal),
    ids: JSON.stringify({ principal, contextId }),
  }));
  void query(sql`
    INSERT INTO troupe.sessions
    SELECT name, principal, ids, epoch, owner, CASE WHEN is_vacant THEN ${NOW} END, false,
      unfinished_tasks, idle_since, nullif(state, '{}')::json, history_length, history_bytes,
      has_artifacts, ${IS_USED}
    FROM ${given(rows, { ...COLUMNS, principal: 'text', ids: 'json' })} ORDER BY name`);
}

export function updateSessions(query: Query, rows: SessionRow[]): void {
  if (rows.length === 0) return;
  void query(sql`
    UPDATE troupe.sessions s SET
      (owner, unfinished_tasks, idle_since, history_length, history_bytes, has_artifacts) = (
        given.owner, given.unfinished_tasks, given.idle_since, given.history_length,
        given.history_bytes, given.has_artifacts),
      is_used = ${IS_USED},
      is_orphan = is_orphan AND given.owner IS NULL,
      vacant_since = CASE WHEN is_vacant THEN coalesce(vacant_since, ${NOW}) END,
      state = CASE WHEN given.state IS NULL THEN s.state ELSE nullif(given.state, '{}')::json END
    FROM ${given(rows, COLUMNS)} WHERE s.name = given.name`);
}

export interface HistoryRow {
  session: string;
  position: number;
  item: string;
}

export function appendHistory(query: Query, rows: HistoryRow[]): void {
  if (rows.length === 0) return;
  void query(sql`
    INSERT INTO troupe.history
    SELECT * FROM ${given(rows, { session: 'text', position: 'int', item: 'json' })}`);
}

export const VACANCIES = sql`
  SELECT count(*) AS vacancies, coalesce(bool_or(is_orphan), false) AS "hasOrphans"
  FROM troupe.sessions WHERE vacant_since IS NOT NULL`;

export interface Vacancies {
  vacancies: number;
  hasOrphans: boolean;
}

/** Without a `room`, takes them all. The principals take turns, as they do for slots. */
export async function takeOver(
  query: Query,
  shiftId: string,
  room: Room | undefined,
): Promise<{ taken: StoredSession[]; left?: Vacancies }> {
  const rows = await query<{ name: string }>(sql`
    WITH fitting AS (
      SELECT name FROM troupe.sessions s JOIN (
        SELECT name, row_number() OVER (PARTITION BY principal ORDER BY vacant_since) AS round
        FROM troupe.sessions WHERE vacant_since IS NOT NULL
      ) AS ranked USING (name)
      WHERE vacant_since IS NOT NULL AND principal <> ALL (${room?.notFor.map(segment) ?? []})
      ORDER BY round, vacant_since LIMIT ${room?.slots} FOR UPDATE OF s SKIP LOCKED
    ), overdue AS (
      SELECT name FROM troupe.sessions
      WHERE vacant_since IS NOT NULL AND is_orphan AND vacant_since < ${NOW} - ${ORPHAN_MS}
      FOR UPDATE SKIP LOCKED
    )
    UPDATE troupe.sessions
    SET owner = ${shiftId}, epoch = epoch + 1, vacant_since = NULL, is_orphan = false
    WHERE name = ANY (ARRAY (SELECT name FROM fitting UNION SELECT name FROM overdue))
    RETURNING name`);
  const names = rows.map(({ name }) => name);
  const [taken, [left]] = await Promise.all([
    query<Seated>(seated(sql`name = ANY (${names})`, sql`${shiftId}`)),
    query<Vacancies>(VACANCIES),
  ]);
  return { taken: taken.map(snapshotOf), left };
}

/** Deletes the sessions whose names a statement selects, and returns them. */
export async function dropSessions(
  query: Query,
  names: Sql,
): Promise<{ ids: SessionId; isUsed: boolean }[]> {
  return query(sql`
    WITH gone AS (
      DELETE FROM troupe.sessions WHERE name = ANY (ARRAY (${names})) RETURNING name, ids, is_used
    ), history AS (
      DELETE FROM troupe.history WHERE session = ANY (ARRAY (SELECT name FROM gone))
    ), artifacts AS (
      DELETE FROM troupe.session_artifacts WHERE session = ANY (ARRAY (SELECT name FROM gone))
    )
    SELECT ids, is_used AS "isUsed" FROM gone`);
}

/** Drops the idle sessions. One with an unfinished task stays, as if it had just begun. */
export function clearSessions(query: Query): void {
  void query(sql`
    DELETE FROM troupe.sessions WHERE idle_since IS NOT NULL;
    DELETE FROM troupe.history;
    DELETE FROM troupe.session_artifacts;
    UPDATE troupe.sessions
    SET state = NULL, history_length = 0, history_bytes = 0, has_artifacts = false, is_used = false`);
}
