import { readdirSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { auth, diarist, killedErasure } from '../cli/own-data.js';
import { launch } from '../support/command.js';
import { newStateDir } from '../support/files.js';
import { directoryStore, state } from '../support/stores.js';
import { serveTeam } from '../support/team.js';

killedErasure(directoryStore, 2000);

test('a compaction that is killed loses nothing, and the next takes away what it left', async () => {
  const stateDir = newStateDir();
  const store = directoryStore(stateDir);
  const { server, bob } = await serveTeam(diarist, { stateDir, auth });
  for (let sent = 0; sent < 8; sent++) await bob.rpc.send('x'.repeat(500_000));
  await server.close();
  const records = async () => (await state(store, 'export')).stdout.replace(/.*\n/, '');
  const before = await records();
  const leftOver = () => readdirSync(stateDir).filter((name) => name.includes('.partial-'));

  // On a busy machine the kill may come too late.
  for (let attempts = 0; attempts < 5 && leftOver().length === 0; attempts++) {
    const compacting = launch(['state', 'compact', stateDir]);
    while (leftOver().length === 0 && compacting.child.exitCode === null) await setTimeout(1);
    await compacting.kill('SIGKILL');
  }
  expect([leftOver().length, (await records()) === before]).toEqual([1, true]);
  expect((await state(store, 'compact')).code).toBe(0);
  expect([leftOver().length, (await records()) === before]).toEqual([0, true]);
});
