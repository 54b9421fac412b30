import { statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { keyedStore } from '../../storage/keyed/keyed-store.js';
import { keys } from '../../storage/keyed/layout.js';
import { MemoryKeyspace } from '../../storage/keyed/memory.js';
import { remembering, rigOf } from '../storage/contract.js';
import { ManualClock } from '../support/clock.js';
import { newStateDir } from '../support/files.js';
import { resultText, stateOf } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';
import { startServer } from '../support/server.js';

const HOUR = 3_600_000;
const echo = { description: 'Echoes', run: (turn) => turn.text };
const textsOf = ({ tasks }) => tasks.map(({ history }) => history[0].parts[0].text);

test('a conversation outlasts any number of messages that keep nothing, and its loss is logged', async () => {
  const count = (turn) => turn.text === 'count' && String((turn.state.n = (turn.state.n ?? 0) + 1));
  const server = await startServer((turn) => count(turn) || 'nothing', { maxSessions: 3 });
  await server.send('count', { contextId: 'talk' });
  for (let sent = 0; sent < 10; sent++) await server.send('once');
  expect(resultText(await server.send('count', { contextId: 'talk' }))).toBe('2');
  for (const contextId of 'abc') await server.send('count', { contextId });
  const lost = server.logged.filter(({ msg }) => msg.startsWith('retention dropped'));
  expect(lost).toMatchObject([{ level: 'warn', contextId: 'talk' }]);
});

test('a conversation that format 1 listed among the empty sessions is spared too', async () => {
  const rows = new MemoryKeyspace();
  const { put, store } = rigOf(keyedStore(rows), 100, { maxSessions: 2 });
  await put('talk', 'completed', { checkpoint: remembering('kept') });
  const listed = [...rows.keys({ from: '', to: '~' })].filter((key) => key.includes('/spared/'));
  const summary = keys.summary('session/alice+c/');
  const old = new Map(listed.map((key) => [key.replace('/spared/', '/idle/'), '']));
  old.set(summary, rows.get(summary)!.replace(',"isSpared":true', ''));
  await rows.write({ put: old, removed: new Set(listed) });
  expect([listed.length, rows.get(summary)]).toEqual([2, expect.not.stringContaining('isSpared')]);
  for (const contextId of 'xyz') await put(contextId, 'completed', { task: { contextId } });
  expect(await store.sessions.history({ principal: 'alice', contextId: 'c' })).toEqual(['kept']);
});

test.each([
  ['while it serves', false],
  ['between two starts', true],
])(
  'when the clock is set back an hour %s, the earliest finished task still goes',
  async (_, restarts) => {
    const [store, clock] = [keyedStore(new MemoryKeyspace()), new ManualClock()];
    let server = await startRuntime(echo, { maxTasks: 3, clock }, store);
    const send = async (text: string) => (clock.advance(1000), server.send(text));
    for (const text of ['1', '2', '3']) await send(text);
    if (restarts) await server.runtime.close(0);
    clock.advance(-HOUR);
    if (restarts) server = await startRuntime(echo, { maxTasks: 3, clock }, store);
    for (const text of ['4', '5']) await send(text);
    expect(textsOf(await server.list())).toEqual(['5', '4', '3']);
    clock.advance(2 * HOUR);
    expect(Date.parse((await send('6')).status.timestamp)).toBe(clock.now());
  },
);

test('near --max-state-bytes the earliest finished tasks go, and the file stays near it', async () => {
  const [stateDir, maxStateBytes] = [newStateDir(), 4_000_000];
  const server = await startServer(echo, { stateDir, maxStateBytes });
  for (let sent = 0; sent < 100; sent++) await server.send(String(sent).padEnd(50_000));
  const kept = textsOf(await server.list({ pageSize: 100 })).map(Number);
  expect(kept).toEqual(Array.from(kept, (_, index) => 99 - index));
  expect([kept.length > 15, kept.length < 40]).toEqual([true, true]);
  expect(statSync(join(stateDir, 'data.mdb')).size).toBeLessThan(1.5 * maxStateBytes);
});

test('at --max-state-bytes new tasks get 429, even in a burst, while reads, answers and cancels go on', async () => {
  const ask = (turn) => (turn.text === 'yes' ? 'done' : turn.inputRequired('?'));
  const server = await startServer(ask, { maxStateBytes: 1_000_000 });
  const large = () => server.trySend('x'.repeat(200_000));
  const answers = await Promise.all(Array.from({ length: 12 }, large));
  const paused = answers.flatMap(({ result }) => result?.task ?? []);
  const refused = await large();
  expect([paused.length, refused.status]).toEqual([4, 429]);
  expect(refused.error.message).toContain('--max-state-bytes (1000000)');
  expect(stateOf(await server.get(paused[0].id))).toBe('input_required');
  expect(stateOf(await server.send('yes', { taskId: paused[0].id }))).toBe('completed');
  expect(stateOf(await server.cancel(paused[1].id))).toBe('canceled');
  expect((await large()).status).toBe(200);
});

test('a message that is larger than --max-state-bytes is refused, and nothing is dropped for it', async () => {
  const server = await startServer(echo, { maxStateBytes: 100_000 });
  await server.send('kept');
  expect((await server.trySend('x'.repeat(100_000))).status).toBe(429);
  expect(textsOf(await server.list())).toEqual(['kept']);
});
