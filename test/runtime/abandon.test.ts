import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { rebind } from '../../index.js';
import { askForData } from '../support/ask-for-data.js';
import { newStateDir } from '../support/files.js';
import { puppet } from '../support/puppet.js';
import { message, stateOf } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';
import { startServer } from '../support/server.js';

function holder() {
  const released: unknown[] = [];
  return {
    released,
    description: 'Holds something while it waits',
    run: (turn) => (turn.memo ? 'done' : turn.inputRequired('?', turn.text)),
    abandon: (memo) => void released.push(memo),
  };
}

test('the agent hears once of a pause that is canceled or expires, never of an answered one', async () => {
  const agent = holder();
  const { send, cancel, clock } = await startRuntime(agent, { pauseTimeoutMs: 1000 });
  const [answered, canceled] = [
    await send('answered'),
    await send('canceled'),
    await send('expired'),
  ];
  await send('yes', { taskId: answered.id });
  await cancel(canceled.id);
  await cancel(canceled.id);
  clock.advance(1000);
  await expect.poll(() => agent.released).toEqual(['canceled', 'expired']);
});

test('a pause is abandoned when its answer is canceled before the agent sees it', async () => {
  const [agent, { released, abandon }] = [puppet(), holder()];
  const { start, get, cancel } = await startRuntime({ ...agent, abandon }, { maxConcurrency: 1 });
  const { id } = await start('first');
  const turn = await agent.turn('first');
  turn.end(turn.inputRequired('?', 'held'));
  await expect.poll(async () => (await get(id)).status.state).toContain('INPUT');
  await start('takes the slot');
  await start('yes', { taskId: id });
  await cancel(id);
  await expect.poll(() => released).toEqual(['held']);
});

test('a memo that cannot be read is not blamed on the agent', async () => {
  const agent = holder();
  const { send, cancel, store, logged } = await startRuntime(agent);
  const { id } = await send('held');
  store.tasks.carry = () => Promise.reject(new Error('disk error'));
  await cancel(id);
  await expect
    .poll(() => logged.filter(({ level }) => level === 'error'))
    .toMatchObject([{ taskId: id, msg: expect.stringContaining('abandon() was not called') }]);
  expect(agent.released).toEqual([]);
});

test('a pause from before a restart is abandoned too, and a throw there is only logged', async () => {
  const stateDir = newStateDir();
  const before = await startServer(holder(), { stateDir });
  const { id } = await before.send('old');
  await before.close();
  const abandon = (memo) => Promise.reject(new Error(`cannot release ${memo}`));
  const after = await startServer({ ...holder(), abandon }, { stateDir });
  expect((await after.cancel(id)).status.state).toBe('TASK_STATE_CANCELED');
  await expect.poll(() => JSON.stringify(after.logged)).toContain('cannot release old');
});

test('a pause is abandoned when its answer asks for a schema that cannot be used', async () => {
  const agent = holder();
  const server = await startServer(agent);
  const { id } = await server.send('held');
  const { metadata, extensions } = askForData({ type: 'no such type' });
  const answer = { message: message('yes', { taskId: id, extensions }), metadata };
  expect(stateOf((await server.result('SendMessage', answer)).task)).toBe('failed');
  await expect.poll(() => agent.released).toEqual(['held']);
});

test("a pause is abandoned when its answer's write fails, or its own", async () => {
  const agent = holder();
  const { send, store } = await startRuntime(agent);
  const { id } = await send('answered');
  store.holdNext().fail();
  await expect(send('yes', { taskId: id })).rejects.toMatchObject({ reason: 'STORAGE_FAILED' });
  store.beforeWrite = (commit) => commit?.carry && Promise.reject(new Error('disk error'));
  expect(stateOf(await send('never stored'))).toBe('failed');
  await expect.poll(() => agent.released).toEqual(['answered', 'never stored']);
});

test('a pause that is too large to store is abandoned', async () => {
  const agent = holder();
  const run = (turn) => ((turn.state.large = turn.text), agent.run(turn));
  const { send } = await startRuntime({ ...agent, run }, { maxCheckpointBytes: 5 });
  expect(stateOf(await send('too long'))).toBe('failed');
  await expect.poll(() => agent.released).toEqual(['too long']);
});

test('rebind has abandoned the pauses that it fails by the time that it returns', async () => {
  const [agent, stateDir] = [holder(), newStateDir()];
  const server = await startServer(agent, { stateDir });
  await server.send('held');
  await server.close();
  const abandon = (memo) => setTimeout(1200).then(() => agent.abandon(memo));
  await rebind({ ...agent, version: '2', abandon }, { stateDir, paused: 'fail' });
  expect(agent.released).toEqual(['held']);
});

test('rebind abandons a pause whose answer was kept in a queue, and names what it could not release', async () => {
  const [agent, stateDir] = [puppet(), newStateDir()];
  const server = await startServer(agent, { stateDir, keepQueued: true, maxConcurrency: 1 });
  const { id } = await server.start('ask');
  const turn = await agent.turn('ask');
  turn.end(turn.inputRequired('?', 'held'));
  await server.reaches(id, 'input_required');
  await server.start('takes the slot');
  await server.start('yes', { taskId: id });
  await server.close({ graceMs: 0 });
  const changed = { ...agent, version: '2', abandon: (memo) => Promise.reject(new Error(memo)) };
  await expect(rebind(changed, { stateDir })).rejects.toThrow('--keep-paused');
  expect(await rebind(changed, { stateDir, paused: 'fail' })).toMatchObject({
    pausedTasks: 1,
    unreleased: [id],
  });
});

test('an abandon that is false is none, to a server and to rebind', async () => {
  const [agent, stateDir] = [{ ...holder(), abandon: false as never }, newStateDir()];
  const server = await startServer(agent, { stateDir });
  await server.cancel((await server.send('canceled')).id);
  await server.send('held');
  await server.close();
  expect.soft(server.logged.filter(({ level }) => level === 'error')).toEqual([]);
  const rebound = await rebind({ ...agent, version: '2' }, { stateDir, paused: 'fail' });
  expect([rebound.pausedTasks, rebound.unreleased]).toEqual([1, undefined]);
});
