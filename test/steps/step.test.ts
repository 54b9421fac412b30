import { setTimeout } from 'node:timers/promises';
import { expect, expectTypeOf, test } from 'vitest';
import { StepFailedError, StepInterruptedError, type Turn } from '../../index.js';
import { deferred } from '../../runtime/deferred.js';
import { never, resumable, serveSteps, untilAborted } from '../support/resumable.js';
import { brief, resultText, stateOf, statusText } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';
import { startServer } from '../support/server.js';

const dataOf = (task) => task.artifacts.at(-1).parts[0].data;

test('after a crash, finished steps give what they recorded and an idempotent one runs again', async () => {
  const calls: string[] = [];
  const keys: string[] = [];
  const server = await serveSteps(async (turn) => {
    const first = await turn.step('first', () => (calls.push('first'), { at: new Date(0) }));
    expectTypeOf(first).toEqualTypeOf<{ at: string }>();
    const second = await turn.step(
      'second',
      ({ key, attempt }) => (keys.push(key), attempt === 1 ? never() : attempt),
      { idempotent: true },
    );
    return { first, second, text: turn.text };
  });
  const { id } = await server.start('go');
  await expect.poll(() => keys).toHaveLength(1);
  const task = await (await server.crash()).reaches(id, 'completed');
  expect(dataOf(task)).toEqual({ first: { at: new Date(0).toISOString() }, second: 2, text: 'go' });
  expect([calls, keys]).toEqual([['first'], [keys[0], keys[0]]]);
});

test('any other step that was cut off is in doubt: caught, the task goes on; uncaught, it fails', async () => {
  const entered: string[] = [];
  const server = await serveSteps(async (turn) => {
    try {
      await turn.step('pay', ({ key }) => (entered.push(key), never()));
    } catch (error) {
      if (turn.text === 'uncaught' || !(error instanceof StepInterruptedError)) throw error;
      return `${error.step} ${entered.includes(error.key)}`;
    }
  });
  const [caught, uncaught] = [await server.start('caught'), await server.start('uncaught')];
  await expect.poll(() => entered).toHaveLength(2);
  const after = await server.crash();
  expect(resultText(await after.reaches(caught.id, 'completed'))).toBe('pay true');
  const failed = await after.reaches(uncaught.id, 'failed');
  expect(statusText(failed)).toMatch(/server_interrupted.*"pay"/);
  expect(failed.metadata.kedi_interruption.reason).toBe('server_interrupted');
  expect(new Set(entered).size).toBe(entered.length);
});

test('the first run and a replay see the same error', async () => {
  const seen: unknown[] = [];
  const server = await serveSteps(async (turn) => {
    const broken = () => Promise.reject(Object.assign(new RangeError('no funds'), { code: 402 }));
    await turn.step('pay', broken).catch((error) => {
      seen.push([error instanceof StepFailedError, error.name, error.message, error.code]);
    });
    await turn.sleep('replay', 300);
  });
  await server.send('go');
  expect(seen).toEqual(Array(2).fill([true, 'RangeError', 'no funds', 402]));
});

test('a step is retried as asked, with one key and a delay that doubles', async () => {
  const attempts: [number, string, number][] = [];
  const rig = await startRuntime(
    resumable(async (turn) => {
      const flaky = ({ attempt, key }) => {
        attempts.push([attempt, key, rig.clock.now()]);
        throw new Error(attempt === 4 ? 'fatal' : 'again');
      };
      await turn.step('flaky', flaky, {
        retries: 9,
        retryIf: (error: any) => error.message === 'again',
      });
    }),
  );
  const { id } = await rig.start('go');
  for (const [index, delay] of [1000, 2000, 4000].entries()) {
    await expect
      .poll(() =>
        rig.store.commits
          .flatMap(({ steps = [] }) => steps)
          .filter(({ type }) => type === 'faltered'),
      )
      .toHaveLength(index + 1);
    // Only the first delay is short enough to keep the slot.
    await expect.poll(() => rig.runtime.operator.activity().slots.inUse).toBe(index === 0 ? 1 : 0);
    rig.clock.advance(delay);
  }
  await expect.poll(async () => statusText(await rig.get(id))).toBe('fatal');
  const [[, key, start]] = attempts as any;
  expect(attempts).toEqual([0, 1000, 3000, 7000].map((ms, index) => [index + 1, key, start + ms]));
});

