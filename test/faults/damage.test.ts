import { readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { GroupCommit } from '../../storage/keyed/group-commit.js';
import { LmdbKeyspace } from '../../storage/lmdb/keyspace.js';
import { isSealed } from '../../storage/lmdb/seal.js';
import { checkUnlessSealed } from '../../storage/lmdb/soundness.js';
import { StoreDamaged } from '../../storage/store.js';
import { churn } from '../support/churn.js';
import { troupe, troupeServe } from '../support/command.js';
import { checkFile, dice } from '../support/data-file.js';
import { DEEP, PATIENCE, Tally } from '../support/depth.js';
import { contentsOf, folder, newStateDir } from '../support/files.js';
import { startServer } from '../support/server.js';

const echo = { description: 'Echoes', run: (turn) => turn.text };
const HEADER_BYTES = 160;

async function rowsAfter(directory: string, work?: (keyspace: LmdbKeyspace) => Promise<void>) {
  const keyspace = await LmdbKeyspace.open(directory);
  await work?.(keyspace);
  // By range and by key, since a wrong branch page misleads only the second.
  const keys = Array.from(keyspace.keys({ from: 'a', to: 'z' }));
  const rows = keys.map((key) => `${key}=${keyspace.get(key)}`).join();
  await keyspace.close();
  return rows;
}

/** Small, yet with branch pages, values that overflow, free pages and stale copies of leaves. */
async function specimen() {
  const [roll, directory] = [dice('specimen'), folder()];
  const rows = await rowsAfter(directory, async (keyspace) => {
    for (let round = 0; round < 12; round++) {
      await new GroupCommit(keyspace).run((writer) => {
        for (let left = round === 0 ? 200 : 5; left > 0; left--) {
          const length = left === 1 ? 5000 : roll(100);
          writer.put(`k${roll(200)}`, String(round % 10).repeat(length));
        }
      });
    }
  });
  const { pageSize } = checkFile(directory);
  return { rows, pageSize, bytes: readFileSync(join(directory, 'data.mdb')) };
}

function isRefused(directory: string) {
  try {
    checkUnlessSealed(directory);
    return false;
  } catch (error) {
    if (error instanceof StoreDamaged) return true;
    throw error;
  }
}

/** Either the file is refused, or LMDB reads every row as it was and can go on writing. */
async function sweep(
  name: string,
  damages: (sound: Buffer, pageSize: number) => Iterable<[string, Buffer]>,
) {
  const { rows, bytes, pageSize } = await specimen();
  const [directory, tally, roll] = [folder(), new Tally(), dice(name)];
  for (const [what, damaged] of damages(bytes, pageSize)) {
    writeFileSync(join(directory, 'data.mdb'), damaged);
    if (isRefused(directory)) {
      tally.add(`${name}, refused`);
      continue;
    }
    const isUnchanged = (await rowsAfter(directory)) === rows;
    const failures: string[] = [];
    await rowsAfter(directory, async (keyspace) => {
      for (const outcome of await churn(keyspace, roll, 200)) {
        if (outcome.status === 'rejected') failures.push(outcome.reason.message);
      }
    });
    expect({
      what,
      isUnchanged,
      failures: failures.filter((failure) => failure !== 'rolled back'),
      hasSpread: isRefused(directory),
    }).toEqual({ what, isUnchanged: true, failures: [], hasSpread: false });
    tally.add(`${name}, harmless`);
  }
  return tally.missing([`${name}, refused`]);
}

function changed(sound: Buffer, at: number, mask: number): [string, Buffer] {
  const damaged = Buffer.from(sound);
  damaged[at]! ^= mask;
  return [`byte ${at} ^ ${mask}`, damaged];
}

test(
  'no bit of either header undoes a commit or misleads LMDB',
  { timeout: PATIENCE },
  async () => {
    const missing = await sweep('header', function* (sound, pageSize) {
      for (let at = 0; at < HEADER_BYTES; at++) {
        // The low bits of a field's first byte give the values that are most nearly right.
        const masks = DEEP || at % 8 === 0 ? [1, 2, 4, 8, 16, 32, 64, 128] : [1];
        for (const mask of masks)
          yield* [0, pageSize].map((page) => changed(sound, page + at, mask));
      }
    });
    expect(missing).toEqual([]);
  },
);

test('no other commit id in a header passes', async () => {
  const { bytes, pageSize } = await specimen();
  const directory = folder();
  for (const at of [152, pageSize + 152]) {
    for (let commit = 0; commit < 20; commit++) {
      if (commit === bytes[at]) continue;
      const [, damaged] = changed(bytes, at, bytes[at]! ^ commit);
      writeFileSync(join(directory, 'data.mdb'), damaged);
      expect([at, commit, isRefused(directory)]).toEqual([at, commit, true]);
    }
  }
});

test('a header that LMDB failed to write is refused, and a backup keeps its commit', async () => {
  const [cwd, stateDir] = [folder(), newStateDir()];
  const server = await startServer(echo, { stateDir });
  const tasks = [await server.send('first'), await server.send('x'.repeat(100_000))];
  await server.close();
  const { commit, pageSize } = checkFile(stateDir);
  const bytes = readFileSync(join(stateDir, 'data.mdb'));
  // As `mdb_env_write_meta` leaves it: the new roots, under an old last page and the old id.
  bytes.writeBigUInt64LE(2n, (commit % 2) * pageSize + 144);
  bytes.writeBigUInt64LE(BigInt(commit - 2), (commit % 2) * pageSize + 152);
  writeFileSync(join(stateDir, 'data.mdb'), bytes);

  await expect(startServer(echo, { stateDir })).rejects.toThrow(`state backup ${stateDir} NEW_DIR`);
  expect((await troupe(['state', 'verify', stateDir])).stdout).toContain('loses nothing');
  const { stdout } = await troupe(['state', 'backup', stateDir, 'copy'], { cwd });
  expect(stdout).toContain(`as of commit ${commit}:`);
  const again = await startServer(echo, { stateDir: join(cwd, 'copy') });
  for (const task of tasks) expect(await again.get(task.id)).toEqual(task);
});

test('a changed byte anywhere is refused or harmless', { timeout: PATIENCE }, async () => {
  const roll = dice('bytes');
  const missing = await sweep('byte', function* (sound, pageSize) {
    for (let round = 0; round < (DEEP ? 300 : 8); round++) {
      for (let page = 2 * pageSize; page < sound.length; page += pageSize) {
        // A page's head, its table and the nodes at its end steer LMDB, so they get more blows.
        const at = [roll(24), 24 + roll(24), pageSize - 1 - roll(200), roll(pageSize)][round % 4]!;
        yield changed(sound, page + at, roll(2) ? 1 << roll(8) : 1 + roll(255));
      }
    }
  });
  expect(missing).toEqual([]);
});

test(
  'a page that is zeroed, misplaced or cut off is refused or harmless',
  { timeout: PATIENCE },
  async () => {
    const roll = dice('pages');
    const missing = await sweep('page', function* (sound, pageSize) {
      for (let at = 0; at < sound.length; at += pageSize) {
        const other = roll(sound.length / pageSize) * pageSize;
        const stray = sound.subarray(other, other + pageSize);
        yield [`zeros at ${at}`, Buffer.from(sound).fill(0, at, at + pageSize)];
        yield [`${other} at ${at}`, Buffer.from(sound).fill(stray, at, at + pageSize)];
        yield [`a cut at ${at}`, sound.subarray(0, at)];
        yield [`a cut after ${at}`, sound.subarray(0, at + 1 + roll(pageSize - 1))];
      }
    });
    expect(missing).toEqual([]);
  },
);

test('a clean stop seals the directory, and any write breaks the seal', async () => {
  const stateDir = newStateDir();
  const data = join(stateDir, 'data.mdb');
  const server = await startServer(echo, { stateDir });
  await server.send('a-marker');
  expect(isSealed(stateDir)).toBe(false);
  await server.close();
  expect(isSealed(stateDir)).toBe(true);

  writeFileSync(data, readFileSync(data, 'latin1').replaceAll('a-marker', 'a-market'), 'latin1');
  const before = contentsOf(stateDir);
  await expect(startServer(echo, { stateDir })).rejects.toThrow(
    /checksum .* restore it from a backup/,
  );
  expect(contentsOf(stateDir)).toEqual(before);
});

test('a garbled seal costs only a check', async () => {
  const stateDir = newStateDir();
  const first = await startServer(echo, { stateDir });
  const task = await first.send('kept');
  await first.close();
  writeFileSync(join(stateDir, 'troupe.seal'), '\0\0\0');
  expect(await (await startServer(echo, { stateDir })).get(task.id)).toEqual(task);
});

test('an older copy of the data file is refused until the seal is deleted', async () => {
  const stateDir = newStateDir();
  const data = join(stateDir, 'data.mdb');
  const server = await startServer(echo, { stateDir });
  const task = await server.send('early');
  const older = readFileSync(data);
  await server.send('late');
  await server.close();
  writeFileSync(data, older);
  await expect(startServer(echo, { stateDir })).rejects.toThrow(
    /ends at commit .* delete .*troupe.seal/,
  );
  rmSync(join(stateDir, 'troupe.seal'));
  expect(await (await startServer(echo, { stateDir })).get(task.id)).toEqual(task);
});

test('a directory that has lost all but its seal is not taken for a new one', async () => {
  const stateDir = newStateDir();
  await (await startServer(echo, { stateDir })).close();
  for (const name of ['data.mdb', 'troupe.json']) rmSync(join(stateDir, name));
  await expect(startServer(echo, { stateDir })).rejects.toThrow(
    'has been used but has no troupe.json',
  );
});

test('a new database in place of the old is not taken for it', async () => {
  const stateDir = newStateDir();
  await (await startServer(echo, { stateDir })).close();
  for (const name of ['data.mdb', 'troupe.seal']) rmSync(join(stateDir, name));
  await (await LmdbKeyspace.open(stateDir)).close();
  await expect(startServer(echo, { stateDir })).rejects.toThrow('has been emptied');
});

test('after a crash, every command meets a file that is cut short with a message', async () => {
  const cwd = folder({ 'agent.mjs': "export default { description: 'x', run: (t) => t.text };" });
  const serve = ['agent.mjs', '--state-dir', 'state'];
  const server = await troupeServe(serve, { cwd });
  await server.send('long '.repeat(10_000));
  await server.kill('SIGKILL');
  truncateSync(join(cwd, 'state', 'data.mdb'), 5 * checkFile(join(cwd, 'state')).pageSize);
  const commands = [['info'], ['verify'], ['export'], ['backup', 'copy']].map(([name, ...rest]) => [
    'state',
    name!,
    'state',
    ...rest,
  ]);
  for (const args of [['serve', ...serve, '--port=0', '--allow-unauthenticated'], ...commands]) {
    const { code, stdout, stderr } = await troupe(args, { cwd });
    expect([args, code]).toEqual([args, 1]);
    expect(stdout + stderr).toContain('data.mdb is cut short');
    expect(stderr).not.toContain('    at ');
  }
});
