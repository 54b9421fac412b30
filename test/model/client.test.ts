import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { clientChart } from '../../machines/client.js';
import { ManualClock } from '../support/clock.js';
import { PATIENCE, runs, Tally } from '../support/depth.js';
import { Call, type Intent } from './client/call.js';
import { type Break, type Mishap, MISHAPS, Remote } from './client/remote.js';

function command<Given>(
  name: string,
  weight: number,
  given: fc.Arbitrary<Given>,
  act: (given: Given, remote: Remote, call: Call) => unknown,
  check: (remote: Readonly<Remote>) => boolean = () => true,
) {
  const pace = fc.oneof(fc.constant(Infinity), fc.nat(3));
  const arbitrary = fc.tuple(given, pace).map(([given, steps]): fc.AsyncCommand<Remote, Call> => ({
    check,
    run: (remote, call) => (act(given, remote, call), call.proceed(steps)),
    toString: () => `\n${name} ${JSON.stringify(given)} then ${steps}`,
  }));
  return { arbitrary, weight };
}

const isAtWork = (remote: Readonly<Remote>) => remote.isAtWork;
const mishap = fc.constantFrom(undefined, ...(Object.keys(MISHAPS) as Mishap[]));
const mishaps = fc.array(mishap, { maxLength: 6 });

const commands = fc.oneof(
  command('write', 24, fc.constant(''), (_, remote) => remote.write(), isAtWork),
  command(
    'become',
    4,
    fc.constantFrom('completed', 'failed', 'input_required', 'working'),
    (state, remote) => remote.become(state),
    isAtWork,
  ),
  command('fail requests', 8, mishaps, (next, remote) => (remote.mishaps = [...next])),
  command(
    'the stream',
    16,
    fc.constantFrom<Break>('cut', 'ends early', 'goes silent', 'heartbeat'),
    (how, remote) => remote.breakStream(how),
  ),
  command('advance the clock', 24, fc.constantFrom(200, 500, 3000, 30_000), (ms, _, call) =>
    call.advance(ms),
  ),
  // Only between sends: no client can see what happens while its request is on the way.
  command(
    'stop deduping',
    2,
    fc.constant(''),
    (_, remote) => remote.stopDeduping(),
    (remote) => remote.isBetweenSends,
  ),
  command(
    'another caller answers',
    12,
    fc.constantFrom('working', 'input_required'),
    (state, remote) => remote.overtake(state),
    (remote) => remote.isBetweenSends && remote.runs === 0 && remote.state === 'input_required',
  ),
  command('abort', 1, fc.constant(''), (_, __, call) => call.abort()),
);

const setting = fc.record({
  aim: fc.constantFrom<Intent['aim']>('send', 'send', 'answer a pause', 'watch', 'start', 'read'),
  timeoutMs: fc.constantFrom(Infinity, Infinity, 60_000),
  retries: fc.constantFrom(5, 1, 0),
  streams: fc.constantFrom(true, true, false),
  replays: fc.boolean(),
  lags: fc.boolean(),
  dedupes: fc.constantFrom(true, true, false),
  jitter: fc.constantFrom(0, 0.999),
  firstMishaps: fc.oneof(fc.constant([]), mishaps),
});

/** Few of those settings would make a send fail, so two in three of these aim at that. */
const resending = fc
  .tuple(setting, fc.constantFrom(undefined, 'send', 'answer a pause'), mishap)
  .map(([given, aim, ofTheSend]) => {
    if (!aim) return { ...given, resend: true };
    const reads = aim === 'send' ? [undefined] : [undefined, undefined];
    const firstMishaps = [...reads, ofTheSend, ...given.firstMishaps];
    return { ...given, aim, firstMishaps, resend: true };
  });

test.each([
  [
    'a call sends once',
    setting.map((given) => ({ ...given, resend: false })),
    ['resending', 'overtaken'],
  ],
  ['a call that resends runs once', resending, []],
])(
  'however the network fails, %s and ends with the truth',
  { timeout: PATIENCE },
  async (_, settings, unreachable) => {
    const random = vi.spyOn(Math, 'random');
    onTestFinished(() => random.mockRestore());
    const tally = new Tally();
    const histories = fc.commands([commands], {
      maxCommands: 40,
      size: 'max',
      disableReplayLog: true,
    });
    await fc.assert(
      fc.asyncProperty(settings, histories, fc.scheduler(), async (setting, history, scheduler) => {
        random.mockReset().mockReturnValue(setting.jitter);
        const clock = new ManualClock();
        const remote = new Remote(setting, scheduler, clock);
        remote.mishaps = [...setting.firstMishaps];
        const call = new Call(setting, remote, scheduler, clock);
        await fc.asyncModelRun(() => ({ model: remote, real: call }), history);

        remote.mishaps = [];
        for (let waits = 0; !call.ending; waits++) {
          assert(waits < 20, 'on a sound network a call ends once its task has');
          if (remote.isAtWork) remote.become('completed');
          await call.proceed();
          call.advance(10_000);
        }
        await call.proceed();
        tally.add('client histories');
        for (const stage of call.stages) tally.add(`client ${stage}`);
      }),
      runs(1000, 10_000),
    );
    const stages = Object.keys(clientChart.states).map((stage) => `client ${stage}`);
    expect(tally.missing(stages)).toEqual(unreachable.map((stage) => `client ${stage}`));
  },
);
