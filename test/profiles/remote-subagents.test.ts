import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { approvalRequest, defineProfile } from '../../index.js';
import { ON_BEHALF_URI } from '../../machines/protocol/extensions.js';
import { answerWith, call, notingTool, serveProfile, startModel } from '../support/model.js';
import { scriptedPeer, STREAMS, taskIn } from '../support/peers.js';
import { resultText, rpcClient, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const TOKEN = 'for-the-worker-only';
const LINEAGE = 'outfitter-task/v1';

beforeEach(() => void vi.stubEnv('WORKER_TOKEN', TOKEN));
afterEach(() => void vi.unstubAllEnvs());

const delegate = (more = {}) => call('worker', { task: 'Do it', ...more });
const remote = (endpoint: string, a2a = {}) =>
  defineProfile({
    description: 'Works',
    a2a: { endpoint, auth: { scheme: 'bearer', tokenEnv: 'WORKER_TOKEN' }, ...a2a },
  });

async function troupeOf(run, replies: any[], { a2a = {}, fields = {} } = {}) {
  const served = await startServer(run, { auth: { scheme: 'bearer', secret: TOKEN } });
  const worker = { ...served, ...rpcClient(served.url, { authorization: `Bearer ${TOKEN}` }) };
  const parent = await serveProfile(
    { subagents: { worker: remote(worker.url, a2a) }, ...fields },
    replies,
  );
  const workerStates = async () => (await worker.list()).tasks.map(stateOf);
  return { ...parent, worker, workerStates };
}

const untilAborted = ({ signal }) => once(signal, 'abort');

test('a remote child gets the task text, the lineage and a mark of its caller, and nothing else; its progress shows', async () => {
  const seen: any[] = [];
  function run({ message, request, progress }) {
    seen.push({ message, request });
    progress('halfway');
    return 'Built.';
  }
  const fields = { instructions: 'Private rules', history: true, tools: { t: notingTool().tool } };
  const { stream, model } = await troupeOf(run, [delegate(), 'ok'], { fields });
  const metadata = { [LINEAGE]: { ticketRunId: 'run-1' }, private: 1 };
  const events = await (await stream('Private words', { contextId: 'private', metadata })).all();

  expect(seen[0].message.parts).toEqual([{ text: 'Do it' }]);
  expect(seen[0].message.metadata).toEqual({
    [ON_BEHALF_URI]: [expect.stringMatching(/^[\w-]{36}\.[\w-]{43}$/)],
    [LINEAGE]: {
      ticketRunId: 'run-1',
      parent: expect.objectContaining({ taskId: events[0].result.task.id }),
    },
  });
  expect(JSON.stringify(seen)).not.toMatch(/private/i);
  expect(JSON.stringify(events)).toContain('worker: halfway');
  expect(model.sent().at(-1)).toBe('tool: Built.');
});

test('with resend, a remote child that is busy gets the same message again', async () => {
  const peer = await scriptedPeer((asked) =>
    peer.asked.length === 1
      ? asked.response.writeHead(429).end()
      : asked.result({ task: taskIn('completed', 'Built.') }),
  );
  const subagents = { worker: remote(peer.url, { resend: true }) };
  const { send, model } = await serveProfile({ subagents }, [delegate(), 'ok']);
  await send('go');
  expect(model.sent().at(-1)).toBe('tool: Built.');
  expect(peer.asked[1]!.params).toEqual(peer.asked[0]!.params);
});

test('a remote child is called where and how its profile says', async () => {
  const peer = await scriptedPeer((asked) => asked.result(taskIn('completed', 'Built.')), STREAMS);
  const a2a = { cardUrl: '/card.json', interfaceUrl: '/proxy', streaming: false };
  const subagents = { worker: remote(peer.url, a2a) };
  const { send, model } = await serveProfile({ subagents }, [delegate(), 'ok']);
  await send('go');
  expect(model.sent().at(-1)).toBe('tool: Built.');
  expect(peer.cardRequests[0]!.path).toBe('/card.json');
  expect(peer.asked).toMatchObject([{ path: '/proxy', method: 'SendMessage' }]);
});

test("a remote child's chunks are joined as they were written, also beside data", async () => {
  async function run({ artifact }) {
    await artifact({ name: 'poem', parts: [{ text: 'Hel', mediaType: 'text/plain' }] });
    await artifact({ name: 'poem', parts: [{ text: 'lo' }], append: true });
    return { lines: 1 };
  }
  const { send, model } = await troupeOf(run, [delegate(), 'ok']);
  await send('go');
  expect(model.sent().at(-1)).toBe('tool: Hello\n{"lines":1}');
});

test('a question goes to the model, and the final schema holds through it', async () => {
  const schema = { type: 'object', required: ['colour'] };
  const run = (turn) =>
    turn.memo ? { colour: turn.text, asked: turn.outputSchema } : turn.inputRequired('Which?', 1);
  const { send, model, workerStates } = await troupeOf(run, [
    delegate({ final_schema: schema }),
    answerWith('blue'),
    'ok',
  ]);
  expect(stateOf(await send('go'))).toBe('completed');
  expect(model.sent().at(-1)).toBe(`tool: ${JSON.stringify({ colour: 'blue', asked: schema })}`);
  expect(await workerStates()).toEqual(['completed']);
});

test('a question that the model leaves open cancels the child', async () => {
  const { send, workerStates } = await troupeOf(
    (turn) => turn.inputRequired('Which?'),
    [delegate(), 'No idea.'],
  );
  expect(resultText(await send('go'))).toBe('No idea.');
  expect(await workerStates()).toEqual(['canceled']);
});

test("a remote profile's approval goes to the caller, and the parent's model never sees it", async () => {
  const { tool, ran } = notingTool();
  const child = await startModel([call('drop', { table: 't' }), 'Dropped.']);
  const { send, model } = await troupeOf(
    child.profile({ tools: { drop: tool }, approve: ['drop'] }),
    [delegate(), 'ok'],
  );
  const paused = await send('go');
  expect([statusText(paused), ran]).toEqual([expect.stringMatching(/^worker: Run drop/), []]);
  await send('yes', { taskId: paused.id });
  expect([ran, model.sent().slice(2)]).toEqual([[{ table: 't' }], ['tool: Dropped.']]);
});

test('a yes never reaches a request that the caller has not seen', async () => {
  const heard: string[] = [];
  function run(turn) {
    const step = heard.push(turn.text);
    return turn.inputRequired(approvalRequest(`step_${step}`, {}));
  }
  const { send, worker } = await troupeOf(run, [delegate()]);
  const paused = await send('go');
  await worker.send('no', { taskId: (await worker.list()).tasks[0].id });
  expect(statusText(await send('yes', { taskId: paused.id }))).toContain('step_2');
  expect(heard).toEqual(['Do it', 'no']);
});

test('authorisation goes to the caller, and may be given to the child out of band', async () => {
  const run = (turn) =>
    turn.memo ? `in with ${turn.text.length}` : turn.authRequired('Sign in', 1);
  const { send, worker, model } = await troupeOf(run, [delegate(), 'ok', delegate(), 'ok']);
  const first = await send('go');
  expect([stateOf(first), statusText(first)]).toEqual(['auth_required', 'worker: Sign in']);
  await send('code-123', { taskId: first.id });
  expect(model.sent().at(-1)).toBe('tool: in with 8');

  const second = await send('go');
  await worker.resume(
    (await worker.list({ status: 'TASK_STATE_AUTH_REQUIRED' })).tasks[0].id,
    'abc',
  );
  await send('done', { taskId: second.id });
  expect(model.sent().at(-1)).toBe('tool: in with 3');
  expect(JSON.stringify(model.requests)).not.toMatch(/code-123|Sign in/);
});

test('cancelling the parent cancels the remote task', async () => {
  const { start, cancel, workerStates } = await troupeOf(untilAborted, [delegate()]);
  const { id } = await start('go');
  await expect.poll(workerStates).toEqual(['working']);
  await cancel(id);
  await expect.poll(workerStates).toEqual(['canceled']);
});

test('a child that runs past task_timeout is canceled, and the model is told', async () => {
  const { send, model, workerStates } = await troupeOf(untilAborted, [delegate(), 'ok'], {
    a2a: { taskTimeout: 3 },
  });
  await send('go');
  expect(model.sent().at(-1)).toMatch(/after 3000 ms; task \S+ was canceled/);
  expect(await workerStates()).toEqual(['canceled']);
});

test('a child that fails, or refuses the credential, is told to the model', async () => {
  const failing = await troupeOf(
    () => Promise.reject(new Error('disk on fire')),
    [delegate(), 'ok'],
  );
  await failing.send('go');
  expect(failing.model.sent().at(-1)).toContain('disk on fire');

  vi.stubEnv('WORKER_TOKEN', 'a-stale-token');
  const refused = await troupeOf(() => 'ran', [delegate(), 'ok']);
  await refused.send('go');
  expect([refused.model.sent().at(-1), await refused.workerStates()]).toEqual([
    expect.stringContaining('401'),
    [],
  ]);
});

test('a message that may have arrived fails the task, at any depth, so that no model sends it again', async () => {
  let posts = 0;
  const peer = createServer((request, response) => {
    if (request.method === 'POST')
      return void request.resume().on('end', () => (posts++, response.destroy()));
    const supportedInterfaces = [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }];
    const card = {
      name: 'w',
      description: 'w',
      version: '1',
      supportedInterfaces,
      capabilities: {},
      skills: [],
    };
    response.setHeader('content-type', 'application/json').end(JSON.stringify(card));
  }).listen(0, '127.0.0.1');
  await once(peer, 'listening');
  onTestFinished(() => peer.close().closeAllConnections());
  const url = `http://127.0.0.1:${(peer.address() as any).port}`;

  const middle = await startModel([delegate(), delegate()]);
  const worker = middle.profile({ subagents: { worker: remote(url, { auth: undefined }) } });
  const task = await (
    await serveProfile({ subagents: { worker } }, [delegate(), delegate()])
  ).send('go');
  expect([stateOf(task), statusText(task), posts]).toEqual([
    'failed',
    expect.stringContaining('may or may not'),
    1,
  ]);
});

test('a remote profile with settings of a model, no credential or a bad endpoint stops the start', async () => {
  const local = 'http://127.0.0.1:1';
  for (const [worker, complaint] of [
    [
      { ...remote(local), instructions: 'x' },
      'profile worker: instructions cannot be set on an a2a profile',
    ],
    [
      remote(local, { auth: { scheme: 'bearer', tokenEnv: 'UNSET_TOKEN' } }),
      'UNSET_TOKEN is empty or not set',
    ],
    [remote('ftp://127.0.0.1'), 'endpoint must be an http or https URL'],
  ] as const) {
    await expect(serveProfile({ subagents: { worker } }, [])).rejects.toThrow(complaint);
  }
});

test('cancelling a paused parent cancels the remote task that it waits for', async () => {
  const run = (turn) => turn.inputRequired(approvalRequest('deploy', {}));
  const { send, cancel, workerStates } = await troupeOf(run, [delegate()]);
  await cancel((await send('go')).id);
  await expect.poll(workerStates).toEqual(['canceled']);
});
