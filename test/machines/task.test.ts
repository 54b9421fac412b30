import { expect, test } from 'vitest';
import { createActor } from 'xstate';
import { taskChart } from '../../machines/task.js';

function actorAfter(events: object[], snapshot?) {
  const effects: string[] = [];
  const actor = createActor(taskChart.provide({ delays: { turnTimeout: 60_000 } }), { snapshot });
  actor.on('*', (effect) => effects.push(effect.type === 'status' ? effect.state : effect.type));
  actor.start();
  for (const event of events) actor.send({ note: {}, outputs: [], ...event } as any);
  const persisted = actor.getPersistedSnapshot();
  const { value, status } = actor.getSnapshot();
  actor.stop();
  return { effects, value, status, persisted };
}

const toRunning = [{ type: 'message' }, { type: 'start' }, { type: 'committed' }];
const toPause = (type: string) => [...toRunning, { type, turn: 1 }];

test("only the store's acknowledgement runs the turn", () => {
  expect(actorAfter(toRunning.slice(0, 2)).effects).toEqual([
    'TASK_STATE_SUBMITTED',
    'TASK_STATE_WORKING',
  ]);
  expect(actorAfter(toRunning).effects.at(-1)).toBe('runTurn');
});

test('a restored running task does not run its turn again', () => {
  const snapshot = JSON.parse(JSON.stringify(actorAfter(toRunning).persisted));
  const { effects } = actorAfter([{ type: 'committed' }, { type: 'interrupt' }], snapshot);
  expect(effects).toEqual(['endTurn', 'TASK_STATE_FAILED']);
});

test.each([
  'progress',
  'annotate',
  'output',
  'complete',
  'askForInput',
  'askForAuth',
  'reject',
  'fail',
])('%s from an earlier turn is dropped', (type) => {
  const secondTurn = [...toPause('askForInput'), ...toRunning];
  const { effects } = actorAfter(secondTurn);
  expect(actorAfter([...secondTurn, { type, turn: 1 }]).effects).toEqual(effects);
  expect(actorAfter([...secondTurn, { type, turn: 2 }]).effects).not.toEqual(effects);
});

test.each([
  ['complete', true],
  ['askForInput', true],
  ['askForAuth', true],
  ['reject', false],
  ['fail', false],
  ['cancel', false],
  ['interrupt', false],
])('a turn that ends with %s checkpoints its session: %s', (type, checkpoints) => {
  expect(actorAfter(toPause(type)).effects.includes('checkpoint')).toBe(checkpoints);
});

test.each(['complete', 'reject', 'fail', 'cancel'])('%s is final', (type) => {
  expect(actorAfter(toPause(type)).status).toBe('done');
});

test('resume continues auth_required but not input_required', () => {
  expect(actorAfter([...toPause('askForAuth'), { type: 'resume' }]).value).toBe('submitted');
  expect(actorAfter([...toPause('askForInput'), { type: 'resume' }]).value).toBe('input_required');
});

test('an interruption spares a paused task', () => {
  expect(actorAfter([...toPause('askForAuth'), { type: 'interrupt' }]).value).toBe('auth_required');
});

test("an earlier pause's deadline does not end a later pause", () => {
  const pausedAgain = [...toPause('askForInput'), ...toRunning, { type: 'askForInput', turn: 2 }];
  expect(actorAfter([...pausedAgain, { type: 'expire', turn: 1 }]).value).toBe('input_required');
  expect(actorAfter([...pausedAgain, { type: 'expire', turn: 2 }]).value).toBe('failed');
});
