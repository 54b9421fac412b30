import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { puppet } from '../support/puppet.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';

const diskIsFull = () => Promise.reject(new Error('no space left on device'));

async function working(limits = {}) {
  const agent = puppet();
  const rig = await startRuntime(agent, limits);
  const answer = rig.send('work', { contextId: 'c' });
  answer.catch(() => {});
  const turn = await agent.turn('work');
  return { ...rig, agent, answer, turn, id: turn.taskId };
}

test('a simple task costs two commits, and the second holds result and checkpoint', async () => {
  const { send, store } = await startRuntime({ run: (turn) => ((turn.state.n = 1), 'done') });
  await send('go');
  expect(
    store.commits.map(({ task, events, checkpoint }) => [
      task.state,
      events.length,
      checkpoint?.state,
    ]),
  ).toEqual([
    ['TASK_STATE_WORKING', 2, undefined],
    ['TASK_STATE_COMPLETED', 2, { n: 1 }],
  ]);
});

test('the agent starts only after working is synced, and never if that fails', async () => {
  const agent = puppet();
  const { send, store, list } = await startRuntime(agent);
  const held = store.holdNext();
  const answer = send('work', { messageId: 'm' });
  await held.reached;
  await setImmediate();
  held.fail();
  await expect(answer).rejects.toThrow('nothing ran');
  expect([agent.turns, (await list()).totalSize]).toEqual([[], 0]);

  const retry = send('work', { messageId: 'm' });
  (await agent.turn('work')).end('done');
  expect(stateOf(await retry)).toBe('completed');
});

test('nobody hears of a result before it is synced', async () => {
  const { store, turn, answer, get, id } = await working();
  const held = store.holdNext();
  turn.end('done');
  await held.reached;
  expect(await Promise.race([answer, setImmediate('silent')])).toBe('silent');
  const meanwhile = await get(id);
  expect([stateOf(meanwhile), meanwhile.artifacts]).toEqual(['working', undefined]);
  held.pass();
  expect(resultText(await answer)).toBe('done');
});

test('a failed commit takes what came after it along, so no task completes with a hole', async () => {
  const { store, turn, answer } = await working();
  await turn.write('A');
  await turn.task();
  const held = store.holdNext();
  await turn.write('B');
  await held.reached;
  await turn.write('C');
  turn.remember('lost');
  turn.end();
  await setImmediate();
  held.fail();
  const task = await answer;
  expect([stateOf(task), resultText(task)]).toEqual(['failed', 'A']);
  expect(await store.sessions.history(turn)).toEqual([]);
});

test('a failed commit aborts the turn', async () => {
  const { store, turn, answer } = await working();
  store.holdNext().fail();
  turn.progress('half way');
  expect([stateOf(await answer), turn.signal.aborted]).toEqual(['failed', true]);
});

test('while nothing can be written, callers get errors; then the task is settled', async () => {
  const { store, turn, answer, id, runtime, send, get, clock, subscribe, cancel } = await working();
  const stream = await subscribe(id);
  store.beforeWrite = diskIsFull;
  turn.end('done');
  await expect(answer).rejects.toMatchObject({ reason: 'STORAGE_FAILED', taskId: id });
  const drain = async () => {
    for await (const events of stream) expect(events).toHaveLength(1);
  };
  await expect(drain()).rejects.toMatchObject({ taskId: id });
  await expect(cancel(id)).rejects.toMatchObject({ reason: 'STORAGE_FAILED' });
  await expect(send('more')).rejects.toThrow('cannot write to its storage');

  store.beforeWrite = () => {};
  await expect.poll(() => (clock.advance(250), runtime.refusal)).toBeUndefined();
  expect(statusText(await get(id))).toContain('could not store');
});

test('a session moves on only once the last commit of its task has settled', async () => {
  const { store, turn, start, agent } = await working();
  await start('next', { contextId: 'c' });
  const held = store.holdNext();
  turn.state.seen = true;
  turn.end();
  await held.reached;
  await start('elsewhere');
  await agent.turn('elsewhere');
  expect(agent.texts()).not.toContain('next');
  held.pass();
  expect((await agent.turn('next')).state).toEqual({ seen: true });
});

test('a cancel that meets a completion in flight loses to it', async () => {
  const { store, turn, cancel, id, answer } = await working();
  const held = store.holdNext();
  turn.end('done');
  await held.reached;
  const canceling = cancel(id);
  held.pass();
  await expect(canceling).rejects.toMatchObject({ reason: 'TASK_NOT_CANCELABLE' });
  expect(stateOf(await answer)).toBe('completed');
});

test('a late result cannot overwrite a canceled task', async () => {
  const { store, turn, cancel, id, answer } = await working();
  const held = store.holdNext();
  const canceling = cancel(id);
  await held.reached;
  turn.remember('late');
  turn.end('late');
  await setImmediate();
  held.pass();
  expect(await answer).toEqual(await canceling);
  expect([stateOf(await answer), resultText(await answer)]).toEqual(['canceled', '']);
  expect(await store.sessions.history(turn)).toEqual([]);
});

test('write waits only once the buffer is full', async () => {
  const { store, turn } = await working();
  const held = store.holdNext();
  await turn.write('a');
  await held.reached;
  await turn.write('b');
  const large = turn.write('c'.repeat(300_000));
  expect(await Promise.race([large, setImmediate('waits')])).toBe('waits');
  held.pass();
  await large;
});

test('a commit holds what it adds, whatever the task and session already hold', async () => {
  const { store, turn, answer, send, agent } = await working();
  turn.state.large = 'x'.repeat(100_000);
  turn.remember(turn.state.large);
  turn.progress(turn.state.large as string);
  await turn.write(turn.state.large as string);
  await turn.task();
  await turn.write('more');
  await turn.task();
  expect(JSON.stringify(store.commits.at(-1)).length).toBeLessThan(1000);
  turn.end();
  await answer;

  const second = send('again', { contextId: 'c' });
  const next = await agent.turn('again');
  next.remember('small');
  next.end();
  await second;
  expect(JSON.stringify(store.commits.at(-1)).length).toBeLessThan(1000);
});

test('the state is one value, so a turn that changes any of it writes all of it', async () => {
  const run = ({ state }) =>
    void Object.assign(state, { large: 'x'.repeat(100_000), n: (state.n ?? 0) + 1 });
  const { store, send } = await startRuntime({ run });
  for (const text of ['1', '2']) await send(text, { contextId: 'c' });
  expect(store.commits.at(-1)!.checkpoint!.state).toMatchObject({
    n: 2,
    large: expect.any(String),
  });
});

test('a webhook that cannot be stored or removed is a refusal to repeat', async () => {
  const notifier = { objectionTo() {}, notify: async () => {}, close: async () => {} };
  const { runtime, store, send } = await startRuntime({ run: () => 'done' }, { notifier });
  const { pushConfigs } = runtime.operations;
  const caller: any = { principal: 'user:alice' };
  const config = { taskId: (await send('go')).id, id: 'w', url: 'https://receiver.test/' };
  Object.assign(store.outbox, { put: diskIsFull, remove: diskIsFull });
  for (const act of ['create', 'delete'] as const) {
    await expect(pushConfigs[act](caller, config)).rejects.toMatchObject({
      reason: 'NOT_ACCEPTING_WORK',
    });
  }
});
