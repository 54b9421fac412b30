import { expect, test } from 'vitest';
import { TASK_STATES } from '../../machines/protocol/a2a.js';
import { puppet } from '../support/puppet.js';
import { startRuntime } from '../support/runtime.js';
import { startServer } from '../support/server.js';

test('the operator sees who holds each session and who waits for what', async () => {
  const agent = puppet();
  const { runtime, start } = await startRuntime(agent, { maxConcurrency: 1 });
  const running = await start('one', { contextId: 'a' });
  const behind = await start('two', { contextId: 'a' });
  const slotless = await start('three', { contextId: 'b' });

  expect(runtime.operator.activity()).toMatchObject({
    slots: { size: 1, inUse: 1 },
    sessions: [
      { contextId: 'a', state: 'running', holder: running.id, queue: [behind.id] },
      { contextId: 'b', state: 'waiting', holder: null, queue: [slotless.id] },
    ],
  });
  expect(runtime.operator.actors()).toHaveLength(5);
  expect(await runtime.operator.store.tasks.principals()).toEqual(['user:alice']);
});

test('a task is listed under its ticket run, and moves when a follow-up names another', async () => {
  const { store, send } = await startRuntime({
    description: 'Asks once',
    run: (turn) => turn.memo ?? turn.inputRequired('?', 'done'),
  });
  const inRun = (ticketRunId: string) => ({ metadata: { 'outfitter-task/v1': { ticketRunId } } });
  const listed = async (ticketRunId: string) => {
    const filter = { scope: { ticketRunId }, states: TASK_STATES };
    const tasks = await store.tasks.list({ ...filter, order: 'newest', limit: 9 });
    return [await store.tasks.count(filter), ...tasks.map(({ taskId }) => taskId)];
  };
  await send('no run');
  const { id } = await send('first', inRun('run/1'));
  expect(await listed('run/1')).toEqual([1, id]);
  await send('second', { ...inRun('run/2'), taskId: id });
  expect([await listed('run/1'), await listed('run/2')]).toEqual([[0], [1, id]]);
});

test("a program's own inspector hears from task and session actors", async () => {
  const seen = new Set<string>();
  const inspect = (event) => void seen.add(event.actorRef.id.split(' ')[0]);
  await (await startServer(() => 'hi', { inspect })).send('hi');
  expect([...seen].sort()).toEqual(['session', 'task']);
});
