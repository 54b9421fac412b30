import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { approvalRequest } from '../../index.js';
import { approvalsOf } from '../../transport/console/approvals.js';
import { Titles } from '../../transport/console/titles.js';
import { troupe } from '../support/command.js';
import { lineage, serveWithConsole, troupeInspect } from '../support/console.js';
import { folder, newStateDir } from '../support/files.js';
import { startReceiver } from '../support/receiver.js';
import { message, resultText } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';

test('tasks are filtered by state, principal, context and ticket run', async () => {
  const { send, bob, read } = await serveWithConsole();
  await send('one', { contextId: 'shared', ...lineage({ ticketRunId: 'run 7' }) });
  await send('ask two');
  await bob.send('ask three', { contextId: 'shared' });
  await bob.send('four', lineage({ ticketRunId: 'run 7' }));
  const titles = async (query) => (await read('tasks', query)).tasks.map(({ title }) => title);

  expect(await titles({})).toEqual(['four', 'ask three', 'ask two', 'one']);
  expect(await titles({ state: 'input_required' })).toEqual(['ask three', 'ask two']);
  expect(await titles({ principal: 'user:bob' })).toEqual(['four', 'ask three']);
  expect(await titles({ principal: ' bob ' })).toEqual(['four', 'ask three']);
  expect(await titles({ principal: 'ob' })).toEqual([]);
  expect(await titles({ context: 'shared' })).toEqual(['ask three', 'one']);
  expect(await titles({ context: 'shared', principal: 'user:alice' })).toEqual(['one']);
  expect(await titles({ ticketRun: 'run 7' })).toEqual(['four', 'one']);
  const { counts } = await read('tasks', { context: 'shared', state: 'completed' });
  expect(counts.filter(([, count]) => count > 0)).toEqual([
    ['TASK_STATE_INPUT_REQUIRED', 1],
    ['TASK_STATE_COMPLETED', 1],
  ]);
});

test('the pages of a context that two principals use hold each task once', async () => {
  const server = await serveWithConsole();
  const sends = Array.from({ length: 120 }, (_, n) =>
    (n % 3 ? server : server.bob).send(`${n}`, { contextId: 'c' }),
  );
  const sent = (await Promise.all(sends)).map(({ id }) => id);
  const pages: string[][] = [];
  for (let before = '', last; before !== undefined;) {
    const { tasks, older, newer } = await server.read('tasks', { context: 'c', before });
    expect(newer).toBe(last);
    last = before;
    pages.push(tasks.map(({ taskId }) => taskId));
    before = older;
  }
  expect(pages.map(({ length }) => length)).toEqual([50, 50, 20]);
  expect(new Set(pages.flat())).toEqual(new Set(sent));
});

test('a query that makes no sense is refused with its cause', async () => {
  const { urlOf, act } = await serveWithConsole();
  const answer = async (response: Response) => `${response.status} ${await response.text()}`;
  const ask = async (name, query) => answer(await fetch(urlOf(`api/${name}`, query)));
  expect(await ask('tasks', { state: 'done' })).toMatch(/^400 state must be one of .* not "done"/);
  expect(await ask('tasks', { before: 'noon' })).toMatch(/^400 before must be/);
  expect(await ask('tasks', { ticketRun: 'a', context: 'b' })).toMatch(/^400 ticketRun cannot be/);
  expect(await ask('task', { task: 'x'.repeat(5000) })).toMatch(/^404 task "x+…" was not found/);
  expect(await answer(await act('send', {}))).toMatch(/^400 message is required/);
});

test('an agent that will not stop is shown in its session and on its task', async () => {
  const server = await serveWithConsole();
  const { start, cancel, read } = server;
  const hung = await start('hang', { contextId: 'c' });
  await server.reaches(hung.id, 'working');
  await cancel(hung.id);
  await expect
    .poll(async () => (await read('sessions')).sessions)
    .toMatchObject([{ state: 'stuck', holder: { taskId: hung.id } }]);
  expect((await read('task', { task: hung.id })).wait).toEqual({ for: 'agent' });
  const done = await server.send('hello');
  expect((await read('task', { task: done.id })).wait).toBeUndefined();
});

test('the sessions that hold the slots are shown, however many wait for one', async () => {
  const server = await serveWithConsole(['--max-concurrency', '1']);
  const { id } = await server.start('hold');
  await server.reaches(id, 'working');
  await Promise.all(Array.from({ length: 101 }, () => server.start('hold')));
  const { sessions, busy } = await server.read('sessions');
  expect([sessions.length, busy]).toEqual([100, 102]);
  expect(sessions[0]).toMatchObject({ state: 'running', holder: { taskId: id } });
});

test('an answer that is sent twice from the console runs once', async () => {
  const { bob, act } = await serveWithConsole();
  const { id } = await bob.send('ask Which?');
  const answer = { message: message('this one', { taskId: id }) };
  for (const _ of [1, 2]) expect(await (await act('send', answer)).json()).toEqual({ taskId: id });
  const task = await bob.reaches(id, 'completed');
  expect([resultText(task), task.history.length]).toEqual(['user:bob said this one', 3]);
});

