import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { rebind } from '../../index.js';
import { readManifest } from '../../storage/lmdb/manifest.js';
import { verifyState } from '../../storage/lmdb/tools/verify.js';
import { copyDirectory, everyKindAgent, TIMELESS } from '../fixtures/every-kind.js';
import { launch, troupe } from '../support/command.js';
import { PATIENCE } from '../support/depth.js';
import { contentsOf, folder, newStateDir, ROOT } from '../support/files.js';
import { stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const FIXTURE = join(ROOT, 'test', 'fixtures', 'format-1');
const { tasks } = JSON.parse(readFileSync(join(FIXTURE, 'told.json'), 'utf8'));
const format1 = () => copyDirectory(FIXTURE, newStateDir());
const formatOf = (stateDir: string) => readManifest(stateDir)!.format;

/** Opens the directory as a server does, and dies by SIGKILL just before its nth write to a file. */
const DIES_ON_THE_WAY = `
  import fs from 'node:fs';
  import { syncBuiltinESMExports } from 'node:module';
  const [library, stateDir, nth] = process.argv.slice(2);
  let left = Number(nth);
  for (const name of ['writeSync', 'ftruncateSync', 'writeFileSync', 'renameSync', 'fsyncSync']) {
    const real = fs[name];
    fs[name] = (...args) => (--left === 0 && process.kill(process.pid, 'SIGKILL'), real(...args));
  }
  syncBuiltinESMExports();
  const { createApp } = await import(library);
  const agent = { name: 'every-kind', version: '1', description: 'Waits', run() {} };
  const timeless = { pauseTimeoutMs: 0, dedupeWindowMs: 1e13, artifactLifetimeMs: 1e13 };
  await createApp(agent, { ...timeless, stateDir, allowUnauthenticated: true, logLevel: 'silent' });
  process.exit(0);`;

test(
  'kill -9 at each write of a migration leaves a directory that is sound and is served',
  { timeout: PATIENCE },
  async () => {
    const program = [process.execPath, join(folder({ 'dies.mjs': DIES_ON_THE_WAY }), 'dies.mjs')];
    const left = new Set<string>();
    for (let nth = 1, signal = 'SIGKILL'; signal; nth++) {
      const stateDir = format1();
      const args = [join(ROOT, 'dist', 'index.js'), stateDir, String(nth)];
      ({ signal } = await launch(args, { program }).ended);
      const hasSeats = readFileSync(join(stateDir, 'data.mdb'), 'latin1').includes('seat/');
      left.add(`format ${formatOf(stateDir)}${hasSeats ? ', with seats' : ''}`);
      expect((await verifyState(stateDir)).problems).toEqual([]);

      const server = await startServer(everyKindAgent, { ...TIMELESS, stateDir });
      const { working, submitted, ...atRest } = tasks;
      for (const task of Object.values<any>(atRest))
        expect(await server.get(task.id)).toEqual(task);
      for (const { id } of [working, submitted])
        expect(stateOf(await server.get(id))).toBe('failed');
      await server.close();
      expect([formatOf(stateDir), (await verifyState(stateDir)).problems]).toEqual([2, []]);
    }
    expect([...left]).toEqual(['format 1', 'format 1, with seats', 'format 2, with seats']);
  },
);

test('a turn that format 1 left queued has no stored input, so --keep-queued cannot keep it', async () => {
  const options = { ...TIMELESS, stateDir: format1(), keepQueued: true };
  const server = await startServer(everyKindAgent, options);
  expect(statusText(await server.get(tasks.submitted.id))).toContain('had not started');
  expect(statusText(await server.get(tasks.working.id))).toContain('had started');
});

test('a pause of format 1 is abandoned like any other', async () => {
  const memos: unknown[] = [];
  const agent = { ...everyKindAgent, abandon: (memo) => memos.push(memo) };
  const server = await startServer(agent, { ...TIMELESS, stateDir: format1() });
  await server.cancel(tasks.asking.id);
  await expect.poll(() => memos).toEqual([{ asked: 'which' }]);
});

test('the reading commands leave format 1 as it is, and a backup of it is format 1', async () => {
  const [stateDir, backup] = [format1(), newStateDir()];
  const before = contentsOf(stateDir);
  const commands = [['info', '-o', 'json'], ['verify'], ['export'], ['backup', backup]];
  const results = await Promise.all(
    commands.map(([name, ...rest]) => troupe(['state', name!, stateDir, ...rest])),
  );
  expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  expect(JSON.parse(results[0]!.stdout).format).toBe(1);
  expect(results[2]!.stdout).toContain(tasks.submitted.id);
  expect([contentsOf(stateDir), formatOf(backup)]).toEqual([before, 1]);
});

test('a start or a rebind that is refused migrates nothing', async () => {
  const stateDir = format1();
  const before = contentsOf(stateDir);
  const changed = { ...everyKindAgent, version: '2' };
  await expect(startServer(changed, { stateDir })).rejects.toThrow('a different agent');
  await expect(rebind(changed, { stateDir })).rejects.toThrow('paused task');
  expect(contentsOf(stateDir)).toEqual(before);
  await rebind(changed, { stateDir, paused: 'keep' });
  expect([formatOf(stateDir), (await verifyState(stateDir)).problems]).toEqual([2, []]);
});
