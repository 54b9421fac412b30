import { segment } from '../../names.js';
import type { Letter } from '../../records.js';
import { type Query, type Sql, sql } from '../sql.js';

/** Returns the name of the task's session, if it posted the letter. See `Replicas.forward`. */
export async function postLetter(query: Query, letter: Letter): Promise<string | undefined> {
  const [row] = await query<{ session: string }>(sql`
    INSERT INTO troupe.letters (id, task, session, letter)
    SELECT ${letter.id}, t.id, t.session, ${JSON.stringify(letter)}
    FROM troupe.tasks t JOIN troupe.sessions s ON s.name = t.session
    WHERE t.id = ${segment(letter.taskId)} AND (
      t.place IS NOT NULL AND s.owner IS NOT NULL
      OR EXISTS (SELECT FROM troupe.letters WHERE task = t.id))
    ON CONFLICT (id) DO UPDATE SET id = excluded.id RETURNING session`);
  return row?.session;
}

export function lettersFor(shiftId: string): Sql {
  return sql`
    SELECT letter FROM troupe.letters LEFT JOIN troupe.sessions s ON s.name = session
    WHERE coalesce(s.owner, ${shiftId}) = ${shiftId} ORDER BY position LIMIT 100`;
}

export function discardLetter(query: Query, { id }: Letter): void {
  void query(sql`DELETE FROM troupe.letters WHERE id = ${id}`);
}
