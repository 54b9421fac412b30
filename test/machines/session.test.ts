import { expect, test } from 'vitest';
import { createActor } from 'xstate';
import { sessionChart, STOP_GRACE_MS } from '../../machines/session.js';
import { ManualClock } from '../support/clock.js';

function session(input?) {
  const clock = new ManualClock();
  const effects: string[] = [];
  const actor = createActor(sessionChart, { clock, input });
  actor.on('*', (effect) => effects.push(Object.values(effect).join(' ')));
  actor.start();
  const step = (event) => (actor.send(event), effects.splice(0));
  return {
    enqueue: (taskId) => step({ type: 'enqueue', taskId }),
    grant: () => step({ type: 'slotGranted' }),
    end: (taskId, stillRunning = false) => step({ type: 'ended', taskId, stillRunning }),
    recovered: () => step({ type: 'recovered' }),
    returned: () => step({ type: 'returned' }),
    wait: (ms) => (clock.advance(ms), effects.splice(0)),
    state: () => actor.getSnapshot().value,
  };
}

test('only the head of the queue asks for a slot, and it asks anew for each turn', () => {
  const { enqueue, grant, end, state } = session();
  expect([enqueue('a'), enqueue('b')]).toEqual([['requestSlot'], []]);
  expect(grant()).toEqual(['startTask a']);
  expect(end('a')).toEqual(['releaseSlot', 'requestSlot']);
  expect(grant()).toEqual(['startTask b']);
  expect([end('b'), state()]).toEqual([['releaseSlot'], 'idle']);
});

test('a task that ends while it waits gives up its place', () => {
  const { enqueue, end, state } = session();
  enqueue('a');
  enqueue('b');
  expect([end('a'), end('b'), state()]).toEqual([[], ['releaseSlot'], 'idle']);
});

test('an agent that will not stop loses its slot but keeps the session', () => {
  const { enqueue, grant, end, wait, returned } = session();
  enqueue('a');
  enqueue('b');
  grant();
  expect([end('a', true), wait(STOP_GRACE_MS - 1)]).toEqual([[], []]);
  expect(wait(1)).toEqual(['releaseSlot', 'failTask b a']);
  expect(enqueue('c')).toEqual(['failTask c a']);
  expect([returned(), enqueue('d')]).toEqual([[], ['requestSlot']]);
});

test('a restored session starts nothing until it has recovered, and then keeps its order', () => {
  const stored = { state: 'running', epoch: 3, holder: 'a', queue: ['b', 'c'] };
  const { grant, end, recovered } = session(stored);
  expect([grant(), end('b'), recovered()]).toEqual([[], [], ['requestSlot']]);
  expect([grant(), end('a'), grant()]).toEqual([
    ['startTask a'],
    ['releaseSlot', 'requestSlot'],
    ['startTask c'],
  ]);
});
