import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { rebind } from '../../index.js';
import { contentsOf, newStateDir } from '../support/files.js';
import { resultText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const echo = { description: 'Echoes', run: (turn) => turn.text };

async function usedDirectory() {
  const stateDir = newStateDir();
  const server = await startServer(echo, { stateDir });
  const task = await server.send('a-marker-in-the-file'.repeat(1000));
  await server.close();
  return { stateDir, task, data: join(stateDir, 'data.mdb') };
}

test('the directory is created 0700 and its files 0600', async () => {
  const { stateDir } = await usedDirectory();
  const modeOf = (name) => (statSync(join(stateDir, name)).mode & 0o777).toString(8);
  expect(modeOf('.')).toBe('700');
  expect(readdirSync(stateDir).map(modeOf)).toEqual(Array(6).fill('600'));
});

test.each([
  ['.', 0o750, 700],
  ['data.mdb', 0o644, 600],
])(
  '%s is refused when others can read it, with the command that mends it',
  async (name, bad, good) => {
    const { stateDir } = await usedDirectory();
    chmodSync(join(stateDir, name), bad);
    await expect(startServer(echo, { stateDir })).rejects.toThrow(
      `chmod ${good} ${join(stateDir, name)}`,
    );
  },
);

test.runIf(process.getuid?.() === 0)("another user's directory is refused", async () => {
  const { stateDir } = await usedDirectory();
  chownSync(stateDir, 4242, 4242);
  await expect(startServer(echo, { stateDir })).rejects.toThrow(`chown -R 0 ${stateDir}`);
});

test('a second server is refused until the first has closed', async () => {
  const stateDir = newStateDir();
  const first = await startServer(echo, { stateDir });
  await expect(startServer(echo, { stateDir })).rejects.toThrow(`in use by process ${process.pid}`);
  const task = await first.send('still here');
  await first.close();
  expect(await (await startServer(echo, { stateDir })).get(task.id)).toEqual(task);
});

test.each([['troupe.lock'], ['troupe.lock', 'lock.mdb']])(
  'a second server is refused even when %s has been deleted',
  async (...files) => {
    const stateDir = newStateDir();
    const first = await startServer(echo, { stateDir });
    for (const name of files) rmSync(join(stateDir, name));
    for (const _ of ['without the file', 'with the one that the first attempt left']) {
      await expect(startServer(echo, { stateDir })).rejects.toThrow(
        'in use by a process whose troupe.lock has been deleted',
      );
    }
    const task = await first.send('still here');
    await first.close();
    expect(await (await startServer(echo, { stateDir })).get(task.id)).toEqual(task);
  },
);

test.runIf(process.platform === 'linux')(
  'a program that an agent starts has no handle on the store',
  async () => {
    const stateDir = newStateDir();
    const lister = () => execFileSync('ls', ['-l', '/proc/self/fd/'], { encoding: 'utf8' });
    for (const _ of ['new', 'used']) {
      const server = await startServer(lister, { stateDir });
      const listing = resultText(await server.send('list'));
      expect(listing).toMatch(/ 1 -> /);
      expect(listing).not.toContain(stateDir);
      await server.close();
    }
  },
);

test('a new version of the agent is refused untouched, until it is rebound', async () => {
  const { stateDir, task } = await usedDirectory();
  const [before, next] = [contentsOf(stateDir), { ...echo, version: '2' }];
  await expect(startServer(next, { stateDir })).rejects.toThrow(
    'version changed from "1.0.0" to "2"',
  );
  expect(contentsOf(stateDir)).toEqual(before);
  await rebind(next, { stateDir });
  expect(await (await startServer(next, { stateDir })).get(task.id)).toEqual(task);
});

test('a newer format is refused untouched', async () => {
  const { stateDir } = await usedDirectory();
  writeFileSync(join(stateDir, 'troupe.json'), '{"format":3}');
  const before = contentsOf(stateDir);
  await expect(startServer(echo, { stateDir })).rejects.toThrow('has format 3');
  expect(contentsOf(stateDir)).toEqual(before);
});

test.each([
  ['deleted', (data) => rmSync(data), 'missing or empty'],
  ['emptied', (data) => truncateSync(data, 0), 'missing or empty'],
  ['cut at a page', (data) => truncateSync(data, 4 * 4096), 'cut short'],
  ['cut inside a page', (data) => truncateSync(data, 3 * 4096 + 100), 'cut short'],
  [
    'without its manifest',
    (data) => rmSync(join(data, '../troupe.json')),
    'has been used but has no',
  ],
])('a database that is %s is refused', async (_, damage, complaint) => {
  const { stateDir, data } = await usedDirectory();
  damage(data);
  await expect(startServer(echo, { stateDir })).rejects.toThrow(complaint);
});

test('a byte that changes under a running server is an error for that task alone', async () => {
  const { stateDir, data, task } = await usedDirectory();
  const server = await startServer(echo, { stateDir });
  const changed = readFileSync(data, 'latin1').replaceAll('a-marker', 'a-market');
  writeFileSync(data, changed, { encoding: 'latin1', flag: 'r+' });
  expect((await server.call('GetTask', { id: task.id })).reason).toBe('INTERNAL');
  expect(server.logged.at(-1).stack).toContain('checksum');
  expect(resultText(await server.send('others work'))).toBe('others work');
});
