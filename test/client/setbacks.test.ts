import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { newStateDir } from '../support/files.js';
import { type Asked, scriptedPeer, STREAMS, taskIn } from '../support/peers.js';
import { puppet } from '../support/puppet.js';
import { failureOf, remoteAt, screen, stateRecorder } from '../support/remote.js';
import { SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const status =
  (code: number, body = '', headers = {}) =>
  (asked: Asked) =>
    asked.response.writeHead(code, headers).end(body);
const rpcError =
  (code: number, more = {}) =>
  (asked: Asked) =>
    asked.error({ code, message: 'no', ...more });
const chunk = (text: string, append = true) => ({
  artifactUpdate: { taskId: 't1', artifact: { artifactId: 'a', parts: [{ text }] }, append },
});
const update = (state: string) => ({
  statusUpdate: { taskId: 't1', status: taskIn(state).status },
});

test.each<[string, (asked: Asked) => unknown]>([
  ['a dropped connection', ({ response }) => response.destroy()],
  ['a stream with no event', (asked) => (asked.events(), asked.response.end())],
  ['HTTP 500', status(500)],
  ["a gateway's 503", status(503, '<html>')],
  [
    'a 503 with a reason of its own',
    (asked) => asked.error({ code: -32603, ...info('STORAGE_UNAVAILABLE') }, 503),
  ],
  ['an internal error', rpcError(-32603)],
  ['an error of unknown meaning', rpcError(-32050)],
  ['a page in place of JSON', status(200, '<html>')],
  ['an empty body', status(200)],
  ['a null result', (asked) => asked.result(null)],
  ['a task without an id', (asked) => asked.result({ task: { status: 'completed' } })],
  ['text that is no string', (asked) => asked.result({ message: { parts: [{ text: {} }] } })],
  [
    'a response past the limit',
    (asked) => asked.result({ task: taskIn('completed', 'x'.repeat(9000)) }),
  ],
  [
    'an event past the limit',
    (asked) => asked.events({ task: taskIn('completed', 'x'.repeat(9000)) }),
  ],
])('a send that meets %s is ambiguous, and is not sent again', async (_, answer) => {
  const peer = await scriptedPeer(answer, STREAMS);
  const error = await failureOf(remoteAt(peer.url, { maxResponseBytes: 4096 }).invoke('go'));
  expect(peer.methods()).toEqual(['SendStreamingMessage']);
  const { messageId } = peer.asked[0]!.params.message;
  expect(error).toMatchObject({ name: 'A2AAmbiguousSendError', messageId });
});

test('a send that is never answered, or abandoned, is ambiguous', async () => {
  const stop = new AbortController();
  const peer = await scriptedPeer(() => stop.abort());
  const abandoned = await failureOf(remoteAt(peer.url).invoke('go', { signal: stop.signal }));
  const unanswered = await failureOf(remoteAt(peer.url, { taskTimeoutMs: 1500 }).invoke('go'));
  expect([abandoned.name, unanswered.name]).toEqual(Array(2).fill('A2AAmbiguousSendError'));
  expect(unanswered.message).toContain('stopped waiting after 1500 ms');
});

const info = (reason: string, metadata?: object) => ({ data: [{ reason, metadata }] });

test.each<[(asked: Asked) => unknown, object]>([
  [status(401), { name: 'A2AAuthError' }],
  [status(403), { name: 'A2AAuthError' }],
  [status(413, '<html>'), { reason: 'REQUEST_TOO_LARGE', status: 413 }],
  [status(429, '', { 'retry-after': '7' }), { reason: 'LIMIT_REACHED', retryAfterMs: 7000 }],
  [status(302, '', { location: '/elsewhere' }), { reason: 'REDIRECT' }],
  [rpcError(-32602), { reason: 'INVALID_PARAMS', code: -32602 }],
  [rpcError(-32005), { reason: 'CONTENT_TYPE_NOT_SUPPORTED' }],
  [(asked) => asked.error({ code: -32001 }, 500), { reason: 'TASK_NOT_FOUND' }],
  [rpcError(-32004, info('UNSUPPORTED_OPERATION', { taskId: 't9' })), { taskId: 't9' }],
  [
    (asked) => asked.error({ code: -32603, ...info('NOT_ACCEPTING_WORK') }, 503),
    { reason: 'NOT_ACCEPTING_WORK' },
  ],
  [
    rpcError(-32603, info('STORAGE_FAILED', { taskId: 't9' })),
    { reason: 'STORAGE_FAILED', taskId: 't9' },
  ],
  [
    status(200, 'event: error\ndata: {"error":{"code":-32602}}\n\n', {
      'content-type': 'text/event-stream',
    }),
    { reason: 'INVALID_PARAMS' },
  ],
])('a refused send is not ambiguous, and says what it is: %#', async (answer, expected) => {
  const peer = await scriptedPeer(answer, STREAMS);
  const error = await failureOf(remoteAt(peer.url).invoke('go'));
  expect(error).toMatchObject({ name: 'A2ATransportError', ...expected });
  expect(peer.asked).toHaveLength(1);
});

test('a server that has gone since its card was read is unreachable, not ambiguous', async () => {
  const peer = await scriptedPeer(() => {});
  const remote = remoteAt(peer.url);
  await remote.getCard();
  peer.close();
  expect(await failureOf(remote.invoke('go'))).toMatchObject({ reason: 'UNREACHABLE' });
});

test('a peer that does not stream is sent returnImmediately and polled', async () => {
  const answers = [
    { task: taskIn('submitted') },
    taskIn('unspecified', 'A'),
    taskIn('completed', 'AB'),
  ];
  const peer = await scriptedPeer((asked) => asked.result(answers.shift()));
  const shown = screen();
  expect((await remoteAt(peer.url).invoke('go', { onEvent: shown.onEvent })).text).toBe('AB');
  expect(peer.methods()).toEqual(['SendMessage', 'GetTask', 'GetTask']);
  expect(peer.asked[0]!.params.configuration.returnImmediately).toBe(true);
  expect(shown.events.filter(({ type }) => type === 'artifact')).toMatchObject([
    { text: 'A', append: false },
    { text: 'B', append: true },
  ]);
});

test('a silent stream is resubscribed, and then polled', async () => {
  const peer = await scriptedPeer((asked) => {
    if (asked.method === 'GetTask') return asked.result(taskIn('completed', 'AB'));
    if (asked.method === 'SubscribeToTask') return asked.error({ code: -32004 });
    asked.events({ task: taskIn('working') });
    asked.response.write(`id: 2\ndata: ${JSON.stringify({ result: chunk('A') })}\n\n`);
  }, STREAMS);
  const [shown, { states, inspect }] = [screen(), stateRecorder()];
  await remoteAt(peer.url, { requestTimeoutMs: 1500, inspect }).invoke('go', {
    onEvent: shown.onEvent,
  });
  expect(shown.frames).toEqual(['A', 'AB']);
  expect(states.join()).toBe('discovering,sending,streaming,resubscribing,polling,settled');
  expect(peer.asked[1]!.headers).not.toHaveProperty('last-event-id');
});

test('a peer that declares replay is asked for what follows the last event', async () => {
  const peer = await scriptedPeer(
    (asked) => {
      if (asked.method === 'GetTask') return asked.result(taskIn('completed', 'AB'));
      if (asked.method === 'SubscribeToTask') return asked.events(chunk('B'), update('completed'));
      asked.events({ task: taskIn('working') });
      asked.response.end(`id: 7\ndata: ${JSON.stringify({ result: chunk('A') })}\n\nid: 8\ndata: `);
    },
    { capabilities: { streaming: true, extensions: [{ uri: 'urn:a2a-troupe:stream-replay:v1' }] } },
  );
  const shown = screen();
  await remoteAt(peer.url).invoke('go', { onEvent: shown.onEvent });
  expect(peer.asked[1]!.headers['last-event-id']).toBe('7');
  expect(shown.frames).toEqual(['A', 'AB']);
});

test('chunks that a resubscription missed are in the result', async () => {
  const peer = await scriptedPeer((asked) => {
    if (asked.method === 'GetTask') return asked.result(taskIn('completed', 'ABC'));
    if (asked.method === 'SubscribeToTask') return asked.events(chunk('C'), update('completed'));
    asked.events({ task: taskIn('working') }, chunk('A'));
    asked.response.end();
  }, STREAMS);
  const shown = screen();
  const { text } = await remoteAt(peer.url).invoke('go', { onEvent: shown.onEvent });
  expect([text, shown.text()]).toEqual(['ABC', 'ABC']);
});

test('a pause that an answer does not lift is reported in the end', async () => {
  const status = { state: 'input-required', timestamp: '2030-01-01T00:00:00Z', message: 'Sure?' };
  const peer = await scriptedPeer((asked) => asked.result({ id: 't1', status }));
  const error = await failureOf(
    remoteAt(peer.url, { pollIntervalMs: 1 }).continueTask('t1', 'hmm'),
  );
  expect(error).toMatchObject({ name: 'A2ATaskPausedError', question: 'Sure?' });
  expect(peer.methods().filter((method) => method !== 'GetTask')).toEqual(['SendMessage']);
});

test('a stream without end is bounded', async () => {
  const peer = await scriptedPeer((asked) => {
    if (asked.method === 'GetTask') return asked.result(taskIn('working', 'x'.repeat(9000)));
    asked.events({ task: taskIn('working') }, ...Array(90).fill(chunk('x'.repeat(100))));
  }, STREAMS);
  const error = await failureOf(remoteAt(peer.url, { maxResponseBytes: 4096 }).invoke('go'));
  expect(error).toMatchObject({ reason: 'RESPONSE_TOO_LARGE', taskId: 't1' });
  expect(error.message).toContain('raise maxResponseBytes');
});

test('a read is tried again, no sooner than Retry-After says, and only so often', async () => {
  const times: number[] = [];
  const peer = await scriptedPeer((asked) => {
    if (asked.params.id === 'broken') return status(500)(asked);
    if (times.push(Date.now()) > 1) return asked.result(taskIn('working'));
    status(429, '', { 'retry-after': '1' })(asked);
  });
  const remote = remoteAt(peer.url, { retries: 2 });
  expect((await remote.getTask('t1')).id).toBe('t1');
  expect(times[1]! - times[0]!).toBeGreaterThanOrEqual(1000);
  expect(await failureOf(remote.getTask('broken'))).toMatchObject({ status: 500 });
  expect(peer.methods()).toEqual(Array(5).fill('GetTask'));
});

test('a call rides out a restart, and learns that its task was interrupted', async () => {
  const [agent, stateDir] = [puppet(), newStateDir()];
  const first = await startServer(agent, { stateDir });
  const [shown, { states, inspect }] = [screen(), stateRecorder()];
  const call = failureOf(remoteAt(first.url, { inspect }).invoke('go', { onEvent: shown.onEvent }));
  const { taskId } = await agent.turn('go');
  await expect.poll(() => states).toContain('streaming');
  await first.close({ graceMs: 0 });
  await startServer(agent, { stateDir, port: Number(new URL(first.url).port) });
  expect(await call).toMatchObject({
    name: 'A2ARemoteTaskError',
    taskId,
    state: 'TASK_STATE_FAILED',
  });
  expect(agent.turns).toHaveLength(1);
});

test('a credential that a peer repeats is in no error', async () => {
  const peer = await scriptedPeer((asked) => {
    const message = `bad ${asked.headers.authorization}`;
    if (asked.method === 'GetTask') return asked.error({ code: -32602, message });
    asked.result({ ...taskIn('failed'), status: { state: 'failed', message } });
  });
  const remote = remoteAt(peer.url);
  for (const error of [
    await failureOf(remote.getTask('t')),
    await failureOf(remote.invoke('go')),
  ]) {
    expect(error.message).toContain('bad Bearer [redacted]');
    expect(inspect(error, { depth: 9 })).not.toContain(SECRET);
  }
});

const done = { state: 'completed' };
const says = { role: 'agent', parts: [{ type: 'text', text: 'hi' }] };

test.each([
  ['a bare task', taskIn('completed', 'hi')],
  ['a bare message', { kind: 'message', ...says }],
  [
    'snake_case and nulls',
    {
      task: {
        id: 7,
        context_id: 'c',
        status: { state: 3, message: null },
        artifacts: [{ artifact_id: 'a', name: null, parts: [{ text: 'hi', data: null }] }],
      },
    },
  ],
  ['the answer in the status', { task: { id: 't', status: { ...done, message: says } } }],
  ['the answer in the history', { task: { id: 't', status: done, history: [says] } }],
  ['an artifact without an id', { id: 't', status: done, artifacts: [{ parts: says.parts }] }],
])('%s has a plain meaning', async (_, result) => {
  const peer = await scriptedPeer((asked) => asked.result(result), STREAMS);
  expect((await remoteAt(peer.url).invoke('go')).text).toBe('hi');
});

test('a stream may have CRLF, pings, no opening task and no last blank line', async () => {
  const lines = [
    '\ufeff: hello',
    'event: ping\r\ndata: 1',
    ...[chunk('h'), chunk('é'), update('completed')].map((one) => `data: ${JSON.stringify(one)}`),
  ];
  const sse = { 'content-type': 'Text/Event-Stream; charset=utf-8' };
  const peer = await scriptedPeer(status(200, lines.join('\r\n\r\n'), sse), STREAMS);
  expect(await remoteAt(peer.url).invoke('go')).toMatchObject({ text: 'hé', taskId: 't1' });
  expect(peer.asked).toHaveLength(1);
});

test.each([{ error: 'denied' }, { code: -32601, message: 'denied' }])(
  'an error with status 200 is not an empty list: %j',
  async (body) => {
    const peer = await scriptedPeer(status(200, JSON.stringify(body)));
    await expect(remoteAt(peer.url).listTasks()).rejects.toThrow('denied');
  },
);

const STRUCTURED = 'https://docs.kedi-lang.org/a2a/extensions/structured-output/v1/';
const result = (part: object) => [{ name: 'kedi-structured-output', parts: [part] }];

test.each([
  [result({ data: 'seven' }), 'result must be integer'],
  [result({ raw: btoa('9007199254740993') }), 'cannot be held exactly'],
  [[{ name: 'other', parts: [{ data: 7 }] }], 'has no artifact'],
  [result({ text: '7' }), 'has no artifact'],
])("a peer's structured result is checked again: %#", async (artifacts, words) => {
  const peer = await scriptedPeer(
    (asked) => asked.result({ task: { ...taskIn('completed'), artifacts } }),
    {
      capabilities: { extensions: [{ uri: STRUCTURED, params: { version: 1, mode: 'fixed' } }] },
    },
  );
  const schema = { type: 'integer' };
  await expect(remoteAt(peer.url).produce('go', schema)).rejects.toThrow(words);
  const [{ params, headers }] = peer.asked as [Asked];
  expect(params.metadata).toEqual({ kediStructuredOutput: { version: 1, schema } });
  expect([headers['a2a-extensions'], params.message.extensions]).toEqual([
    STRUCTURED,
    [STRUCTURED],
  ]);
  expect(params.configuration.acceptedOutputModes).toEqual(['application/json']);
});

test('an answer that is no page of tasks is not an empty list, but `{}` is', async () => {
  const answers = [{ status: 'error', message: 'denied' }, {}];
  const remote = remoteAt((await scriptedPeer((asked) => asked.result(answers.shift()))).url);
  expect(await failureOf(remote.listTasks())).toMatchObject({ reason: 'INVALID_RESPONSE' });
  expect((await remote.listTasks()).tasks).toEqual([]);
});
