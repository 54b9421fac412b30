import { expect, test, vi } from 'vitest';
import { puppet } from '../support/puppet.js';
import { message, resultText, SECRET, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const outcomeOf = async (run, options = {}) => (await startServer(run, options)).send('go');

test('a turn is told the message, the request and who calls', async () => {
  const agent = puppet();
  const server = await startServer(agent);
  const parts = [{ text: 'a' }, { data: { n: 1 } }, { text: 'b' }];
  const configuration = { returnImmediately: true, acceptedOutputModes: ['text/plain'] };
  const sent = message('', { parts, extensions: ['urn:b'] });
  const params = { message: sent, configuration, metadata: { k: 1 } };
  const { task } = (await server.call('SendMessage', params, { 'a2a-extensions': 'urn:a, urn:b' }))
    .result;
  const ids = { taskId: task.id, contextId: task.contextId };
  expect(await agent.turn('a\nb')).toMatchObject({
    ...ids,
    message: { ...sent, ...ids },
    request: { configuration, metadata: { k: 1 }, extensions: ['urn:a', 'urn:b'] },
    principal: expect.stringMatching(/^key:[\da-f]{32}$/),
    state: {},
    memo: undefined,
  });
});

test('written A, B, C reads back as ABC, in one part', async () => {
  const task = await outcomeOf(({ write }) => void Promise.all(['A', 'B', 'C'].map(write)));
  expect(task.artifacts).toEqual([
    { artifactId: 'result-1', name: 'result', parts: [{ text: 'ABC' }] },
  ]);
});

test('a returned string takes the place of what was written', async () => {
  expect(resultText(await outcomeOf((turn) => turn.write('draft').then(() => 'final')))).toBe(
    'final',
  );
});

test('a turn that gives nothing completes without artifacts', async () => {
  const task = await outcomeOf(() => {});
  expect([stateOf(task), task.artifacts]).toEqual(['completed', undefined]);
});

test.each([[{ ending: 'reject', when: new Date(0) }], [[1]], [0], [false], [null]])(
  '%j is data',
  async (value) => {
    expect((await outcomeOf(() => value)).artifacts[0].parts).toEqual([
      { data: JSON.parse(JSON.stringify(value)), mediaType: 'application/json' },
    ]);
  },
);

test.each([
  ['reject', 'rejected'],
  ['complete', 'completed'],
  ['inputRequired', 'input_required'],
  ['authRequired', 'auth_required'],
])('turn.%s leaves the task %s, with text or parts', async (ending, state) => {
  const parts = [{ text: 'why' }, { data: [1] }];
  for (const [content, expected] of [
    ['why', [{ text: 'why' }]],
    [parts, parts],
  ]) {
    const task = await outcomeOf((turn) => turn[ending](content));
    expect([stateOf(task), task.status.message.parts]).toEqual([state, expected]);
  }
});

test('a reply answers a blocking send, and its resend, with one direct message', async () => {
  const server = await startServer((turn) => turn.reply('hi'));
  const params = { message: message('go') };
  const answer = await server.result('SendMessage', params);
  expect(answer).toEqual({
    message: expect.objectContaining({ role: 'ROLE_AGENT', parts: [{ text: 'hi' }] }),
  });
  expect(await server.result('SendMessage', params)).toEqual(answer);
  expect(stateOf(await server.get(answer.message.taskId))).toBe('completed');
});

test('a pause keeps its memo and its text, and the exchange is the history', async () => {
  const server = await startServer(async (turn) => {
    await turn.write(turn.text);
    return turn.memo ? `memo ${JSON.stringify(turn.memo)}` : turn.inputRequired('Sure?', [1]);
  });
  const { id } = await server.send('before');
  const task = await server.send('yes', { taskId: id });
  expect(resultText(task)).toBe('before|memo [1]');
  expect(task.history.map(({ parts }) => parts[0].text)).toEqual(['before', 'Sure?', 'yes']);
  expect((await server.get(id, { historyLength: 1 })).history).toEqual(task.history.slice(2));
  expect(await server.get(id, { historyLength: 0 })).not.toHaveProperty('history');
});

test('artifacts are added, appended to and replaced', async () => {
  const task = await outcomeOf(async ({ artifact }) => {
    await artifact({ name: 'log', parts: [{ text: '1' }], metadata: { a: 1 } });
    await artifact({ artifactId: 'file', parts: [{ text: 'old' }] });
    await artifact({ name: 'log', parts: [{ text: '2' }], append: true, metadata: { b: 2 } });
    await artifact({ artifactId: 'file', parts: [{ raw: 'AA==', filename: 'f' }] });
  });
  expect(task.artifacts).toEqual([
    {
      artifactId: expect.any(String),
      name: 'log',
      parts: [{ text: '1' }, { text: '2' }],
      metadata: { a: 1, b: 2 },
    },
    { artifactId: 'file', parts: [{ raw: 'AA==', filename: 'f' }] },
  ]);
});

test('progress and metadata show in the task, and progress is no part of the result', async () => {
  let during;
  const task = await outcomeOf(async (turn) => {
    turn.progress('thinking');
    turn.setMetadata({ a: 1, b: 1 });
    turn.setMetadata({ b: 2 });
    during = await turn.task();
  });
  expect([stateOf(during), statusText(during)]).toEqual(['working', 'thinking']);
  expect([task.metadata, task.artifacts, task.history.length]).toEqual([
    { a: 1, b: 2 },
    undefined,
    1,
  ]);
});

test('only a turn that completes or pauses changes its session', async () => {
  const server = await startServer(async (turn) => {
    if (turn.text === 'read')
      return [turn.state, await turn.history(), await turn.history({ last: 1 })];
    turn.state[turn.text] = true;
    turn.remember(turn.text);
    if (turn.text === 'throw') throw new Error('no');
    if (turn.text === 'canceled') await new Promise((end) => (turn.signal.onabort = end));
    return turn[turn.text]?.('words');
  });
  const inContext = { contextId: 'c' };
  for (const text of ['done', 'throw', 'reject', 'inputRequired'])
    await server.send(text, inContext);
  await server.cancel((await server.start('canceled', inContext)).id);
  expect((await server.send('read', inContext)).artifacts[0].parts[0].data).toEqual([
    { done: true, inputRequired: true },
    ['done', 'inputRequired'],
    ['inputRequired'],
  ]);
});

test('history ends with what this turn has remembered, as it was then', async () => {
  const task = await outcomeOf((turn) => {
    const item = { n: 1 };
    turn.remember('a', item);
    item.n = 2;
    return Promise.all([turn.history(), turn.history({ last: 1 }), turn.history({ last: 0 })]);
  });
  expect(task.artifacts[0].parts[0].data).toEqual([['a', { n: 1 }], [{ n: 1 }], []]);
});

test('the caller sees a throw without secrets or stack; the log has the stack', async () => {
  vi.stubEnv('MODEL_API_KEY', 'sk-from-the-environment');
  const server = await startServer(() => {
    throw new Error(`refused ${SECRET} and sk-from-the-environment`);
  });
  expect(statusText(await server.send('private words'))).toBe('refused [redacted] and [redacted]');
  expect(server.logged).toEqual([
    expect.objectContaining({ msg: 'task failed', stack: expect.stringContaining('turn.test.ts') }),
  ]);
  expect(JSON.stringify(server.logged)).not.toMatch(/correct-horse|sk-from|private words/);
});

const circular: any = {};
circular.self = circular;

test.each([
  ['a function', () => ({ a: [() => {}] }), "the agent's result.a[0] is not JSON"],
  ['a bigint', () => 1n, 'BigInt'],
  ['NaN', () => Number.NaN, 'it is NaN'],
  ['a Map', () => new Map(), 'Map'],
  ['a Buffer', () => Buffer.alloc(1), 'Uint8Array'],
  ['a cycle', () => circular, 'circular'],
  ['bad state', (turn) => void (turn.state.set = new Set()), 'turn.state.set is not JSON'],
  ['a bad memo', (turn) => turn.inputRequired('?', Symbol()), 'the memo is not JSON'],
  ['bad parts', (turn) => turn.progress([{ raw: '!' }]), 'parts[0].raw must be base64'],
  [
    'no parts',
    (turn) => turn.artifact({ name: 'x', parts: [] }),
    'artifact.parts must not be empty',
  ],
  ['a number to write', (turn) => turn.write(5), 'needs a string'],
  ['a rejection with nothing', () => Promise.reject(undefined), 'without a message'],
])('%s fails its own task only', async (_, misbehave, complaint) => {
  const server = await startServer((turn) => (turn.text === 'bad' ? misbehave(turn) : 'fine'));
  const task = await server.send('bad', { contextId: 'c' });
  expect([stateOf(task), statusText(task)]).toEqual(['failed', expect.stringContaining(complaint)]);
  expect(resultText(await server.send('good', { contextId: 'c' }))).toBe('fine');
});

test("a turn that has ended cannot touch the task's next turn or its session", async () => {
  const agent = puppet();
  const server = await startServer(agent);
  const { id, contextId } = await server.start('first');
  const first = await agent.turn('first');
  first.end(first.inputRequired('?'));
  await server.reaches(id, 'input_required');
  await server.start('second', { taskId: id });
  const second = await agent.turn('second');

  first.progress('late');
  first.setMetadata({ late: true });
  first.remember('late');
  first.state.late = true;
  await Promise.all([first.write('late'), first.artifact({ parts: [{ text: 'late' }] })]);
  second.end();
  expect(JSON.stringify(await server.reaches(id, 'completed'))).not.toContain('late');
  await server.start('third', { contextId });
  const third = await agent.turn('third');
  expect([third.state, await third.history(), first.signal.aborted]).toEqual([{}, [], false]);
});

test('an agent that writes in a loop and ignores its signal can still be canceled', async () => {
  let stop = false;
  const server = await startServer(async (turn) => {
    while (!stop) await turn.write('x');
  });
  const { id } = await server.start('go');
  expect(stateOf(await server.cancel(id))).toBe('canceled');
  expect(stateOf(await server.get(id))).toBe('canceled');
  stop = true;
});

test.each([
  ['maxResponseBytes', '--max-response-bytes', (turn, text) => turn.write(text)],
  ['maxTaskBytes', '--max-task-bytes', (turn, text) => turn.progress(text)],
  ['maxCheckpointBytes', '--max-checkpoint-bytes', (turn, text) => turn.remember(text)],
])('past %s the task fails', async (limit, flag, add) => {
  const server = await startServer(
    async (turn) => {
      await add(turn, 'x'.repeat(6000));
      return turn.inputRequired('more?');
    },
    { [limit]: 10_000 },
  );
  const first = await server.send('once');
  expect(stateOf(first)).toBe('input_required');
  expect(statusText(await server.send('twice', { taskId: first.id }))).toContain(flag);
});

test('a thrown value that cannot even be read still fails its task', async () => {
  const unreadable = new Proxy({}, { get: () => JSON.parse('') });
  expect(stateOf(await outcomeOf(() => Promise.reject(unreadable)))).toBe('failed');
});