test('the operator sees which role a task waits for, and can cancel it but not answer', async () => {
  const source = `import { approvalRequest } from 'a2a-troupe';
    const run = (turn) => turn.inputRequired(approvalRequest('pay', 7, { role: 'finance' }));
    export default { description: 'Asks', run };`;
  const agent = join(folder({ 'agent.mjs': source }), 'agent.mjs');
  const { bob, act, read } = await serveWithConsole([], undefined, agent);
  const { id } = await bob.send('x');
  expect((await read('task', { task: id })).wait).toMatchObject({ role: 'finance' });
  const refusal = await act('send', { message: message('yes', { taskId: id }) });
  expect(await refusal.text()).toContain('asks someone else who has the role');
  await act('cancel', { id });
  await bob.reaches(id, 'canceled');
});

test('a question for a role is found behind more paused tasks than one page looks through', async () => {
  const { runtime, send } = await startRuntime({
    description: 'Asks',
    run: ({ text, inputRequired }) =>
      inputRequired(text === 'pay' ? approvalRequest('pay', {}, { role: 'finance' }) : 'Sure?'),
  });
  for (const text of ['a', 'b', 'c', 'pay']) await send(text);
  const { store } = runtime.operator;
  const titles = new Titles({ name: '', store: () => store });
  const pageAfter = (after = '') => approvalsOf(store, titles, new URLSearchParams({ after }), 3);
  const first = await pageAfter();
  expect(first.approvals).toEqual([]);
  expect(await pageAfter(first.later)).toEqual({
    approvals: [expect.objectContaining({ title: 'pay', role: 'finance' })],
  });
});

test('with --lenient too, a new message in a context answers no question there', async () => {
  const { act, read } = await serveWithConsole(['--lenient']);
  const send = async (text: string): Promise<any> =>
    (await act('send', { message: message(text, { contextId: 'c' }) })).json();
  const { taskId: task } = await send('ask Drop the database?');
  await expect.poll(async () => (await read('task', { task })).wait?.for).toBe('caller');
  expect((await send('yes')).taskId).not.toBe(task);
});

test("a webhook's credentials are in nothing that the console serves", async () => {
  const { result, read } = await serveWithConsole(['--push', '--push-allow', '127.0.0.1']);
  const { url } = await startReceiver();
  const taskPushNotificationConfig = {
    url,
    token: 'hook-token',
    authentication: { scheme: 'Bearer', credentials: 'hook-credentials' },
  };
  const { task } = await result('SendMessage', {
    message: message('ask Ready?'),
    configuration: { taskPushNotificationConfig },
  });
  const views = ['overview', 'tasks', 'task', 'log', 'sessions', 'approvals', 'principals'];
  const served = JSON.stringify(
    await Promise.all(views.map((name) => read(name, { task: task.id }))),
  );
  expect(served).toContain('Ready?');
  expect(served).not.toMatch(/hook-/);
});

test('troupe inspect reads a stopped server’s tasks, and can change none', async () => {
  const stateDir = newStateDir();
  const server = await serveWithConsole(['--state-dir', stateDir]);
  const paused = await server.send('ask Ready?');
  const held = await server.start('hold');
  await server.reaches(held.id, 'working');
  await server.kill('SIGKILL');
  const data = () => readFileSync(join(stateDir, 'data.mdb'));
  const before = data();

  const { read, act, urlOf } = await troupeInspect(stateDir);
  expect(await read('overview')).toEqual({
    subject: stateDir,
    now: expect.any(Number),
    hasReplicas: false,
  });
  expect(await read('task', { task: held.id })).toMatchObject({
    state: 'TASK_STATE_WORKING',
    wait: { for: 'server' },
  });
  expect((await act('cancel', { id: paused.id })).status).toBe(404);
  expect((await act('retry', { id: paused.id })).status).toBe(404);
  expect((await act('send', { message: message('hello') })).status).toBe(404);
  expect((await fetch(urlOf('api/tasks', { token: server.token }))).status).toBe(401);
  expect(data().equals(before)).toBe(true);
});

test('troupe inspect reads a backup', async () => {
  const [stateDir, backup] = [newStateDir(), newStateDir()];
  const { send } = await serveWithConsole(['--state-dir', stateDir]);
  await send('before');
  expect(await troupe(['state', 'backup', stateDir, backup])).toMatchObject({ code: 0 });
  await send('after');
  const { tasks } = await (await troupeInspect(backup)).read('tasks');
  expect(tasks.map(({ title }) => title)).toEqual(['before']);
});

test('troupe inspect names a folder that holds no state', async () => {
  const path = folder();
  const { code, stderr } = await troupe(['inspect', path]);
  expect([code, stderr]).toEqual([1, expect.stringContaining(`${path} is not a state directory`)]);
});
