import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { Pool } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { verifyState } from '../../storage/lmdb/tools/verify.js';
import { DEEP, PATIENCE } from '../support/depth.js';
import { folder } from '../support/files.js';
import { message, rpcClient, SECRET, stateOf } from '../support/rpc.js';

const [TASKS, KEPT] = DEEP ? [200_000, 2000] : [4000, 200];
const [STAGES, CLIENTS] = [10, 32];
const MIB = 2 ** 20;

const OPTIONS = {
  port: 0,
  stateDir: 'state',
  auth: { scheme: 'bearer', secret: SECRET },
  logLevel: 'silent',
  maxTasksPerPrincipal: KEPT,
  maxSessions: KEPT,
  dedupeWindowMs: 100,
};

/** One task of each kind in turn. Each says how its task must end. */
function errandsFor(pool: Pool, headers: Record<string, string>) {
  async function post(method: string, params: object) {
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
    return (await pool.request({ path: '/a2a', method: 'POST', headers, body })).body.text();
  }
  async function call(method: string, params: object) {
    const { result, error } = JSON.parse(await post(method, params));
    expect(error).toBeUndefined();
    return result.task ?? result;
  }
  const send = (text: string, fields = {}, configuration = {}) =>
    call('SendMessage', { message: message(text, fields), configuration });
  const ends = async (state: string, task) => expect(stateOf(await task)).toBe(state);
  return [
    () => ends('completed', send('plain')),
    () => ends('failed', send('throw')),
    () => ends('completed', send('store')),
    // A conversation of a few turns, which is then left to retention.
    (number: number) => ends('completed', send('plain', { contextId: `c${number >> 5}` })),
    async () => ends('completed', send('answer', { taskId: (await send('ask')).id })),
    async () => {
      const { id } = await send('wait', {}, { returnImmediately: true });
      return ends('canceled', call('CancelTask', { id }));
    },
    async () => {
      const stream = await post('SendStreamingMessage', { message: message('plain') });
      expect(stream).toContain('TASK_STATE_COMPLETED');
    },
  ];
}

test(
  `heap, handles and the file level off over ${TASKS} tasks`,
  { timeout: PATIENCE },
  async () => {
    const cwd = folder();
    const program = join(import.meta.dirname, 'soak-server.mjs');
    const server = fork(program, [JSON.stringify(OPTIONS)], { cwd, execArgv: ['--expose-gc'] });
    const ended = once(server, 'exit');
    onTestFinished(() => (server.kill('SIGKILL'), ended.then(() => {})));
    const [{ url }] = await once(server, 'message');
    const pool = new Pool(url, { connections: CLIENTS });
    const errands = errandsFor(pool, rpcClient(url).headers);

    const readings: Record<'tasks' | 'heap' | 'handles' | 'descriptors' | 'file', number>[] = [];
    for (let stage = 1, begun = 0; stage <= STAGES; stage++) {
      const client = async () => {
        while (begun < (stage * TASKS) / STAGES) await errands[begun % errands.length]!(begun++);
      };
      await Promise.all(Array.from({ length: CLIENTS }, client));
      server.send('measure');
      const [reading] = await once(server, 'message');
      readings.push({ tasks: begun, ...reading });
      if (DEEP) process.stdout.write(`${JSON.stringify(readings.at(-1))}\n`);
    }

    // The first half warms up. Over the second, a task that left anything behind would show.
    const [half, end] = [readings[STAGES / 2 - 1]!, readings.at(-1)!];
    expect(end.heap - half.heap).toBeLessThan(1.5 * MIB);
    expect(end.file / half.file).toBeLessThan(1.5);
    // Beside its connections, a server holds a handful of each.
    expect(end.handles).toBeLessThan(CLIENTS + 10);
    expect(end.descriptors - readings[0]!.descriptors).toBeLessThan(CLIENTS);

    await pool.close();
    server.disconnect();
    expect(await ended, 'nothing keeps a closed server alive').toEqual([0, null]);
    const { problems, checked } = await verifyState(join(cwd, 'state'));
    expect(problems).toEqual([]);
    expect(checked).toMatchObject({ tasks: KEPT, sessions: KEPT });
  },
);
