import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createActor } from 'xstate';
import { withKnownSteps } from '../../machines/known-steps.js';
import { sessionChart, STOP_GRACE_MS } from '../../machines/session.js';
import { gistOf, taskChart } from '../../machines/task.js';
import { ManualClock } from '../support/clock.js';

const WAIT = { type: 'wait' };

/** All that an actor shows of itself as it takes these events. */
function lifeOf(chart, events: { type: string }[]) {
  const clock = new ManualClock();
  const seen: unknown[] = [];
  const actor = createActor(chart, { clock });
  actor.on('*', (effect) => seen.push(effect, actor.getSnapshot().value));
  actor.start();
  for (const event of events) {
    if (actor.getSnapshot().status !== 'active') break;
    if (event === WAIT) clock.advance(STOP_GRACE_MS);
    else actor.send(event);
    seen.push(JSON.stringify(actor.getPersistedSnapshot()));
  }
  actor.stop();
  return seen;
}

/** Lives begin with some of the `usual` events, or few would get far. */
function expectAlike(plain, quick, usual: { type: string }[], event: fc.Arbitrary<any>) {
  const rest = fc.array(fc.oneof({ weight: 5, arbitrary: event }, fc.constant(WAIT)));
  const property = fc.property(fc.nat(usual.length), rest, (length, more) => {
    const events = [...usual.slice(0, length), ...more];
    expect(lifeOf(quick, events)).toEqual(lifeOf(plain, events));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
}

test('a task that takes known steps does what the chart does, with its own words', () => {
  const chart = taskChart.provide({ delays: { turnTimeout: STOP_GRACE_MS } });
  const event = fc.record({
    type: fc.constantFrom(...chart.events.filter((type) => !type.startsWith('xstate'))),
    turn: fc.constantFrom(1, 1, 2),
    note: fc.string().map((text) => ({ parts: [{ text }] })),
  });
  const usual = ['message', 'start', 'committed'].map((type) => ({ type }));
  expectAlike(chart, withKnownSteps(chart, gistOf), usual, event);
});

test('a session that takes known steps does what the chart does', () => {
  const taskId = fc.constantFrom('1', '2');
  const event = fc.oneof(
    fc.record({ type: fc.constant('enqueue'), taskId }),
    fc.record({ type: fc.constant('ended'), taskId, stillRunning: fc.boolean() }),
    fc.record({ type: fc.constantFrom('slotGranted', 'returned') }),
  );
  const usual = [{ type: 'enqueue', taskId: '1' }, { type: 'slotGranted' }];
  expectAlike(sessionChart, withKnownSteps(sessionChart), usual, event);
});
