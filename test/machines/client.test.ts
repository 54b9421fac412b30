import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createActor, fromCallback, fromPromise } from 'xstate';
import { clientChart, type ClientInput, type Outlook, Setback } from '../../machines/client.js';
import { TaskView } from '../../machines/client-view.js';
import { TroupeError } from '../../machines/protocol/errors.js';
import { deferred } from '../../runtime/deferred.js';
import { ManualClock } from '../support/clock.js';
import { runs } from '../support/depth.js';

const setback = (outlook: Outlook) => new Setback(new TroupeError('no'), outlook);
const LOST = setback({ mayHaveArrived: true, retry: 'patiently' });
const UNREACHED = setback({ mayHaveArrived: false, retry: 'patiently' });
const REFUSED = setback({ mayHaveArrived: false, retry: 'never' });
const WORKING = { taskId: 't', state: 'TASK_STATE_WORKING', isOutcome: false, isSnapshot: true };
const DONE = { taskId: 't', state: 'TASK_STATE_COMPLETED', isOutcome: true };
const STREAMS = { streams: true, replays: false };
const HOUR = 3_600_000;

/** The chart with I/O that the test answers by hand. */
function call(input: Partial<ClientInput> = {}) {
  const asked: string[] = [];
  let pending = deferred<any>();
  const fake = (name: string) =>
    fromPromise<any>(() => (asked.push(name), (pending = deferred()).promise));
  const names = ['discover', 'recall', 'send', 'subscribe', 'poll', 'request'];
  const actors = {
    ...Object.fromEntries(names.map((name) => [name, fake(name)])),
    listen: fromCallback(() => {}),
  };
  const clock = new ManualClock();
  const timing = { timeoutMs: 6 * HOUR, silenceMs: 30_000, pollIntervalMs: 500, retries: 5 };
  const actor = createActor(clientChart.provide({ actors }), {
    input: { goal: 'send', timing, ...input },
    clock,
  }).start();
  return {
    actor,
    asked,
    clock,
    state: () => JSON.stringify(actor.getSnapshot().value).match(/\w+/g)!.join('.'),
    answer: async (...answers: unknown[]) => {
      for (const answer of answers) {
        if (answer instanceof Error) pending.reject(answer);
        else pending.resolve(answer);
        await setImmediate();
      }
    },
  };
}

test.each([
  [LOST, 'ambiguous'],
  [new Error('unforeseen'), 'ambiguous'],
  [UNREACHED, 'failed'],
  [REFUSED, 'failed'],
])('a send that fails ends the call: %#', async (error, ending) => {
  const { answer, state } = call();
  await answer(STREAMS, error);
  expect(state()).toBe(ending);
});

test.each([
  [[], 'timed_out', 'aborted'],
  [[STREAMS], 'ambiguous', 'ambiguous'],
  [[STREAMS, WORKING], 'timed_out', 'aborted'],
])('giving up is ambiguous only during the send: %#', async (answers, late, stopped) => {
  const [first, second] = [call(), call()];
  await Promise.all([first.answer(...answers), second.answer(...answers)]);
  first.clock.advance(6 * HOUR);
  second.actor.send({ type: 'abort' });
  expect([first.state(), second.state()]).toEqual([late, stopped]);
});

test('heartbeats keep a stream, and three subscriptions without news end streaming', async () => {
  const { actor, answer, asked, clock, state } = call();
  await answer(STREAMS, WORKING);
  for (let beat = 0; beat < 5; beat++) {
    clock.advance(29_000);
    actor.send({ type: 'heard' });
  }
  for (let round = 0; round < 3; round++) {
    expect(state()).toBe('streaming.listening');
    clock.advance(30_000);
    clock.advance(10_000);
    await answer(undefined);
  }
  clock.advance(30_000);
  expect(asked.join()).toBe('discover,send,subscribe,subscribe,subscribe,poll');
});

