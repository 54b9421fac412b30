/** To refuse a sound directory would be worse than most damage, so the check meets many. */
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { open } from 'lmdb';
import { expect, test } from 'vitest';
import { checkDataFile } from '../../storage/lmdb/data-file/check.js';
import { checksum } from '../../storage/lmdb/data-file/checksum.js';
import { Snapshot } from '../../storage/lmdb/data-file/snapshot.js';
import type { KeyReader } from '../../storage/keyed/keyspace.js';
import { LmdbKeyspace } from '../../storage/lmdb/keyspace.js';
import { churn } from '../support/churn.js';
import { launch } from '../support/command.js';
import { checkFile, dice } from '../support/data-file.js';
import { DEEP, PATIENCE, Tally } from '../support/depth.js';
import { folder, ROOT } from '../support/files.js';

const ALL = { from: 'a', to: 'z' };
const rowsOf = (reader: KeyReader, range = ALL) =>
  Array.from(reader.keys(range), (key) => `${key}=${reader.get(key)}`).join();

test(
  'every commit of a busy file passes, and reads as LMDB reads it',
  { timeout: PATIENCE },
  async () => {
    const [roll, tally] = [dice('churn'), new Tally()];
    for (let file = 0; file < (DEEP ? 90 : 3); file++) {
      const [directory, keys] = [folder(), [50, 500, 5000][file % 3]!];
      let keyspace = await LmdbKeyspace.open(directory);
      for (let round = 0; round < (DEEP ? 400 : 100); round++) {
        await churn(keyspace, roll, keys);
        const { rows } = checkFile(directory);
        tally.add(`checks at depth ${rows.depth}`);
        const [from, to] = [`k${roll(keys)}`, `k${roll(keys)}`].sort() as [string, string];
        const range = { from, to, descending: roll(2) === 0, limit: 1 + roll(50) };
        const snapshot = new Snapshot(directory);
        expect(rowsOf(snapshot, range)).toBe(rowsOf(keyspace, range));
        expect(snapshot.count({ from, to })).toBe(keyspace.count({ from, to }));
        snapshot.close();
        if (roll(50) > 0) continue;
        await keyspace.close();
        keyspace = await LmdbKeyspace.open(directory);
      }
      await keyspace.close();
    }
    expect(tally.missing(['checks at depth 2', 'checks at depth 3'])).toEqual([]);
  },
);

test('a file passes though its last pages were never written', async () => {
  const directory = folder();
  const db = open({ path: directory, noSubdir: false, encoding: 'string', overlappingSync: false });
  let isShort = false;
  for (let round = 1; round < 50 && !isShort; round++) {
    db.transactionSync(() => {
      const passing = Array.from({ length: round * 100 }, (_, index) => `passing${index}`);
      db.putSync('kept', checksum('kept', ''));
      for (const key of passing) db.putSync(key, 'x'.repeat(300));
      for (const key of passing) db.removeSync(key);
    });
    const { lastPage, pageSize } = checkFile(directory);
    isShort = statSync(join(directory, 'data.mdb')).size <= lastPage * pageSize;
  }
  await db.close();
  expect(isShort).toBe(true);
});

test('a snapshot stays whole while the writer churns, and costs no pages once closed', async () => {
  const [roll, directory] = [dice('hold'), folder()];
  const keyspace = await LmdbKeyspace.open(directory);
  async function growth() {
    const before = checkFile(directory).lastPage;
    for (let round = 0; round < 60; round++) await churn(keyspace, roll, 200);
    return checkFile(directory).lastPage - before;
  }
  await growth();
  const [snapshot, rows] = [new Snapshot(directory), rowsOf(keyspace)];
  const whileHeld = await growth();
  checkDataFile(snapshot);
  expect(rowsOf(snapshot)).toBe(rows);
  snapshot.close();
  expect(await growth()).toBeLessThan(whileHeld / 4);
  await keyspace.close();
});

function headerOf(directory: string) {
  const snapshot = new Snapshot(directory);
  snapshot.close();
  return snapshot.header;
}

const WRITER = `
  import { createJiti } from ${JSON.stringify(join(ROOT, 'node_modules/jiti/lib/jiti.mjs'))};
  const { LmdbKeyspace } = await createJiti(${JSON.stringify(ROOT)}).import(${JSON.stringify(join(ROOT, 'storage/lmdb/keyspace.ts'))});
  const churn = ${churn.toString()};
  const keyspace = await LmdbKeyspace.open('.');
  await keyspace.write({ put: new Map([['probe', '']]) });
  console.log('writing');
  for (;;) await churn(keyspace, (below) => Math.floor(Math.random() * below), 1000);
`;

test(
  'a file passes beside its writer, and after kill -9 at any moment',
  { timeout: PATIENCE },
  async () => {
    const [roll, cwd] = [dice('kill'), folder({ 'writer.mjs': WRITER })];
    let commit = 0;
    for (let round = 0; round < (DEEP ? 300 : 6); round++) {
      const writer = launch([], { cwd, program: [process.execPath, 'writer.mjs'] });
      await expect.poll(() => writer.output.stdout).toBe('writing\n');
      for (let looks = roll(20); looks > 0; looks--) checkFile(cwd);
      await setTimeout(roll(50));
      expect((await writer.kill('SIGKILL')).signal).toBe('SIGKILL');
      const header = checkFile(cwd);
      expect(header.commit).toBeGreaterThan(commit);
      commit = header.commit;
    }
  },
);

test.runIf(process.platform === 'linux')(
  'a file passes after commits that did not fit',
  { timeout: PATIENCE },
  async () => {
    const [roll, cwd] = [dice('limit'), folder({ 'writer.mjs': WRITER })];
    for (let round = 0; round < (DEEP ? 40 : 2); round++) {
      const writer = launch([], { cwd, program: [process.execPath, 'writer.mjs'] });
      const limit = (bytes: number | string) =>
        execFileSync('prlimit', [`--pid=${writer.child.pid}`, `--fsize=${bytes}:`]);
      await expect.poll(() => writer.output.stdout).toBe('writing\n');
      for (let outage = 0; outage < 5; outage++) {
        // A limit inside the file fails writes to reused pages too, at any byte.
        const heard = writer.output.stderr.length;
        const { size } = statSync(join(cwd, 'data.mdb'));
        limit(65_536 + roll(size / 2));
        await expect.poll(() => writer.output.stderr.slice(heard)).toContain('Error');
        const { commit } = checkFile(cwd);
        limit('unlimited');
        await expect.poll(() => headerOf(cwd).commit).toBeGreaterThan(commit + 2);
        checkFile(cwd);
      }
      expect((await writer.kill('SIGKILL')).signal).toBe('SIGKILL');
      checkFile(cwd);
    }
  },
);
