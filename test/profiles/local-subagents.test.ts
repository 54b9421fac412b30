import { once } from 'node:events';
import { expect, test } from 'vitest';
import { BookingExecutor, card } from '../../examples/sdk-executor.js';
import { approvalRequest, fromExecutor } from '../../index.js';
import { newStateDir } from '../support/files.js';
import { answerWith, call, calls, notingTool, serveProfile, startModel } from '../support/model.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';

const delegate = (task = 'Do it') => call('worker', { task });
const withWorker = (run) => ({ subagents: { worker: { description: 'Works', run } } });

test('a child gets only the task, needs no slot, and its progress and tokens show in the parent', async () => {
  const usage = { prompt_tokens: 10, completion_tokens: 1, total_tokens: 11 };
  const child = await startModel([
    { ...call('dig'), usage },
    { content: 'Gold.', usage },
  ]);
  const worker = child.profile({
    name: 'worker',
    instructions: 'Dig.',
    tools: { dig: notingTool().tool },
  });
  const replies = [
    { ...delegate('Find gold'), usage },
    { content: 'Rich!', usage },
  ];
  const server = await serveProfile({ instructions: 'Lead.', subagents: [worker] }, replies, {
    maxConcurrency: 1,
  });
  const events = await (await server.stream('Make me rich')).all();

  expect(child.sent(0)).toEqual(['system: Dig.', 'user: Find gold']);
  expect(server.model.sent().at(-1)).toBe('tool: Gold.');
  expect(JSON.stringify(events)).toContain('worker: Calling dig');
  const { tasks } = await server.list({ includeArtifacts: true });
  expect(tasks.map((task) => [resultText(task), task.metadata.usage.totalTokens])).toEqual([
    ['Rich!', 44],
  ]);
});

test("children work side by side, and see nothing of the parent's history", async () => {
  const waiting: (() => void)[] = [];
  async function meet(turn) {
    await new Promise<void>(
      (resolve) => waiting.push(resolve) === 2 && waiting.forEach((go) => go()),
    );
    turn.remember('private');
    return `${turn.text} ${(await turn.history()).length}`;
  }
  const both = calls(['worker', { task: 'a' }], ['worker', { task: 'b' }]);
  const server = await serveProfile({ ...withWorker(meet), history: true }, ['Hi.', both, 'ok']);
  for (const text of ['Hello', 'go']) await server.send(text, { contextId: 'c' });
  expect(server.model.sent().slice(-2)).toEqual(['tool: a 1', 'tool: b 1']);
});

test("a final schema becomes the child's response format, and the result must fit it", async () => {
  const child = await startModel(['{}', '{"n":2}']);
  const wanted = call('worker', {
    task: 'Count',
    final_schema: { type: 'object', required: ['n'] },
  });
  const server = await serveProfile({ subagents: { worker: child.profile() } }, [
    wanted,
    wanted,
    'ok',
  ]);
  await server.send('go');
  expect(child.requests[0].response_format.json_schema.schema.required).toEqual(['n']);
  expect(server.model.sent(1).at(-1)).toContain('result.n is required');
  expect(server.model.sent(2).at(-1)).toBe('tool: {"n":2}');
});

test("a child's question goes to the parent's model, and can be answered once", async () => {
  const child = await startModel([call('ask_caller', { question: 'Which?' }), 'Took blue.']);
  const again = (request) => answerWith('Red')({ messages: request.messages.slice(0, -2) });
  const replies = [delegate(), answerWith('Blue'), again, 'Done.'];
  const server = await serveProfile(
    { subagents: { worker: child.profile({ ask: true }) } },
    replies,
  );
  expect(resultText(await server.send('go'))).toBe('Done.');
  expect(server.model.sent(1).at(-1)).toContain('Which?');
  expect(child.sent().at(-1)).toBe('tool: Blue');
  expect(server.model.sent(2).at(-1)).toBe('tool: Took blue.');
  expect(server.model.sent(3).at(-1)).toContain('no subagent is waiting');
});

test("a grandchild's approval goes to the caller across a restart, and no model sees it", async () => {
  const { tool, ran } = notingTool();
  const low = await startModel([call('drop', { table: 't' }), 'Dropped.']);
  const middle = await startModel([call('dba', { task: 'Drop t' }), 'It is gone.']);
  const dba = low.profile({ tools: { drop: tool }, approve: ['drop'] });
  const profile = { subagents: { worker: middle.profile({ subagents: { dba } }) } };
  const options = { stateDir: newStateDir() };
  const first = await serveProfile(profile, [delegate()], options);
  const { id: taskId, ...paused } = await first.send('go');
  expect(statusText(paused)).toMatch(/^worker: dba: Run drop.*"table": "t"/s);
  await first.close();

  const server = await serveProfile(profile, ['Done.'], options);
  expect([stateOf(await server.send('hmm', { taskId })), ran]).toEqual(['input_required', []]);
  expect(resultText(await server.send('yes', { taskId }))).toBe('Done.');
  expect(ran).toEqual([{ table: 't' }]);
  expect([server.model, middle].map((model) => model.sent().slice(2))).toEqual([
    ['tool: It is gone.'],
    ['tool: Dropped.'],
  ]);
});

