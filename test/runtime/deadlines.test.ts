import { expect, test } from 'vitest';
import { puppet } from '../support/puppet.js';
import { stateOf, statusText } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';

const DAY = 86_400_000;

test('a turn that outruns --turn-timeout fails and is aborted', async () => {
  const agent = puppet();
  const { send, clock } = await startRuntime(agent, { turnTimeoutMs: 1000 });
  const answer = send('slow');
  const { signal } = await agent.turn('slow');
  clock.advance(999);
  expect(signal.aborted).toBe(false);
  clock.advance(1);
  expect([statusText(await answer), signal.aborted]).toEqual([
    expect.stringContaining('--turn-timeout'),
    true,
  ]);
});

test('a pause fails after thirty days, each on its own day', async () => {
  const { send, get, clock } = await startRuntime({ run: (turn) => turn.inputRequired('?') });
  const first = await send('a');
  clock.advance(DAY);
  const second = await send('b');
  clock.advance(29 * DAY);
  await expect.poll(async () => statusText(await get(first.id))).toContain('--pause-timeout');
  expect(stateOf(await get(second.id))).toBe('input_required');
  await expect.poll(async () => (clock.advance(DAY), stateOf(await get(second.id)))).toBe('failed');
});

test('an agent that ignores its signal frees its slot after 5 s, but not its session', async () => {
  const agent = puppet();
  const { start, send, cancel, clock, get } = await startRuntime(agent, { maxConcurrency: 1 });
  const stuck = await start('stuck', { contextId: 'c' });
  const turn = await agent.turn('stuck');
  const behind = send('behind', { contextId: 'c' });
  const elsewhere = await start('elsewhere');
  await cancel(stuck.id);
  clock.advance(4999);
  expect(stateOf(await get(elsewhere.id))).toBe('submitted');

  clock.advance(1);
  (await agent.turn('elsewhere')).end();
  expect(statusText(await behind)).toContain(stuck.id);
  expect(statusText(await send('later', { contextId: 'c' }))).toContain(stuck.id);

  turn.end();
  await get(stuck.id).then(() => start('unblock'));
  (await agent.turn('unblock')).end();
  await start('afterwards', { contextId: 'c' });
  await agent.turn('afterwards');
  expect(agent.texts()).not.toContain('behind');
});

test('a resend runs nothing for the dedupe window after its task is dropped', async () => {
  let runs = 0;
  const { send, clock } = await startRuntime({ run: () => runs++ }, { maxTasks: 1 });
  await send('a', { messageId: 'a' });
  await send('b');
  clock.advance(DAY - 1);
  await expect(send('a', { messageId: 'a' })).rejects.toMatchObject({ reason: 'TASK_NOT_FOUND' });
  expect(runs).toBe(2);
  clock.advance(1);
  await send('a', { messageId: 'a' });
  expect(runs).toBe(3);
});
