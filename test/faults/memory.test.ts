import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { bodyOf, RAW_BINDINGS, rawCall } from '../support/raw-callers.js';
import { message, stateOf, statusText } from '../support/rpc.js';

const FILE = { raw: randomBytes(11e6).toString('base64') };
const AGENT = `
  import { once } from 'node:events';
  export default {
    description: 'Takes it',
    async run(turn) {
      if (turn.text === 'hang') await once(turn.signal, 'abort');
      return turn.text === 'pause' ? turn.inputRequired('More?') : 'ok';
    },
  }`;
const OK = /HTTP\/1.1 200|"grpc-status":"0"/;

async function serveUnderCap(heapMb: number, ...flags: string[]) {
  const server = await troupeServe(
    ['agent.mjs', '--grpc-port', '0', '--state-dir', 'state', ...flags],
    {
      cwd: folder({ 'agent.mjs': AGENT }),
      env: { NODE_OPTIONS: `--max-old-space-size=${heapMb}` },
    },
  );
  await expect.poll(() => server.output.stderr).toContain('"grpc"');
  return { ...server, grpcAddress: /"grpc":"(.*?)"/.exec(server.output.stderr)![1] };
}

/** Sends them all at once, and counts the answers. */
async function answersTo(server, count: number, start: () => ReturnType<typeof rawCall>) {
  const calls = Array.from({ length: count }, start);
  for (const call of calls) call.read();
  const answered = () => calls.filter(({ heard }) => OK.test(heard.head)).length;
  const isOver = () => answered() === count || server.child.signalCode !== null;
  await expect.poll(isOver, { timeout: 150_000, interval: 100 }).toBe(true);
  return answered();
}

describe.each(RAW_BINDINGS)('over %s, under a heap cap', (binding) => {
  const sending = (part: object) => ({ message: message('', { parts: [part] }) });

  test('16 MB of empty objects is refused with the limit', async () => {
    const server = await serveUnderCap(96);
    const params = sending({ data: { rows: Array(binding === 'GRPC' ? 4e6 : 5.5e6).fill({}) } });
    const body = bodyOf(binding, 'SendMessage', params);
    for (const gzip of [true, false]) {
      const call = rawCall(server, binding, 'SendMessage', params, { body, gzip });
      call.read();
      await expect.poll(() => call.heard.head).toContain('--max-request-values (1000000)');
    }
    expect(stateOf(await server.send('and goes on'))).toBe('completed');
  });

  test('6 requests with nearly as many values as are allowed are all taken', async () => {
    const server = await serveUnderCap(512);
    const data = { rows: Array(999_000).fill({}) };
    const send = () => rawCall(server, binding, 'SendMessage', sending({ data }));
    expect(await answersTo(server, 6, send)).toBe(6);
  });

  test('24 uploads of 11 MB at once are all taken', async () => {
    const server = await serveUnderCap(256);
    const send = () => rawCall(server, binding, 'SendMessage', sending(FILE));
    expect(await answersTo(server, 24, send)).toBe(24);
  });

  test('30 readers of 11 MB that never read are dropped in turn', async () => {
    const server = await serveUnderCap(128, '--stall-timeout', '1s');
    const { id } = await server.send('', { parts: [FILE] });
    const calls = Array.from({ length: 30 }, () => rawCall(server, binding, 'GetTask', { id }));
    const times = await Promise.all(calls.map(({ begun }) => begun.then(() => performance.now())));
    // Their answers are outside the heap. Only seven fit at once, so most must outwait a stall.
    expect(times.filter((time) => time - Math.min(...times) < 900).length).toBeLessThanOrEqual(7);
    expect((await server.get(id)).history[0].parts[0].raw).toHaveLength(FILE.raw.length);
  });
});

describe('under a heap cap', () => {
  const DENSE = { rows: Array(700_000).fill({}) };
  const tersely = (server, params: object, configuration = {}) =>
    server.result('SendMessage', {
      ...params,
      configuration: { historyLength: 0, ...configuration },
    });

  test('a task that is given 700,000 values at each turn fails with the limit, and can be read', async () => {
    const server = await serveUnderCap(512);
    let task = await server.send('pause');
    for (let turns = 0; turns < 15 && stateOf(task) === 'input_required'; turns++) {
      const parts = [{ text: 'pause' }, { data: DENSE }];
      ({ task } = await tersely(server, { message: message('', { taskId: task.id, parts }) }));
    }
    expect(statusText(task)).toContain('--max-task-bytes');
    const reads = await Promise.all([1, 2, 3, 4].map(() => server.get(task.id)));
    expect(reads.map(stateOf)).toEqual(Array(4).fill('failed'));
  });

  test.each([
    ['message', () => ({ message: message('', { parts: [{ text: 'hang' }, { data: DENSE }] }) })],
    ['metadata', () => ({ message: message('hang'), metadata: DENSE })],
  ])(
    'turns with 700,000 values in their %s run a few at once, and light ones pass',
    async (_, params) => {
      const server = await serveUnderCap(384);
      const ids: string[] = [];
      while (ids.length < 10)
        ids.push((await tersely(server, params(), { returnImmediately: true })).task.id);
      expect(stateOf(await server.send('light'))).toBe('completed');
      const stateAt = async (index: number) =>
        stateOf(await server.get(ids[index]!, { historyLength: 0 }));
      expect([await stateAt(2), await stateAt(3)]).toEqual(['working', 'submitted']);
      await server.cancel(ids[0]!);
      await expect.poll(() => stateAt(3)).toBe('working');
    },
  );

  test('paused tasks with 700,000 values each can all be canceled at once', async () => {
    const server = await serveUnderCap(256);
    const parts = [{ text: 'pause' }, { data: DENSE }];
    const ids: string[] = [];
    while (ids.length < 10)
      ids.push((await tersely(server, { message: message('', { parts }) })).task.id);
    const canceled = await Promise.all(ids.map((id) => server.cancel(id).then(stateOf)));
    expect(canceled).toEqual(Array(10).fill('canceled'));
  });
});
