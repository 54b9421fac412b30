import { segment, sessionName } from '../../names.js';
import { type ArtifactChanges, type ArtifactFate, deadlineOf } from '../../records.js';
import type { SessionId, StoredArtifact } from '../../records.js';
import type { SessionReader } from '../../store.js';
import { NOW, type Query, type Sql, sql } from '../sql.js';

export function artifactReader(
  query: Query,
): Pick<SessionReader, 'artifacts' | 'artifact' | 'payload'> {
  const find = async <Row>(
    columns: Sql,
    session: SessionId,
    id: string,
  ): Promise<Row | undefined> =>
    (
      await query<Row>(sql`
        SELECT ${columns} FROM troupe.session_artifacts
        WHERE session = ${sessionName(session)} AND name = ${segment(id)}`)
    )[0];
  return {
    async artifacts(session) {
      const rows = await query<{ facts: StoredArtifact }>(sql`
        SELECT facts FROM troupe.session_artifacts
        WHERE session = ${sessionName(session)} AND fate IS NULL ORDER BY name`);
      return rows.map(({ facts }) => facts);
    },
    async artifact(session, id) {
      type Row = { facts: StoredArtifact | null; fate: ArtifactFate };
      const row = await find<Row>(sql`facts, fate`, session, id);
      return row?.facts ?? row?.fate;
    },
    payload: async (session, id) =>
      (await find<{ payload: Buffer | null }>(sql`payload`, session, id))?.payload ?? undefined,
  };
}

function remove(fate: ArtifactFate, where: Sql): Sql {
  return sql`
    UPDATE troupe.session_artifacts
    SET facts = NULL, payload = NULL, deadline = NULL, fate = ${fate} WHERE ${where}`;
}

export function changeArtifacts(query: Query, session: string, changes: ArtifactChanges): void {
  for (const id of changes.released) {
    void query(sql`
      INSERT INTO troupe.session_artifacts (session, name) VALUES (${session}, ${segment(id)})
      ON CONFLICT DO NOTHING`);
    void query(remove('released', sql`session = ${session} AND name = ${segment(id)}`));
  }
  for (const { artifact, payload } of changes.written) {
    const [name, facts] = [segment(artifact.id), JSON.stringify(artifact)];
    const deadline = Number.isFinite(deadlineOf(artifact)) ? deadlineOf(artifact) : null;
    // One that was only used may have expired while its turn ran.
    void query(
      payload
        ? sql`
          INSERT INTO troupe.session_artifacts
          VALUES (${session}, ${name}, ${facts}, ${payload}, ${deadline})
          ON CONFLICT (session, name) DO UPDATE SET (facts, payload, deadline, fate) =
            (excluded.facts, excluded.payload, excluded.deadline, NULL)`
        : sql`
          UPDATE troupe.session_artifacts SET facts = ${facts}, deadline = ${deadline}
          WHERE session = ${session} AND name = ${name} AND fate IS NULL`,
    );
  }
}

/** Removes those of one session whose time has come, and says whether any are left. */
export async function expireInSession(
  query: Query,
  session: string,
  now: number,
): Promise<boolean> {
  void query(remove('expired', sql`session = ${session} AND deadline <= least(${now}, ${NOW})`));
  const left = await query(sql`
    SELECT FROM troupe.session_artifacts WHERE session = ${session} AND fate IS NULL LIMIT 1`);
  return left.length > 0;
}

/** Removes up to `limit` whose time has come, in any session, and says how many that was. */
export async function expireAnywhere(query: Query, now: number, limit: number): Promise<number> {
  const due = sql`(session, name) IN (
    SELECT session, name FROM troupe.session_artifacts WHERE deadline <= ${now}
    LIMIT ${limit} FOR UPDATE SKIP LOCKED)`;
  return (await query(sql`${remove('expired', due)} RETURNING name`)).length;
}