test('a timeout puts an ordinary step in doubt, and has an idempotent one retried', async () => {
  let entered = 0;
  const server = await serveSteps((turn) =>
    turn.step('slow', (context) => (++entered === 3 ? 'done' : untilAborted(context)), {
      idempotent: turn.text === 'idempotent',
      timeoutMs: 20,
      retries: 1,
      retryDelayMs: 0,
    }),
  );
  const failed = await server.send('ordinary');
  expect([statusText(failed), entered]).toEqual([
    expect.stringMatching(/server_interrupted.*timeoutMs/),
    1,
  ]);
  expect(resultText(await server.send('idempotent'))).toBe('done');
});

test('steps that ran side by side resolve again in the order that they first did', async () => {
  const orders: string[][] = [];
  const server = await serveSteps(async (turn) => {
    const order: string[] = [];
    orders.push(order);
    const [b, c] = [deferred(), deferred()];
    await Promise.all([
      turn.step('a', () => b.promise).then(() => order.push('a')),
      turn.step('b', () => c.promise).then(() => (order.push('b'), b.resolve())),
      turn
        .step('c', () => {})
        .then(async () => {
          order.push('c');
          await turn.history();
          await turn.step('d', () => {});
          order.push('d');
          c.resolve();
        }),
    ]);
    await turn.sleep('replay', 300);
  });
  await server.send('go');
  expect(orders).toEqual(Array(2).fill(['c', 'd', 'b', 'a']));
});

test('a deploy may add, remove and move steps, and a name may come many times', async () => {
  const calls: string[] = [];
  const runs =
    (...names: string[]) =>
    async (turn: Turn) => {
      const results: unknown[] = [];
      for (const name of names) {
        if (name === 'ask') await turn.ask(name, '?');
        else results.push(await turn.step(name, () => `${name}${calls.push(name)}`));
      }
      return results.join();
    };
  const server = await serveSteps(runs('a', 'gone', 'b', 'a', 'ask'));
  const { id } = await server.send('go');
  const after = await server.redeploy(runs('b', 'new', 'a', 'a', 'a', 'ask'));
  expect(resultText(await after.send('yes', { taskId: id }))).toBe('b3,new5,a1,a4,a6');
});

test("one step's end and the next one's start share a commit, which holds nothing earlier", async () => {
  const { send, store } = await startRuntime(
    resumable(async (turn) => {
      for (let count = 0; count < 200; count++) await turn.step('count', () => 'x'.repeat(100));
    }),
  );
  await send('go');
  const types = store.commits.map(({ steps = [] }) => steps.map(({ type }) => type).join());
  expect(types).toEqual(['', 'run,began', ...Array(199).fill('ended,began'), 'ended']);
  const sizes = store.commits.slice(2, -1).map((commit) => JSON.stringify(commit).length);
  expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThan(20);
});

test('no function is called before its start is synced, nor at all if that fails', async () => {
  let entered = 0;
  const { send, store } = await startRuntime(
    resumable((turn) => turn.step('pay', () => entered++)),
  );
  store.beforeWrite = (commit) => commit?.steps && Promise.reject(new Error('disk error'));
  expect([stateOf(await send('go')), entered]).toEqual(['failed', 0]);
});

test('a caller sees nothing of the steps', async () => {
  const server = await serveSteps(async (turn) => {
    await turn.step('hidden name', () => turn.write('shown').then(() => 'hidden result'));
    await turn.sleep('hidden nap', 300);
  });
  const events = await (await server.stream('go')).all();
  expect(events.map(brief)).toEqual([
    'task submitted',
    'working',
    '=shown',
    'working',
    'working',
    '=shown',
    'completed',
  ]);
  expect(JSON.stringify([events, await server.list({ includeArtifacts: true })])).not.toContain(
    'hidden',
  );
});

