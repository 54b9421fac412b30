import { expect, test } from 'vitest';
import { auth, diarist, killedErasure, onStore, ownDataCommands } from '../cli/own-data.js';
import { databaseStore, psql } from '../support/database.js';
import { serveTeam } from '../support/team.js';

ownDataCommands(databaseStore);
killedErasure(databaseStore, 4000);

test('beside a running replica, erase has that cancel its turn, and leaves no row but receipts and usage', async () => {
  const store = databaseStore();
  const { bob } = await serveTeam(diarist, { ...store.options, auth });
  await bob.rpc.send('one');
  await bob.rpc.start('hang');
  expect((await onStore(store, 'erase --principal user:bob --yes')).stdout).toContain('2 task(s)');
  const schema = store.options.databaseSchema;
  const tables = [
    'tasks',
    'events',
    'steps',
    'sessions',
    'history',
    'session_artifacts',
    'letters',
  ];
  const rows = tables.map((table) => `SELECT '${table}' FROM ${schema}.${table}`).join(' UNION ');
  await expect.poll(() => psql(rows)).toEqual([]);
});
