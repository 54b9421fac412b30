import { execFileSync, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { verifyState } from '../../storage/lmdb/tools/verify.js';
import { launch, troupe, troupeServe } from '../support/command.js';
import { checkFile } from '../support/data-file.js';
import { DEEP, PATIENCE } from '../support/depth.js';
import { folder } from '../support/files.js';
import { resultText, stateOf } from '../support/rpc.js';

const AGENT = `
  import { appendFileSync, existsSync } from 'node:fs';
  import { setTimeout } from 'node:timers/promises';
  export default {
    description: 'Notes each turn, on another disk',
    async run(turn) {
      appendFileSync('effects', turn.message.messageId + '\\n');
      while (turn.text === 'wait' && !existsSync('go')) await setTimeout(5);
      return turn.text.repeat(2000);
    },
  };`;

const MOUNT = ['--user', '--map-root-user', '--mount', 'sh', '-c'];
const canMount = spawnSync('unshare', [...MOUNT, 'mount -t tmpfs disk /tmp']).status === 0;
const canLimit = spawnSync('prlimit', ['--version']).status === 0;

/** A tmpfs that only its own process has mounted, reached through that process's root. */
async function smallDisk() {
  const mountPoint = folder();
  const script = 'mount -t tmpfs -o size=16m disk "$0" && echo mounted && exec sleep infinity';
  const { child, output } = launch([...MOUNT, script, mountPoint], { program: ['unshare'] });
  await expect.poll(() => output.stdout).toBe('mounted\n');
  const path = `/proc/${child.pid}/root${mountPoint}`;
  const ballast = join(path, 'ballast');
  return {
    path,
    fill: (_pid?: number) =>
      expect(() => writeFileSync(ballast, Buffer.alloc(17 * 2 ** 20))).toThrow('ENOSPC'),
    free: (_pid?: number, bytes = Infinity) =>
      truncateSync(ballast, Math.max(0, statSync(ballast).size - bytes)),
  };
}

/** The limit falls inside a page, so that the write which meets it is torn. */
async function sizeLimit() {
  const path = folder();
  const limit = (pid: number | undefined, bytes: number | string) =>
    void execFileSync('prlimit', [`--pid=${pid}`, `--fsize=${bytes}:`]);
  return {
    path,
    fill: (pid?: number) => limit(pid, statSync(join(path, 'state', 'data.mdb')).size + 5000),
    free: (pid?: number) => limit(pid, 'unlimited'),
  };
}

const healthOf = async ({ url }) => (await fetch(`${url}/healthz`)).status;

test.runIf(process.platform === 'linux')('there is a way to fill a disk here', () => {
  expect(canMount || canLimit).toBe(true);
});

describe.each([
  ['a full disk', smallDisk, canMount],
  ['a file-size limit', sizeLimit, canLimit],
])('%s', (_, newDisk, isPossible) => {
  test.runIf(isPossible)(
    'gives errors and 503, never a false success, and ends without a restart',
    { timeout: PATIENCE },
    async () => {
      const [disk, cwd] = [await newDisk(), folder({ 'agent.mjs': AGENT })];
      const stateDir = join(disk.path, 'state');
      const args = ['agent.mjs', '--state-dir', stateDir, '--max-tasks-per-principal=1000'];
      let server = await troupeServe(args, { cwd });
      const told = [await server.send('before')];
      const refused: string[] = [];
      const effects = () => readFileSync(join(cwd, 'effects'), 'utf8').trim().split('\n');

      async function trySend(text: string, messageId: string) {
        const { result, error } = await server.trySend(text, { messageId });
        if (error) refused.push(messageId);
        else told.push(result.task);
        return result && stateOf(result.task);
      }

      for (let outage = 0; outage < (DEEP ? 8 : 2); outage++) {
        rmSync(join(cwd, 'go'), { force: true });
        const caught = trySend('wait', `caught-${outage}`);
        await expect.poll(effects).toContain(`caught-${outage}`);
        disk.fill(server.child.pid);
        // Pages that are free within the file take a while to run out.
        for (let wave = 0, before = refused.length; refused.length === before; wave++) {
          expect(wave).toBeLessThan(100);
          const names = Array.from({ length: 8 }, (_, client) => `${outage}-${wave}-${client}`);
          await Promise.all(names.map((name) => trySend(name, name)));
          checkFile(stateDir);
        }
        writeFileSync(join(cwd, 'go'), '');
        await caught;
        let attempt = 0;
        const healthUnderLoad = async () => (
          await trySend('x', `${outage}+${attempt++}`),
          healthOf(server)
        );
        await expect.poll(healthUnderLoad).toBe(503);
        expect(await server.get(told[0].id)).toEqual(told[0]);
        checkFile(stateDir);

        disk.free(server.child.pid);
        await expect.poll(() => healthOf(server)).toBe(200);
        expect(await trySend('after', `after-${outage}`)).toBe('completed');
        for (const status of ['TASK_STATE_SUBMITTED', 'TASK_STATE_WORKING']) {
          await expect.poll(async () => (await server.list({ status })).totalSize).toBe(0);
        }
      }

      expect((await server.kill('SIGKILL')).signal).toBe('SIGKILL');
      expect((await verifyState(stateDir)).problems).toEqual([]);
      server = await troupeServe(args, { cwd });
      for (const task of told) {
        expect(await server.get(task.id)).toEqual(task);
        if (stateOf(task) !== 'completed') continue;
        expect(resultText(task)).toBe(task.history[0].parts[0].text.repeat(2000));
      }
      expect(new Set(effects()).size, 'nothing ran twice').toBe(effects().length);
    },
  );
});

describe.runIf(canMount)('on a disk that is full', () => {
  async function useUpFreePages(server) {
    for (let sent = 0; !(await server.trySend('')).error; sent++) expect(sent).toBeLessThan(5000);
  }

  async function used() {
    const [disk, cwd] = [await smallDisk(), folder({ 'agent.mjs': AGENT })];
    const stateDir = join(disk.path, 'state');
    const server = await troupeServe(['agent.mjs', '--state-dir', stateDir], { cwd });
    return { disk, cwd, stateDir, server, task: await server.send('x'.repeat(500)) };
  }

  test('a server stops cleanly and starts again, and can be backed up to another', async () => {
    const { disk, cwd, stateDir, server, task } = await used();
    disk.fill();
    expect((await server.kill('SIGTERM')).code).toBe(0);
    const again = await troupeServe(['agent.mjs', '--state-dir', stateDir], { cwd });
    expect(await again.get(task.id)).toEqual(task);
    expect((await troupe(['state', 'backup', stateDir, 'copy'], { cwd })).code).toBe(0);
  });

  test('a start with an interrupted task serves reads, says why not more, and recovers by itself', async () => {
    const { disk, cwd, stateDir, server, task } = await used();
    const { id } = await server.start('wait');
    await server.reaches(id, 'working');
    disk.fill();
    await useUpFreePages(server);
    await server.kill('SIGKILL');
    const again = await troupeServe(['agent.mjs', '--state-dir', stateDir], { cwd });
    const [health, refused] = [await fetch(`${again.url}/healthz`), await again.trySend('x')];
    expect([health.status, await health.text()]).toEqual([
      503,
      expect.stringContaining('disk is full'),
    ]);
    expect([refused.status, refused.error.message]).toEqual([
      503,
      expect.stringContaining('disk is full'),
    ]);
    expect(await again.get(task.id)).toEqual(task);
    disk.free();
    expect((await again.reaches(id, 'failed')).metadata).toHaveProperty('kedi_interruption');
    await expect.poll(() => healthOf(again)).toBe(200);
  });

  test.each([['--max-tasks=2'], ['--max-state-bytes=1MB']])(
    'a start with %s makes its own room',
    async (bound) => {
      const { disk, cwd, stateDir, server } = await used();
      await Promise.all(Array.from({ length: 60 }, () => server.send('x'.repeat(20))));
      disk.fill();
      await useUpFreePages(server);
      await server.kill('SIGKILL');
      const again = await troupeServe(['agent.mjs', '--state-dir', stateDir, bound], { cwd });
      await expect.poll(() => healthOf(again)).toBe(200);
      expect(stateOf(await again.send('after'))).toBe('completed');
      await again.kill('SIGTERM');
      expect((await verifyState(stateDir)).problems).toEqual([]);
    },
  );

  test('a backup and a new directory are refused with a message, and leave no copy', async () => {
    const { disk, cwd, stateDir } = await used();
    disk.fill();
    const serve = ['serve', 'agent.mjs', '--port=0', '--allow-unauthenticated', '--state-dir'];
    const fresh = await troupe([...serve, join(disk.path, 'fresh')], { cwd });
    expect([fresh.code, fresh.stderr]).toEqual([1, expect.stringMatching(/is full|no space/)]);
    // First with no room at all, then with room to begin but not to finish.
    for (const room of [0, 500_000]) {
      disk.free(undefined, room);
      const { code, stderr } = await troupe(['state', 'backup', stateDir, join(disk.path, 'copy')]);
      expect([code, stderr]).toEqual([1, expect.stringMatching(/^troupe: .*(is full|no space)/im)]);
      expect(readdirSync(disk.path).filter((name) => name.includes('copy'))).toEqual([]);
    }
  });
});
