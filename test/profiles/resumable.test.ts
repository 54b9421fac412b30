import { setTimeout } from 'node:timers/promises';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { approvalRequest, type ServeOptions, type Turn } from '../../index.js';
import { copyDirectory } from '../fixtures/every-kind.js';
import { deferred } from '../../runtime/deferred.js';
import { troupe } from '../support/command.js';
import { newStateDir } from '../support/files.js';
import { overHttp } from '../support/mcp.js';
import { answerWith, call, calls, notingTool, startModel } from '../support/model.js';
import { scriptedPeer, taskIn } from '../support/peers.js';
import { never, resumable, serveSteps } from '../support/resumable.js';
import { resultText, SECRET, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

beforeEach(() => void vi.stubEnv('WORKER_TOKEN', SECRET));
afterEach(() => void vi.unstubAllEnvs());

async function serveOn(profile, stateDir = newStateDir(), options: ServeOptions = {}) {
  const server = await startServer(profile, { ...options, stateDir });
  return {
    ...server,
    reaches: (id: string, state: string) => server.reaches(id, state),
    says: (id: string, words: string) =>
      expect.poll(async () => statusText(await server.get(id))).toContain(words),
    stateDir,
    crash: async () => {
      const copy = copyDirectory(stateDir, newStateDir());
      await server.close({ graceMs: 0 });
      return serveOn(profile, copy, options);
    },
    redeploy: async (next = profile) => {
      await server.close();
      return serveOn(next, stateDir, options);
    },
  };
}

async function served(fields: object, replies: any[], options?: ServeOptions) {
  const model = await startModel(replies);
  const profile = model.profile({ resumable: true, ...fields });
  return { model, ...(await serveOn(profile, undefined, options)) };
}

/** Its first run never ends. */
function hangingOnce(more = {}) {
  const keys: string[] = [];
  const { ran, tool } = notingTool((_, { key }) => (keys.push(key) === 1 ? never() : 'paid'));
  return { ran, keys, tool: { ...tool, ...more } };
}

const remoteAt = (endpoint: string, a2a = {}) => ({
  description: 'Works',
  a2a: { endpoint, auth: { scheme: 'bearer', tokenEnv: 'WORKER_TOKEN' }, ...a2a },
});
const delegate = (name = 'worker') => call(name, { task: 'Do it' });

test('a crash costs only the call of the model that it cut off', async () => {
  const { ran, tool } = notingTool();
  const first = { content: 'Looking.', ...call('look') };
  const { model, start, crash } = await served({ tools: { look: tool }, history: true }, [
    first,
    call('look'),
    never,
    'Found.',
    'Again.',
  ]);
  const { id, contextId } = await start('go');
  await expect.poll(() => model.requests.length).toBe(3);
  const next = await crash();
  const task = await next.reaches(id, 'completed');
  expect(resultText(task)).toBe('Found.');
  expect(ran).toHaveLength(2);
  expect(model.requests).toHaveLength(4);
  expect(model.sent(3)).toEqual(model.sent(2));
  await next.send('more', { contextId });
  expect(model.sent()).toEqual([...model.sent(3), 'assistant: Found.', 'user: more']);
});

test.each([
  ['yes', 2, 'tool: paid'],
  ['no', 1, expect.stringContaining('may or may not have had its effect')],
])('a call that was cut off is put to the caller, who says %s', async (answer, runs, told) => {
  const { ran, tool } = hangingOnce();
  const { model, start, crash } = await served({ tools: { pay: tool } }, [
    call('pay', { n: 1 }),
    'ok',
  ]);
  const { id } = await start('go');
  await expect.poll(() => ran.length).toBe(1);
  const next = await crash();
  expect(statusText(await next.reaches(id, 'input_required'))).toMatch(/pay was cut off[^]*"n": 1/);
  expect(stateOf(await next.send('hm?', { taskId: id }))).toBe('input_required');
  expect([ran.length, model.requests.length]).toEqual([1, 1]);
  expect(stateOf(await next.send(answer, { taskId: id }))).toBe('completed');
  expect(ran).toHaveLength(runs);
  expect(model.sent().at(-1)).toEqual(told);
});

test('an idempotent tool runs again unasked, with the same key', async () => {
  const { keys, tool } = hangingOnce({ idempotent: true });
  const { start, crash } = await served({ tools: { pay: tool } }, [call('pay'), 'ok']);
  const { id } = await start('go');
  await expect.poll(() => keys.length).toBe(1);
  await (await crash()).reaches(id, 'completed');
  expect(keys).toEqual([expect.any(String), keys[0]]);
});

test('an MCP call whose connection is lost is put to the caller too', async () => {
  const { mcp, notes, cut } = await overHttp();
  const { model, start, reaches, send } = await served({ mcp }, [call('hang'), 'ok']);
  const { id } = await start('go');
  await expect.poll(notes).toContain('hanging');
  cut();
  await reaches(id, 'input_required');
  await send('no', { taskId: id });
  expect(model.sent().at(-1)).not.toMatch(/fail/);
});

test('an idempotent MCP call whose connection is lost is made again unasked', async () => {
  let runs = 0;
  const find = () =>
    ++runs === 1 ? (server.cut(), never()) : { content: [{ type: 'text', text: 'found' }] };
  const server = await overHttp({ tools: (mcp) => mcp.registerTool('find', {}, find) });
  const mcp = { test: { ...server.mcp.test, idempotent: ['find'] } };
  const { send, model } = await served({ mcp }, [call('find'), 'ok']);
  await send('go');
  expect([runs, model.sent().at(-1)]).toEqual([2, 'tool: found']);
});

test('an approval outlives a restart, and its condition and its neighbour are not run again', async () => {
  let checks = 0;
  const [pay, look] = [notingTool(), notingTool()];
  const tools = { pay: { ...pay.tool, needsApproval: () => ++checks === 1 }, look: look.tool };
  const { send, crash, model } = await served({ tools }, [calls(['pay', {}], ['look', {}]), 'ok']);
  const { id, status } = await send('go');
  const { data } = status.message.parts[1];
  const next = await crash();
  const task = await next.send('', {
    taskId: id,
    parts: [{ data: { id: data.id, approved: true } }],
  });
  expect(stateOf(task)).toBe('completed');
  expect([checks, pay.ran.length, look.ran.length, model.requests.length]).toEqual([1, 1, 1, 2]);
});

test('what a tool does to the state outlives a restart', async () => {
  const count = notingTool((_, { turn }) => (turn.state.n = (turn.state.n ?? 0) + 1)).tool;
  const replies = [call('count'), call('ask_caller', { question: 'More?' }), call('count'), 'ok'];
  const { send, crash, model } = await served({ tools: { count }, ask: true }, replies);
  const { id } = await send('go');
  await (await crash()).send('more', { taskId: id });
  expect(model.sent().filter((line) => line.startsWith('tool'))).toEqual([
    'tool: 1',
    'tool: more',
    'tool: 2',
  ]);
});

test('two calls at once that change one key of the state fail the task, and lose no update silently', async () => {
  const count = notingTool((_, { turn }) => (turn.state.n = (turn.state.n ?? 0) + 1)).tool;
  const { send } = await served({ tools: { count } }, [calls(['count', {}], ['count', {}])]);
  expect(statusText(await send('go'))).toContain('both changed "n" in turn.state');
});

test('a retry that keeps its steps pays only for the call that failed', async () => {
  const { ran, tool } = notingTool();
  const refusal = { error: { message: 'no credit' }, status: 402 };
  const { send, model } = await served({ tools: { look: tool } }, [call('look'), refusal, 'ok']);
  const failed = await send('go');
  const metadata = { 'urn:a2a-troupe:keep-steps:v1': { taskId: failed.id } };
  expect(resultText(await send('go', { metadata, contextId: failed.contextId }))).toBe('ok');
  expect([ran.length, model.requests.length]).toEqual([1, 3]);
});

test('a parent holds no slot while it waits for a remote child, and watches the same task after a crash', async () => {
  const done = deferred<string>();
  const worker = await startServer(() => done.promise);
  const subagents = { worker: remoteAt(worker.url) };
  const { start, send, crash, model } = await served({ subagents }, [delegate(), 'other', 'ok'], {
    maxConcurrency: 1,
  });
  const { id } = await start('go');
  await expect.poll(async () => (await worker.list()).tasks.length).toBe(1);
  expect(resultText(await send('meanwhile'))).toBe('other');
  const next = await crash();
  done.resolve('Built.');
  await next.reaches(id, 'completed');
  expect(model.sent().at(-1)).toBe('tool: Built.');
  expect((await worker.list()).tasks).toHaveLength(1);
});

test.each(['watching', 'asleep', 'redeployed'])(
  'a cancel reaches the remote child of a child while it is %s',
  async (when) => {
    const worker = await startServer(
      ({ signal }) => new Promise((r) => signal.addEventListener('abort', r)),
    );
    const model = await startModel([delegate('middle'), delegate()]);
    const middle = model.profile({ resumable: true, subagents: { worker: remoteAt(worker.url) } });
    let server = await serveOn(model.profile({ resumable: true, subagents: { middle } }));
    const { id } = await server.start('go');
    const states = async () => (await worker.list()).tasks.map(stateOf);
    await expect.poll(states).toEqual(['working']);
    if (when === 'asleep') await server.says(id, 'Waiting');
    if (when === 'redeployed') server = await server.redeploy();
    expect(await states()).toEqual(['working']);
    await server.cancel(id);
    await expect.poll(states).toEqual(['canceled']);
  },
);

test('a remote child’s question keeps its id through a restart, and is answered once', async () => {
  const heard: string[] = [];
  const worker = await startServer(({ text, inputRequired }) =>
    heard.push(text) === 1 ? inputRequired('Which?') : `Built ${text}.`,
  );
  const subagents = { worker: remoteAt(worker.url) };
  const replies = [delegate(), answerWith('red'), 'ok'];
  const { send, crash, model } = await served({ subagents, approve: ['answer_subagent'] }, replies);
  const { id } = await send('go');
  await (await crash()).send('yes', { taskId: id });
  expect(model.sent().at(-1)).toBe('tool: Built red.');
  expect(heard).toEqual(['Do it', 'red']);
});

test('a remote child that outlasts task_timeout is canceled', async () => {
  const worker = await startServer(
    ({ signal }) => new Promise((r) => signal.addEventListener('abort', r)),
  );
  const subagents = { worker: remoteAt(worker.url, { taskTimeoutMs: 100 }) };
  const { send, model } = await served({ subagents }, [delegate(), 'ok']);
  await send('go');
  expect(model.sent().at(-1)).toMatch(/did not finish within 100 ms; task \S+ was canceled/);
});

test('a credential reaches a remote child, and neither the model nor the store', async () => {
  const worker = await startServer(({ text, memo, authRequired }) =>
    memo ? `${text.length} chars` : authRequired('Log in', 1),
  );
  const { send, resume, reaches, model, close, stateDir } = await served(
    { subagents: { worker: remoteAt(worker.url) } },
    [delegate(), 'ok'],
  );
  const paused = await send('go');
  expect(stateOf(paused)).toBe('auth_required');
  await resume(paused.id, 'hunter2-hunter2');
  await reaches(paused.id, 'completed');
  expect(model.sent().at(-1)).toBe('tool: 15 chars');
  await close();
  const { stdout } = await troupe(['state', 'export', stateDir]);
  expect(stdout).toContain('15 chars');
  expect(stdout).not.toContain('hunter2');
});

test('two runs of a resumable local child have steps of their own, and keep what they wrote', async () => {
  const ran: string[] = [];
  const child = resumable(async (turn: Turn) => {
    await turn.step('draft', () => (ran.push(turn.text), turn.write(`Draft of ${turn.text}`)));
    if (!(await turn.ask('check', 'Good?')).approved) await turn.write(', refused');
  });
  const replies = [calls(['child', { task: 'a' }], ['child', { task: 'b' }]), 'ok'];
  const { send, crash, model } = await served({ subagents: { child } }, replies);
  const paused = await send('go');
  expect(statusText(paused)).toBe('child: Good?');
  await send('yes', { taskId: paused.id });
  await (await crash()).send('no', { taskId: paused.id });
  expect(ran).toEqual(['a', 'b']);
  expect(model.sent().slice(-2)).toEqual(['tool: Draft of a', 'tool: Draft of b, refused']);
});

test('a local child that is not resumable is one step', async () => {
  let runs = 0;
  const child = { description: 'Plain', run: () => (++runs === 2 ? never() : `run ${runs}`) };
  const { start, crash, model } = await served({ subagents: { child } }, [
    delegate('child'),
    delegate('child'),
    'ok',
  ]);
  const { id } = await start('go');
  await expect.poll(() => runs).toBe(2);
  const next = await crash();
  expect(statusText(await next.reaches(id, 'input_required'))).toContain('child was cut off');
  await next.send('yes', { taskId: id });
  expect(model.sent().filter((line) => line.startsWith('tool'))).toEqual([
    'tool: run 1',
    'tool: run 3',
  ]);
});

test('a child profile asks its parent’s model a question, and its parent’s caller for approval', async () => {
  const { ran, tool } = notingTool();
  const model = await startModel([
    delegate('child'),
    call('ask_caller', { question: 'Which?' }),
    answerWith('red'),
    call('pay'),
    'Paid.',
    'ok',
  ]);
  const child = model.profile({
    resumable: true,
    ask: true,
    tools: { pay: tool },
    approve: ['pay'],
  });
  const { send, crash } = await serveOn(model.profile({ resumable: true, subagents: { child } }));
  const paused = await send('go');
  expect(statusText(paused)).toMatch(/^child: Run pay/);
  expect(resultText(await (await crash()).send('yes', { taskId: paused.id }))).toBe('ok');
  expect([ran.length, model.requests.length]).toEqual([1, 6]);
});

test.each([true, false])(
  'operators see the tool calls of a failed task, without secrets (resumable: %s)',
  async (resumable) => {
    vi.stubEnv('SHOP_API_KEY', 'sk-shop-0123456789');
    const look = notingTool(() => ({ key: process.env.SHOP_API_KEY, stock: 3 })).tool;
    const fail = notingTool(() => Promise.reject(new Error('closed'))).tool;
    const replies = [calls(['look', { sku: 'A' }], ['fail', {}])];
    const { send, close, stateDir } = await served({ resumable, tools: { look, fail } }, replies);
    const task = await send('go');
    expect(stateOf(task)).toBe('failed');
    expect(JSON.stringify(task)).not.toContain('sku');
    await close();
    const { stdout } = await troupe(['state', 'export', stateDir]);
    const { steps } = stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
      .find((line) => line.steps);
    expect(stdout).not.toContain('sk-shop');
    expect(steps.filter(({ kind }) => kind === 'tool')).toMatchObject([
      {
        name: 'look 1.1',
        state: 'done',
        arguments: { sku: 'A' },
        result: { key: '[redacted]', stock: 3 },
      },
      { name: 'fail 1.2', state: 'failed', result: 'closed' },
    ]);
  },
);

test('a remote child is waited for through an outage, and however slowly it answers', async () => {
  let looks = 0;
  const peer = await scriptedPeer(async (asked) => {
    if (asked.method === 'SendMessage') return asked.result({ task: taskIn('working') });
    if (++looks <= 8) return asked.response.destroy();
    await setTimeout(2200);
    asked.result(taskIn('completed', 'Built.'));
  });
  const subagents = { worker: remoteAt(peer.url, { pollInterval: 0.01 }) };
  const { send, model } = await served({ subagents }, [delegate(), 'ok']);
  await send('go');
  expect(model.sent().at(-1)).toBe('tool: Built.');
});

test.each([
  ['knows resends, and then refuses them', [{ uri: 'urn:a2a-troupe:idempotent-send:v1' }], 4],
  ['does not know resends', [], 1],
])('a send in doubt is put to the caller if the child %s', async (_, extensions, sends) => {
  const peer = await scriptedPeer(
    ({ response }) =>
      peer.asked.length === 1 ? response.destroy() : response.writeHead(403).end(),
    { capabilities: { extensions } },
  );
  const { send, model } = await served({ subagents: { worker: remoteAt(peer.url) } }, [delegate()]);
  expect(statusText(await send('go'))).toMatch(/worker was cut off.*reached/);
  const ids = peer.asked.map(({ params }) => params.message.messageId);
  expect([ids, model.requests.length]).toEqual([Array(sends).fill(ids[0]), 1]);
});

test('a remote child that failed with its own work in doubt is put to the caller', async () => {
  const { mcp, notes, cut } = await overHttp();
  const ofWorker = await startModel([call('hang')]);
  const lost = await startServer(ofWorker.profile({ mcp }));
  const timedOut = await serveSteps(({ step }) => step('pay', never, { timeoutMs: 1 }));
  const subagents = { lost: remoteAt(lost.url), late: remoteAt(timedOut.url) };
  const both = calls(['lost', { task: 'a' }], ['late', { task: 'b' }]);
  const { start, send, reaches } = await served({ subagents }, [both]);
  const { id } = await start('go');
  await expect.poll(notes).toContain('hanging');
  cut();
  expect(statusText(await reaches(id, 'input_required'))).toMatch(/lost was cut off.*unknown/);
  expect(statusText(await send('no', { taskId: id }))).toMatch(/late was cut off.*"pay"/);
});

test.each([
  ['made resumable', (child) => ({ child: { ...child, resumable: true } })],
  ['removed', () => ({})],
])('a child that is %s under a task fails it, and is not run again', async (_, change) => {
  let runs = 0;
  const child = { description: 'Plain', run: () => `run ${++runs}` };
  const replies = [delegate('child'), call('ask_caller', { question: 'More?' }), 'ok'];
  const { send, redeploy, model } = await served({ subagents: { child }, ask: true }, replies);
  const { id } = await send('go');
  const next = await redeploy(
    model.profile({ resumable: true, ask: true, subagents: change(child) }),
  );
  expect(statusText(await next.send('no', { taskId: id }))).toContain(
    'child was removed or became',
  );
  expect(runs).toBe(1);
});

test('an answer waits for a remote child that is down', async () => {
  let heard = 0;
  const worker = await serveSteps(({ ask }) =>
    ask('ok', approvalRequest('pay', 1)).then(() => `heard ${++heard}`),
  );
  const subagents = { worker: remoteAt(worker.url, { pollInterval: 0.01 }) };
  const { send, start, says, reaches, model } = await served({ subagents }, [delegate(), 'ok']);
  const { id } = await send('go');
  await worker.close();
  await start('yes', { taskId: id });
  await says(id, 'Waiting');
  await worker.redeploy(undefined, { port: Number(new URL(worker.url).port) });
  await reaches(id, 'completed');
  expect(model.sent().at(-1)).toBe('tool: heard 1');
});

test.each([
  ['yes', ['Do it', 'yes', 'yes'], 0],
  ['no', ['Do it', 'yes'], 1],
])(
  'when a child is cut off after its approval, a %s is about that turn alone',
  async (answer, turns, abandons) => {
    const [heard, abandon] = [[] as string[], vi.fn<() => void>()];
    function run({ text, inputRequired }: Turn) {
      if (heard.push(text) === 1) return inputRequired(approvalRequest('pay', 1), 'memo');
      return heard.length === 2 ? never() : 'Paid.';
    }
    const subagents = { child: { description: 'Plain', run, abandon } };
    const { send, start, crash } = await served({ subagents }, [delegate('child'), 'ok']);
    const { id } = await send('go');
    await start('yes', { taskId: id });
    await expect.poll(() => heard.length).toBe(2);
    const next = await crash();
    expect(statusText(await next.reaches(id, 'input_required'))).toContain(
      'your last answer again',
    );
    expect(stateOf(await next.send(answer, { taskId: id }))).toBe('completed');
    expect([heard, abandon.mock.calls.length]).toEqual([turns, abandons]);
  },
);

test('a question stays open while a remote sibling works', async () => {
  const done = deferred<string>();
  const worker = await startServer(() => done.promise);
  const child = resumable(async ({ ask }) => (await ask('check', 'Good?')).text);
  const both = calls(['worker', { task: 'a' }], ['child', { task: 'b' }]);
  const subagents = { child, worker: remoteAt(worker.url) };
  const { send, get, model } = await served({ subagents }, [both, 'ok']);
  const { id, status } = await send('go');
  await setTimeout(1500); // past the sibling's next look
  expect((await get(id)).status).toEqual(status);
  done.resolve('Built.');
  await send('fine', { taskId: id });
  expect(model.sent().slice(-2)).toEqual(['tool: Built.', 'tool: fine']);
});

test('a task that waits for approval loses no other task’s change to the state', async () => {
  const count = notingTool((_, { turn }) => (turn.state.n = (turn.state.n ?? 0) + 1)).tool;
  const fields = { tools: { count, pay: notingTool().tool }, approve: ['pay'] };
  const replies = [call('count'), call('pay'), call('count'), 'ok', 'ok', call('count'), 'ok'];
  const { send, model } = await served(fields, replies);
  const { id, contextId } = await send('first');
  await send('second', { contextId });
  expect(stateOf(await send('yes', { taskId: id }))).toBe('completed');
  await send('third', { contextId });
  expect(model.sent().at(-1)).toBe('tool: 3');
});

test('a child’s result that no step could record becomes an artifact', async () => {
  const run = () => 'x'.repeat(300_000);
  const subagents = {
    near: { description: 'Plain', run },
    far: remoteAt((await startServer(run)).url),
  };
  const both = calls(['near', { task: 'a' }], ['far', { task: 'b' }]);
  const { send, model } = await served({ subagents }, [both, 'ok'], { maxStepBytes: 200_000 });
  expect(resultText(await send('go'))).toBe('ok');
  expect(model.sent().slice(-2)).toEqual(Array(2).fill(expect.stringContaining('is stored')));
});

test('a retry that keeps its steps asks again after a blank reply', async () => {
  const { send } = await served({}, ['\n\n', 'ok']);
  const { id: taskId } = await send('go');
  const metadata = { 'urn:a2a-troupe:keep-steps:v1': { taskId } };
  expect(resultText(await send('go', { metadata }))).toBe('ok');
});
