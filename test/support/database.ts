import pg from 'pg';
import { onTestFinished } from 'vitest';
import { Database } from '../../storage/postgres/database.js';
import type { Store } from '../../storage/store.js';
import { newSchemaName } from './postgres.js';
import type { TestStore } from './stores.js';

export function databaseUrl() {
  const url = process.env.TROUPE_TEST_DATABASE_URL;
  if (url) return url;
  throw new Error('this suite needs a database: run it with npm run test:postgres');
}

/** One statement, on a connection of its own. */
export async function psql(text: string, values?: unknown[], url = databaseUrl()) {
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  return (await client.query(text, values).finally(() => client.end())).rows;
}

/** The options for a schema of the test's own, which is dropped when the test ends. */
export function newDatabase(url = databaseUrl()) {
  const databaseSchema = newSchemaName();
  onTestFinished(async () => {
    await psql(`DROP SCHEMA IF EXISTS ${databaseSchema} CASCADE`, [], url);
  });
  return { databaseUrl: url, databaseSchema };
}

/** Far quicker than a new schema. */
export async function emptyTables({ databaseUrl, databaseSchema }: ReturnType<typeof newDatabase>) {
  const tables = 'tasks events steps callbacks receipts letters sessions history session_artifacts';
  const deletions = tables.split(' ').map((table) => `DELETE FROM ${databaseSchema}.${table}`);
  await psql(deletions.join(';'), [], databaseUrl);
}

export async function openStore(where: ReturnType<typeof newDatabase>, now?: () => number) {
  return (await Database.find(where.databaseUrl, where.databaseSchema)).open({ name: 'test' }, now);
}

/** Retention follows a new task within seconds. With this it has done so when the commit resolves. */
export function promptly(store: Store): Store {
  const { tasks, sessions, outbox, usage, upkeep, replicas, news } = store;
  const commit: Store['tasks']['commit'] = async (change, bounds) => {
    const refusal = await tasks.commit(change, bounds);
    if (refusal || change.task.revision > 1) return refusal;
    upkeep.pin(change.task.taskId);
    await upkeep.trim(bounds).finally(() => upkeep.unpin(change.task.taskId));
    return undefined;
  };
  const parts = { sessions, outbox, usage, upkeep, replicas, news };
  return { ...parts, tasks: { ...tasks, commit }, close: () => store.close() };
}

export function databaseStore(where = newDatabase()): TestStore {
  const { databaseUrl, databaseSchema } = where;
  const args = ['--database-schema', databaseSchema];
  const find = 'SELECT FROM pg_namespace WHERE nspname = $1';
  return {
    options: where,
    args,
    serveArgs: args,
    env: { TROUPE_DATABASE_URL: databaseUrl },
    exists: async () => (await psql(find, [databaseSchema], databaseUrl)).length > 0,
  };
}