test('an outcome after a break is read from the task before it is believed', async () => {
  const { actor, answer, clock, state } = call();
  await answer(STREAMS, WORKING);
  actor.send({ type: 'broke' });
  clock.advance(200);
  await answer(undefined);
  actor.send({ type: 'sighted', output: DONE as never });
  expect(state()).toBe('polling.asking');
  await answer(DONE);
  expect(state()).toBe('settled');
});

test('a watched task outlasts any outage, but a single read does not', async () => {
  const [watch, read] = (['watch', 'request'] as const).map((goal) => call({ goal, taskId: 't' }));
  for (const { answer, clock } of [watch!, read!]) {
    await answer(STREAMS);
    for (let round = 0; round < 100; round++) {
      await answer(UNREACHED);
      clock.advance(10_000);
    }
  }
  expect([watch!.state(), watch!.asked.length]).toEqual(['polling.asking', 102]);
  expect([read!.state(), read!.asked.length]).toEqual(['failed', 7]);
});

test('Retry-After is waited out', async () => {
  const { answer, clock, state } = call({ goal: 'watch', taskId: 't' });
  await answer(STREAMS, setback({ mayHaveArrived: false, retry: 'patiently', retryAfterMs: HOUR }));
  clock.advance(HOUR);
  expect(state()).toBe('polling.waiting');
  clock.advance(200);
  expect(state()).toBe('polling.asking');
});

test('whatever happens, a message is sent at most once, and the call ends by its timeout', async () => {
  const goals = fc.constantFrom<Partial<ClientInput>>(
    {},
    { taskId: 't' },
    { goal: 'start' },
    { goal: 'watch', taskId: 't' },
  );
  const steps = fc.array(
    fc.constantFrom<unknown>('ok', 'ok', 'ok', 'wait', 'wait', 'broke', LOST, UNREACHED, REFUSED),
    { size: 'medium' },
  );
  await fc.assert(
    fc.asyncProperty(goals, fc.boolean(), steps, async (input, streams, script) => {
      const { actor, answer, asked, clock, state } = call(input);
      for (const step of script) {
        if (actor.getSnapshot().status !== 'active') break;
        if (step === 'wait') clock.advance(30_000);
        else if (step === 'broke') actor.send({ type: 'broke' });
        else if (step !== 'ok') await answer(step);
        else await answer(asked.at(-1) === 'discover' ? { streams, replays: false } : WORKING);
      }
      clock.advance(6 * HOUR);
      expect(actor.getSnapshot().status).toBe('done');
      const sends = asked.filter((name) => name === 'send').length;
      expect(sends).toBeLessThanOrEqual(input.goal === 'watch' ? 0 : 1);
      expect(state() === 'ambiguous' && sends === 0).toBe(false);
    }),
    runs(200, 20_000),
  );
});

test('from any mix of chunks and snapshots, each piece of text is reported once', () => {
  const pieces = fc.array(
    fc.tuple(fc.string({ minLength: 1 }), fc.constantFrom('chunk', 'joined', 'split')),
  );
  fc.assert(
    fc.property(pieces, (script) => {
      let reported = '';
      const view = new TaskView((news) => {
        if ('artifactUpdate' in news) reported += news.artifactUpdate.artifact.parts[0]!.text;
      });
      const written: string[] = [];
      for (const [text, how] of script) {
        written.push(text);
        const texts = { chunk: [text], joined: [written.join('')], split: written }[how]!;
        const artifact = { artifactId: 'a', parts: texts.map((one) => ({ text: one })) };
        const task = {
          id: 't',
          contextId: 'c',
          status: { state: 'TASK_STATE_WORKING' as const },
          artifacts: [artifact],
        };
        if (how === 'chunk')
          view.take({ artifactUpdate: { taskId: 't', contextId: 'c', artifact, append: true } });
        else for (const _again of [1, 2]) view.take({ task });
      }
      expect(reported).toBe(written.join(''));
    }),
    runs(200, 20_000),
  );
});
