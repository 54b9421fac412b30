/** What a replica learns by asking the database again. */
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { databaseProxy } from '../support/database-proxy.js';
import { newDatabase, openStore, psql } from '../support/database.js';
import { resultText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

test('a commit that landed is not taken for failed because its look-up fails', async () => {
  const where = newDatabase();
  const schema = where.databaseSchema;
  const proxy = await databaseProxy(where.databaseUrl);
  const server = await startServer(() => 'done', { ...where, databaseUrl: proxy.url });
  // Once there is a task, the next three transactions of the writer meet what a lock_timeout raises.
  await psql(`
    CREATE SEQUENCE ${schema}.tries;
    CREATE FUNCTION ${schema}.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      IF NOT EXISTS (SELECT FROM ${schema}.tasks) THEN RETURN NEW; END IF;
      IF nextval('${schema}.tries') <= 3 THEN RAISE lock_not_available; END IF;
      RETURN NEW;
    END $$;
    CREATE TRIGGER refuse BEFORE UPDATE ON ${schema}.replicas
    FOR EACH ROW EXECUTE FUNCTION ${schema}.refuse()`);
  proxy.cutAtCommit = { of: 'the-message', lands: true };
  const { error, result } = await server.trySend('the-message');
  expect([error, proxy.cutAtCommit]).toEqual([undefined, undefined]);
  expect(resultText(result.task)).toBe('done');
});

test('a reader that came during a poll hears that its task has been erased', async () => {
  const where = newDatabase();
  const schema = where.databaseSchema;
  const [store, blocker] = [await openStore(where), new pg.Client(where.databaseUrl)];
  onTestFinished(() => Promise.all([store.close(), blocker.end()]).then(() => {}));
  await psql(`
    INSERT INTO ${schema}.tasks
      (id, principal, session, state, status_at, revision, log_bytes, holds, is_loose, record)
    VALUES ('t', 'p', 's', 'working', 0, 1, 0, false, false, '{}')`);
  /** Resolves once a poll is waiting. It goes on with the blocker's commit. */
  async function holdPoll() {
    await blocker.query(`BEGIN; LOCK TABLE ${schema}.letters`);
    const waiting = `SELECT FROM pg_locks WHERE NOT granted AND relation = '${schema}.letters'::regclass`;
    await expect.poll(() => psql(waiting)).toHaveLength(1);
  }
  await blocker.connect();
  await holdPoll();
  store.upkeep.pin('t');
  await blocker.query('COMMIT');

  await holdPoll();
  const heard: string[] = [];
  store.news.on('changed', (taskId) => heard.push(taskId));
  await blocker.query(`DELETE FROM ${schema}.tasks; COMMIT`);
  await expect.poll(() => heard).toEqual(['t']);
});