test.each<[string, (turn: Turn) => unknown, RegExp]>([
  [
    'a result that is not JSON',
    (turn) => turn.step('look', () => new Map()),
    /"look".*not JSON.*Map/,
  ],
  [
    'a result that is too large',
    (turn) => turn.step('big', () => 'x'.repeat(999)),
    /"big".*--max-step-bytes/,
  ],
  [
    'a step inside a step',
    (turn) => turn.step('outer', async () => (await setTimeout(1), turn.step('inner', () => 1))),
    /"inner".*"outer"/,
  ],
  [
    'a sleep inside a step',
    (turn) => turn.step('outer', () => turn.sleep('nap', 1)),
    /"nap".*"outer"/,
  ],
  ['an empty name', (turn) => turn.step(' ', () => 1), /its name must be/],
  ['no name', (turn) => (turn.step as any)(() => 1), /without a name/],
  ['no function', (turn) => turn.step('pay', Promise.resolve() as any), /"pay".*needs a function/],
  [
    'a misspelled option',
    (turn) => turn.step('pay', () => 1, { retrys: 3 } as any),
    /"pay".*did you mean retries/,
  ],
  ['a negative time', (turn) => turn.sleep('nap', -1), /"nap".*-1/],
  ['a point in time as a duration', (turn) => turn.sleep('nap', Date.now()), /"nap".*ten years/],
  ['an invalid date', (turn) => turn.sleep('nap', new Date('soon')), /"nap".*Invalid Date/],
  ['a timeout that is no number', (turn) => turn.ask('ok', '?', { timeoutMs: NaN }), /"ok".*NaN/],
  [
    'too many steps',
    async (turn) => {
      for (;;) await turn.step('loop', () => 1);
    },
    /"loop".*--max-steps \(5\)/,
  ],
  [
    'a change to the state inside a step',
    ({ step, state }) =>
      step('count', async () => {
        await setTimeout(1);
        state.n = 1;
      }),
    /turn.state.*"count"/,
  ],
  [
    'a failed step that nothing awaits',
    (turn) => void turn.step('mail', () => Promise.reject(new Error('bounced'))),
    /"mail".*nothing awaited it: bounced/,
  ],
])('%s fails the task, whatever catches it, and is named', async (_, run, problem) => {
  const caught = (turn) => Promise.resolve(run(turn)).catch(() => 'caught');
  const server = await serveSteps(caught, { maxSteps: 5, maxStepBytes: 100 });
  const task = await server.send('go');
  expect([stateOf(task), statusText(task)]).toEqual(['failed', expect.stringMatching(problem)]);
});

test('a name that was a sleep and is now a step fails the task', async () => {
  const server = await serveSteps((turn) => turn.sleep('pause', 1).then(() => turn.ask('ok', '?')));
  const { id } = await server.send('go');
  const after = await server.redeploy((turn) => turn.step('pause', () => 1));
  expect(statusText(await after.send('yes', { taskId: id }))).toMatch(/"pause".*was a sleep/);
});

test.each(['step', 'sleep', 'ask', 'callback'])(
  'without resumable, turn.%s fails the task and says why',
  async (call) => {
    const server = await startServer((turn) => turn[call]('name', () => {}).catch(() => 'caught'));
    expect(statusText(await server.send('go'))).toContain(`turn.${call} needs "resumable: true"`);
  },
);

test('a task does not end before a step that nobody awaits, and begins none after its run', async () => {
  const [mail, done] = [deferred(), [] as string[]];
  const server = await serveSteps((turn) => {
    void turn
      .step('mail', () => (done.push('begun'), mail.promise))
      .then(() => turn.step('late', () => done.push('late')));
    return 'returned';
  });
  const { id } = await server.start('go');
  await expect.poll(() => done).toEqual(['begun']);
  expect(stateOf(await server.get(id))).toBe('working');
  mail.resolve();
  await server.reaches(id, 'completed');
  expect(done).toEqual(['begun']);
  expect(server.logged).toContainEqual(expect.objectContaining({ level: 'warn', step: 'late' }));
});

test('a cancel during a step ends the task at once, aborts the step, and begins no other', async () => {
  const signals: AbortSignal[] = [];
  const server = await serveSteps(async (turn) => {
    await turn
      .step('long', (context) => (signals.push(context.signal), untilAborted(context)))
      .catch(() => {});
    await turn.step('next', ({ signal }) => void signals.push(signal));
  });
  const { id } = await server.start('go', { contextId: 'c' });
  await expect.poll(() => signals).toHaveLength(1);
  expect([stateOf(await server.cancel(id)), signals[0]!.aborted]).toEqual(['canceled', true]);
  const second = await server.start('the session is free', { contextId: 'c' });
  await server.reaches(second.id, 'working');
  await expect.poll(() => signals.map(({ aborted }) => aborted)).toEqual([true, false]);
});

test('an async retryIf is a mistake, and not a yes', async () => {
  let runs = 0;
  const options: any = { retries: 2, retryDelayMs: 1, retryIf: async () => false };
  const { send } = await serveSteps(({ step }) =>
    step('pay', () => Promise.reject(++runs), options),
  );
  expect(statusText(await send('go'))).toBe('the step "pay": its retryIf must not be async');
  expect(runs).toBe(1);
});