test('a hand-written child can ask for approval, and hears a plain yes or no', async () => {
  const run = (turn) =>
    turn.memo ? `heard ${turn.text}` : turn.inputRequired(approvalRequest('deploy', {}), 1);
  const server = await serveProfile(withWorker(run), [delegate(), 'ok']);
  await server.send('Denied.', { taskId: (await server.send('go')).id });
  expect(server.model.sent().at(-1)).toBe('tool: heard no');
});

test("a child's need for authorisation goes to the caller, whose answer no model sees", async () => {
  const run = (turn) =>
    turn.memo ? `in: ${turn.text === 'code-123'}` : turn.authRequired('Sign in', 1);
  const server = await serveProfile(withWorker(run), [delegate(), 'ok']);
  const paused = await server.send('go');
  expect([stateOf(paused), statusText(paused)]).toEqual(['auth_required', 'worker: Sign in']);
  await server.send('code-123', { taskId: paused.id });
  expect(server.model.sent().at(-1)).toBe('tool: in: true');
  expect(JSON.stringify(server.model.requests)).not.toMatch(/code-123|Sign in/);
});

test("a child's failure or refusal is told to the parent's model", async () => {
  const run = (turn) =>
    turn.text === 'a' ? Promise.reject(new Error('it broke')) : turn.reject('not mine');
  const server = await serveProfile(withWorker(run), [delegate('a'), delegate('b'), 'Sorry.']);
  expect(resultText(await server.send('go'))).toBe('Sorry.');
  expect([1, 2].map((at) => server.model.sent(at).at(-1))).toEqual([
    'tool: it broke',
    'tool: it declined: not mine',
  ]);
});

test('cancelling the parent aborts the child', async () => {
  const seen: string[] = [];
  const run = async ({ signal }) => (
    seen.push('started'),
    await once(signal, 'abort'),
    seen.push('aborted')
  );
  const server = await serveProfile(withWorker(run), [delegate()]);
  const { id } = await server.start('go');
  await expect.poll(() => seen).toEqual(['started']);
  await server.cancel(id);
  await expect.poll(() => seen).toEqual(['started', 'aborted']);
});

test("a child's task holds its own messages and outputs, and none of its parent's", async () => {
  const seen: any[] = [];
  async function run(turn) {
    seen.push(await turn.task());
    await turn.artifact({ name: 'draft', parts: [{ text: 'Sketch' }] });
    return turn.memo ? 'Painted' : turn.inputRequired('Which?', 1);
  }
  const replies = [{ content: 'A remark.', ...delegate('Paint') }, answerWith('Blue'), 'ok'];
  await (await serveProfile(withWorker(run), replies)).send('Between you and me');
  expect(seen[1].history.map(({ role, parts }) => `${role} ${parts[0].text}`)).toEqual([
    'ROLE_USER Paint',
    'ROLE_AGENT Which?',
    'ROLE_USER Blue',
  ]);
  expect(seen[1].artifacts).toMatchObject([{ name: 'draft', parts: [{ text: 'Sketch' }] }]);
  expect(JSON.stringify(seen)).not.toMatch(/Between you|remark/);
});

test("an executor that publishes its task again does not take its parent's words for its own", async () => {
  const worker = fromExecutor(new BookingExecutor(), card);
  const replies = [{ content: 'A remark.', ...delegate('A table') }, answerWith('4'), 'ok'];
  const server = await serveProfile({ subagents: { worker } }, replies);
  await server.send('go');
  expect(server.model.sent().at(-1)).toBe('tool: Booked\nA table for 4');
});

test("the chunks of a child's artifact are joined as they were written", async () => {
  async function run({ artifact }) {
    await artifact({ name: 'poem', parts: [{ text: 'Hel' }] });
    await artifact({ name: 'poem', parts: [{ text: 'lo' }], append: true });
  }
  const server = await serveProfile(withWorker(run), [delegate(), 'ok']);
  await server.send('go');
  expect(server.model.sent().at(-1)).toBe('tool: Hello');
});

test('a child that has taken up its pause is not told to abandon it', async () => {
  const seen: string[] = [];
  async function run({ memo, inputRequired, signal }) {
    if (!memo) return inputRequired(approvalRequest('deploy', {}), 'lock');
    seen.push('resumed');
    await once(signal, 'abort');
    throw signal.reason;
  }
  const worker = { description: 'Works', run, abandon: () => seen.push('abandoned') };
  const server = await serveProfile({ subagents: { worker } }, [delegate()]);
  const { id: taskId } = await server.send('go');
  await server.start('yes', { taskId });
  await expect.poll(() => seen).toEqual(['resumed']);
  await server.cancel(taskId);
  await server.close();
  expect(seen).toEqual(['resumed']);
});

test('a child with two parents is closed once', async () => {
  const closed: string[] = [];
  const worker = { description: 'Works', run() {}, close: () => closed.push('worker') };
  const deputy = (await startModel()).profile({ subagents: { worker } });
  await (await serveProfile({ subagents: { worker, deputy } }, [])).close();
  expect(closed).toEqual(['worker']);
});
