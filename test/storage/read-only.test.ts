import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openReadOnly } from '../../storage/lmdb/read-only.js';
import { Snapshot } from '../../storage/lmdb/data-file/snapshot.js';
import { checkDataFile } from '../../storage/lmdb/data-file/check.js';
import { troupeServe } from '../support/command.js';
import { contentsOf, folder, newStateDir } from '../support/files.js';
import { startServer } from '../support/server.js';

const ECHO = "export default { description: 'Echoes', run: (turn) => turn.text };";

test('a reader follows the commits of a running server', async () => {
  const [cwd, stateDir] = [folder({ 'agent.mjs': ECHO }), newStateDir()];
  const server = await troupeServe(['agent.mjs', '--state-dir', stateDir], { cwd });
  const store = await openReadOnly(stateDir);
  onTestFinished(() => store.close());
  const task = await server.send('hello');
  await expect
    .poll(async () => (await store.tasks.get(task.id))?.state)
    .toBe('TASK_STATE_COMPLETED');
});

test('a path that is no state directory is refused, and not created', async () => {
  const stateDir = newStateDir();
  await expect(openReadOnly(stateDir)).rejects.toThrow('is not a state directory');
  expect(existsSync(stateDir)).toBe(false);
});

test('a reader refuses a newer format untouched', async () => {
  const stateDir = folder();
  writeFileSync(join(stateDir, 'troupe.json'), '{"format":3}');
  const before = contentsOf(stateDir);
  await expect(openReadOnly(stateDir)).rejects.toThrow('has format 3');
  expect(contentsOf(stateDir)).toEqual(before);
});

test('a reader creates and changes nothing, not even the files of LMDB', async () => {
  const stateDir = newStateDir();
  const server = await startServer(() => 'done', { stateDir });
  const task = await server.send('hello');
  await server.close();
  for (const name of ['lock.mdb', 'troupe.lock']) rmSync(join(stateDir, name));
  const before = contentsOf(stateDir);
  const store = await openReadOnly(stateDir);
  expect((await store.tasks.get(task.id))?.state).toBe('TASK_STATE_COMPLETED');
  await store.close();
  expect(contentsOf(stateDir)).toEqual(before);
});

test('pages that a restarted server has reused are not taken for damage', async () => {
  const stateDir = newStateDir();
  const first = await startServer(() => 'done', { stateDir });
  const snapshot = new Snapshot(stateDir);
  onTestFinished(() => snapshot.close());
  for (let count = 0; count < 5; count++) await first.send('hello');
  await first.close();
  checkDataFile(snapshot);
  const second = await startServer(() => 'done', { stateDir });
  for (let count = 0; count < 20; count++) await second.send('hello');
  expect(() => checkDataFile(snapshot)).toThrow('while it was read; try again');
});

test('a file is refused as a state directory, by name', async () => {
  await expect(openReadOnly(import.meta.filename)).rejects.toThrow(
    'read-only.test.ts is a file, not a state directory',
  );
});
