import { expect, test } from 'vitest';
import { sessionChart } from '../../machines/session.js';
import { timersOf, walk } from '../support/chart-walk.js';

const TASKS = ['a', 'b', 'c'];

const { edges, untaken } = walk(sessionChart, {
  inputs: [undefined, { state: 'running', epoch: 1, holder: 'a', queue: ['b'] }],
  events: (snapshot) => {
    const { holder, queue } = snapshot.context;
    const outside = TASKS.filter((taskId) => taskId !== holder && !queue.includes(taskId));
    return [
      ...outside.map((taskId) => ({ type: 'enqueue', taskId })),
      ...TASKS.flatMap((taskId) =>
        [false, true].map((stillRunning) => ({ type: 'ended', taskId, stillRunning })),
      ),
      { type: 'slotGranted' },
      { type: 'returned' },
      { type: 'recovered' },
      ...timersOf(snapshot),
    ];
  },
});

const tasksIn = (effects, type: string) =>
  effects.filter((effect) => effect.type === type).map(({ taskId }) => taskId);

test('every transition of the session chart can be reached', () => {
  expect(untaken).toEqual([]);
});

test('a task starts only from the head of the queue, with a slot, while no other holds on', () => {
  for (const { from, event, effects } of edges) {
    const { holder, queue } = from.context;
    const isDue = event.type === 'slotGranted' && holder === null && !from.matches('restored');
    expect(tasksIn(effects, 'startTask')).toEqual(isDue ? queue.slice(0, 1) : []);
  }
});

test('the holder lets go exactly when its agent has returned', () => {
  for (const { from, event, to } of edges.filter((edge) => edge.from.context.holder)) {
    const { holder } = from.context;
    const hasReturned = from.matches('running')
      ? event.type === 'ended' && event.taskId === holder && !event.stillRunning
      : event.type === 'returned';
    expect(to.context.holder).toBe(hasReturned ? null : holder);
  }
});

test('on every path a session claims one slot while it has use for one, and otherwise none', () => {
  for (const { earlier, effects, to } of edges) {
    const count = (type: string) => tasksIn([...earlier, ...effects], type).length;
    const { holder, queue } = to.context;
    const hasUse =
      !to.matches('stuck') && !to.matches('restored') && (holder !== null || queue.length > 0);
    expect(count('requestSlot') - count('releaseSlot')).toBe(hasUse ? 1 : 0);
  }
});

test('a task leaves the queue only by starting, by ending, or by failing behind a stuck one', () => {
  for (const { from, event, to, effects } of edges) {
    const arrived = [...from.context.queue, ...(event.type === 'enqueue' ? [event.taskId] : [])];
    const waiting = arrived.filter((taskId) => event.type !== 'ended' || taskId !== event.taskId);
    const failed = tasksIn(effects, 'failTask');
    expect([...tasksIn(effects, 'startTask'), ...failed, ...to.context.queue]).toEqual(waiting);
    expect(failed).toEqual(to.matches('stuck') ? waiting : []);
  }
});
