import { expect, test } from 'vitest';
import { puppet } from '../support/puppet.js';
import { message, stateOf } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

test('calls in one context run in order, and hold no slot while they wait', async () => {
  const agent = puppet();
  const server = await startServer(agent, { maxConcurrency: 2 });
  for (const text of ['1', '2', '3']) await server.start(text, { contextId: 'busy' });
  await server.start('other');
  await agent.turn('other');
  for (const text of ['1', '2', '3']) {
    const turn = await agent.turn(text);
    expect((await server.list({ contextId: 'busy', status: 'TASK_STATE_WORKING' })).totalSize).toBe(
      1,
    );
    turn.end();
  }
  expect(agent.texts()).toEqual(['1', 'other', '2', '3']);
});

test('slots go round the principals', async () => {
  const agent = puppet();
  const server = await startServer(agent, { maxConcurrency: 1, auth: TWO_CALLERS });
  for (const text of ['a1', 'a2', 'a3', 'a4']) await server.start(text);
  for (const text of ['b1', 'b2']) await server.bob.start(text);
  const order = ['a1', 'a2', 'b1', 'a3', 'b2', 'a4'];
  for (const text of order) (await agent.turn(text)).end();
  expect(agent.texts()).toEqual(order);
});

test('a pause frees the session and the slot', async () => {
  const server = await startServer((turn) => turn.inputRequired('?'), { maxConcurrency: 1 });
  const { contextId } = await server.send('a');
  expect(stateOf(await server.send('b', { contextId }))).toBe('input_required');
});

test('a working, a queued and a paused task are all canceled, and only the first ever ran', async () => {
  const agent = puppet();
  const server = await startServer(agent);
  const paused = await server.start('pause', { contextId: 'c' });
  const pausing = await agent.turn('pause');
  pausing.end(pausing.inputRequired('?'));
  const running = await server.start('run', { contextId: 'c' });
  const queued = await server.start('queued', { contextId: 'c' });
  const turn = await agent.turn('run');
  for (const { id } of [queued, paused, running]) {
    const canceled = await server.cancel(id);
    expect([stateOf(canceled), await server.cancel(id)]).toEqual(['canceled', canceled]);
  }
  expect(turn.signal.aborted).toBe(true);
  turn.end();
  await server.start('after', { contextId: 'c' });
  await agent.turn('after');
  expect(agent.texts()).toEqual(['pause', 'run', 'after']);
});

test('a message to a submitted, working or finished task is refused', async () => {
  const agent = puppet();
  const server = await startServer(agent, { maxConcurrency: 1 });
  const [working, submitted] = [await server.start('a'), await server.start('b')];
  const refusalOf = async ({ id }) => (await server.trySend('more', { taskId: id })).error;
  expect(await refusalOf(working)).toMatchObject({
    code: -32004,
    message: expect.stringContaining('working'),
  });
  expect((await refusalOf(submitted)).code).toBe(-32004);
  (await agent.turn('a')).end();
  await server.reaches(working.id, 'completed');
  expect((await refusalOf(working)).code).toBe(-32004);
  expect((await server.call('CancelTask', { id: working.id })).error.code).toBe(-32002);
  expect(agent.texts()).not.toContain('more');
});

test('of two answers to one pause, one starts a turn', async () => {
  const server = await startServer((turn) => (turn.memo ? 'done' : turn.inputRequired('?', 1)));
  const { id } = await server.send('ask');
  const answers = await Promise.all(['a', 'b'].map((text) => server.trySend(text, { taskId: id })));
  expect(answers.filter(({ result }) => result)).toHaveLength(1);
  expect((await server.get(id)).history).toHaveLength(3);
});

test("a follow-up must name its task's own context", async () => {
  const server = await startServer((turn) => turn.inputRequired('?'));
  const { id } = await server.send('ask');
  const { error } = await server.trySend('yes', { taskId: id, contextId: 'other' });
  expect(error).toMatchObject({
    code: -32602,
    message: expect.stringContaining('message.contextId'),
  });
});

test('past its half of --max-pending-tasks a principal gets 429 and no task', async () => {
  const server = await startServer(puppet(), { maxPendingTasks: 4, auth: TWO_CALLERS });
  const { id } = await server.start('1');
  await server.start('2');
  const { status, headers } = await server.trySend('3');
  expect([status, headers.get('retry-after'), (await server.list()).totalSize]).toEqual([
    429,
    '1',
    2,
  ]);
  await server.bob.start('others are served');
  await server.cancel(id);
  await server.start('there is room again');
});

test('past --max-streams a streaming send gets 429 and no task', async () => {
  const server = await startServer(puppet(), { maxStreams: 1 });
  const open = await server.stream('1');
  const { task } = (await open.next()).result;
  expect((await server.call('SendStreamingMessage', { message: message('2') })).status).toBe(429);
  expect((await server.list()).totalSize).toBe(1);
  await open.close();
  await expect.poll(() => server.subscribe(task.id).then(() => 'open', String)).toBe('open');
});

test('with no task or session that may be dropped, a send gets 429', async () => {
  for (const limit of ['maxTasks', 'maxTasksPerPrincipal', 'maxSessions']) {
    const server = await startServer((turn) => turn.inputRequired('?'), { [limit]: 1 });
    const { id } = await server.send('paused');
    expect((await server.trySend('refused')).status).toBe(429);
    await server.cancel(id);
    expect(stateOf(await server.send('admitted'))).toBe('input_required');
  }
});

test('retention never takes a task from under the caller who waits for it', async () => {
  const server = await startServer((turn) => turn.text, { maxTasks: 3 });
  const client = async () => {
    const reasons: string[] = [];
    for (let i = 0; i < 25; i++) reasons.push((await server.trySend('x')).reason ?? 'answered');
    return reasons;
  };
  const outcomes = new Set((await Promise.all(Array.from({ length: 8 }, client))).flat());
  outcomes.delete('LIMIT_REACHED');
  expect([...outcomes]).toEqual(['answered']);
});

test("one of several principals cannot take every slot, so another's quick task runs at once", async () => {
  const agent = puppet();
  const server = await startServer(agent, { auth: TWO_CALLERS });
  await Promise.all(Array.from({ length: 64 }, (_, index) => server.start(`long ${index}`)));
  await server.bob.start('quick');
  await agent.turn('quick');
  expect(agent.turns).toHaveLength(56 + 1);
});
