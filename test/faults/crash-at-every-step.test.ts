import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { defineProfile, StepInterruptedError } from '../../index.js';
import { crashAtEveryStep, type CrashReport, type TestAgent } from '../../testing/index.js';
import { never, resumable } from '../support/resumable.js';
import { modelThatCalls, outside, refunds } from '../kit/refunds.js';

async function refund(agent: TestAgent) {
  outside.reset();
  const { id } = await agent.send('A-17');
  await agent.answer(id, 'yes');
  await agent.deliver(outside.notify, 'receipt');
  await agent.clock.advance('1d');
  return { payments: outside.payments, mails: outside.mails };
}

/** Far beyond what a loaded machine needs. */
const PATIENT = { patienceMs: 30_000, timeoutMs: 0 };

const crash = (agent, scenario: (agent: TestAgent) => unknown, options = {}) =>
  crashAtEveryStep(agent, scenario, { ...PATIENT, ...options });
const failureOf = (crashing: Promise<unknown>): Promise<CrashReport> =>
  crashing.then(
    () => expect.unreachable('it found nothing'),
    (error) => error.report ?? Promise.reject(error),
  );
const placesOf = ({ points }: CrashReport, verdict: string) =>
  points.filter((point) => point.verdict === verdict).map(({ where }) => where);

test('the report names each point, and each step that is left in doubt', async () => {
  expect((await failureOf(crash(refunds(), refund))).text).toMatchInlineSnapshot(`
    "Crashed at 24 points, and 2 went wrong.

    ✓  1. before the message "A-17" is stored
    ✓  2. just after the message "A-17" is stored
    ✓  3. before the step "look up" begins
    ✓  4. in the step "look up", before its work
    ✓  5. in the step "look up", after its work
    ✓  6. once the task is stored as input_required, before its caller is told
    ✓  7. before the message "yes" is stored
    ✓  8. just after the message "yes" is stored
    ✓  9. as the question "approve" ends
    ✗ 10. in the step "pay", before its work
            The step "pay" is left in doubt, and the task "A-17" fails.
    ✗ 11. in the step "pay", after its work
            The step "pay" is left in doubt, and the task "A-17" fails.
    ✓ 12. during the wait for "settled"
    ✓ 13. before the signal "settled" is stored
    ✓ 14. just after the signal "settled" is stored
    ✓ 15. as the task is taken up
    ✓ 16. before run is called
    ✓ 17. as the wait for "settled" ends
    ✓ 18. during the sleep "cool off"
    ✓ 19. as the task is taken up
    ✓ 20. before run is called
    ✓ 21. as the sleep "cool off" ends
    ✓ 22. in the step "mail", before its work
    ✓ 23. in the step "mail", after its work
    ✓ 24. once the task is stored as completed, before its caller is told

    Nobody knows what a step in doubt did, so it is not run again. If a second run with the same key does no
    harm, give it { idempotent: true }. Otherwise catch StepInterruptedError and find out, or accept the
    doubt with the option allowDoubt.

    To run one point alone: { only: 10 }"
  `);
});

test('an agent that finds out about a step in doubt passes', async () => {
  const report = await crash(refunds({ careful: true }), refund);
  expect(placesOf(report, 'recovered')).toEqual([
    'in the step "pay", before its work',
    'in the step "pay", after its work',
  ]);
  expect(placesOf(report, 'same')).toHaveLength(report.points.length - 2);
});

test('doubt about a step can be allowed, but only about one that exists', async () => {
  const report = await crash(refunds(), refund, { allowDoubt: ['pay'] });
  expect(placesOf(report, 'allowed')).toHaveLength(2);
  await expect(crash(refunds(), refund, { allowDoubt: ['pya'] })).rejects.toThrow('"pay", "cool');
});

const ledger: string[] = [];
const once = async (agent: TestAgent) => {
  ledger.length = 0;
  await agent.send('go');
  return { ledger };
};
const charge = () => void ledger.push('charge');

test('a step that only says it is idempotent is found, at the one point where it shows', async () => {
  const agent = resumable((turn) => turn.step('charge', charge, { idempotent: true }));
  const { points } = await failureOf(crash(agent, once));
  const wrong = points.filter(({ verdict }) => verdict !== 'same');
  expect(wrong).toMatchObject([
    {
      where: 'in the step "charge", after its work',
      findings: [
        "The scenario's result, at ledger, is [ 'charge', 'charge' ] instead of [ 'charge' ].",
      ],
    },
  ]);
  expect((await failureOf(crash(agent, once, { only: wrong[0]!.number }))).points).toEqual(wrong);
});

test("an effect outside a step is found, by the scenario's own assertion too", async () => {
  const agent = resumable((turn) => (charge(), turn.step('x', () => {}, { idempotent: true })));
  const { text } = await failureOf(
    crash(agent, async (agent) => expect((await once(agent)).ledger).toHaveLength(1)),
  );
  expect(text).toContain("The scenario threw: expected [ 'charge', 'charge' ] to have a length");
});

test('a doubt that is caught and guessed at is found, with what came of it', async () => {
  const agent = resumable((turn) =>
    turn.step('charge', charge).catch((error) => {
      if (error instanceof StepInterruptedError) return turn.step('again', charge);
    }),
  );
  const report = await failureOf(crash(agent, once));
  expect(placesOf(report, 'in_doubt')).toEqual(['in the step "charge", after its work']);
  expect(report.text).toContain("[ 'charge', 'charge' ]");
});

test('a session that ends differently is found, although the scenario returns nothing', async () => {
  const agent = resumable(async (turn) => {
    turn.state.tries = await turn.step('try', ({ attempt }) => attempt, { idempotent: true });
  });
  const scenario = (agent: TestAgent) => agent.send('go').then(() => {});
  expect((await failureOf(crash(agent, scenario))).text).toContain(
    'The session of the task "go", at state.tries, is 2 instead of 1.',
  );
  await crash(agent, scenario, { ignore: ['session'] });
});

test('an agent that is not resumable is told so, and is closed once', async () => {
  const close = vi.fn<() => void>();
  const { text } = await failureOf(crash({ description: 'Charges', run: charge, close }, once));
  expect(text).toContain(`The state of the task "go" is 'failed' instead of 'completed'.`);
  expect(text).toContain('This agent is not resumable');
  expect(close).toHaveBeenCalledOnce();
});

test('loops, retries, parallel steps, streams, signals and several tasks raise no false alarm', async () => {
  const safe = { idempotent: true };
  const agent = resumable(async (turn) => {
    const heard: unknown[] = [];
    for (const round of [1, 2]) {
      await Promise.all(['a', 'b'].map((name, at) => turn.step(name, () => sleep(at * 5), safe)));
      await turn.write(`round ${round} of ${turn.taskId} `);
      heard.push(await (await turn.callback('next')).wait());
    }
    const flaky = ({ attempt }) => (attempt > 1 ? new Date() : Promise.reject(new Error('no')));
    turn.remember(heard, await turn.step('flaky', flaky, { ...safe, retries: 1 }));
  });
  const report = await crash(agent, async (agent) => {
    const tasks = await Promise.all([agent.send('one'), agent.send('two')]);
    for (const { id } of tasks) for (const value of [1, 2]) await agent.signal(id, 'next', value);
    return Promise.all(tasks.map(async ({ id }) => (await agent.watchTask(id)).text));
  });
  expect(placesOf(report, 'same')).toEqual(
    expect.arrayContaining([
      // On a busy machine "b" ends in the same commit, and so has no point of its own.
      'in the step "a" (#2), after its work, in the task "two"',
      'just after the signal "next" is stored, in the task "one"',
    ]),
  );
  expect(placesOf(report, 'missed')).toEqual([]);
});

test('a credential and a cancel get through a crash at any point', async () => {
  const agent = resumable(async (turn) => {
    if (!turn.memo) return turn.authRequired('Sign in', true);
    if (turn.text !== 'token') return turn.sleep('nap', 1000);
    return turn.step('use', () => 'used', { idempotent: true });
  });
  const report = await crash(agent, async (agent) => {
    const { text } = await agent.resume((await agent.send('one')).id, 'token');
    const { id } = await agent.answer((await agent.send('two')).id, 'later');
    expect([text, (await agent.cancelTask(id)).status.state]).toEqual([
      'used',
      'TASK_STATE_CANCELED',
    ]);
  });
  expect(placesOf(report, 'same')).toHaveLength(report.points.length);
});

test('a point that a run never comes to is not counted as a crash', async () => {
  let runs = 0;
  const agent = resumable((turn) =>
    turn.step(runs > 2 ? 'b' : 'a', () => {}, { idempotent: true }),
  );
  const report = await crash(agent, (agent) => (runs++, agent.send('go').then(() => {})));
  const missed = placesOf(report, 'missed');
  expect(missed).toContain('in the step "a", after its work');
  expect(report.text).toContain(`Crashed at ${report.points.length - missed.length} points`);
});

test("a profile's tool is in doubt unless it is idempotent", async () => {
  const profile = (idempotent: boolean) =>
    defineProfile({
      description: 'Pays',
      resumable: true,
      history: true,
      tools: { pay: { idempotent, inputSchema: { type: 'object' }, execute: () => 'Paid' } },
    });
  const options = { model: modelThatCalls('pay', {}) };
  const scenario = async (agent: TestAgent) => (await agent.invoke('Pay')).text;
  await crash(profile(true), scenario, options);
  const report = await failureOf(crash(profile(false), scenario, options));
  expect(placesOf(report, 'in_doubt')).toEqual([
    expect.stringMatching(/pay.*before its work/),
    expect.stringMatching(/pay.*during its work/),
    expect.stringMatching(/pay.*after its work/),
  ]);
});

test('a scenario that a crash leaves waiting is reported', async () => {
  const agent = resumable((turn) => turn.step('charge', charge, { idempotent: true }));
  const scenario = async (agent: TestAgent) => (await once(agent)).ledger[1] && never();
  const { text } = await failureOf(crash(agent, scenario, { timeoutMs: 2000 }));
  expect(text).toContain('it had not ended after 2000 ms');
});

test('a scenario that cannot be judged is refused before any crash', async () => {
  const agent = resumable((turn) => turn.step('charge', charge));
  const unreset = async (agent: TestAgent) => (await agent.send('go'), ledger);
  await expect(crash(agent, unreset)).rejects.toThrow('Reset your fakes');
  await expect(crash(agent, () => {})).rejects.toThrow('started no task');
  await expect(crash(agent, () => Promise.reject(new Error('mine')))).rejects.toThrow(/^mine$/);
  await expect(crash(agent, once, { only: 99 })).rejects.toThrow('only is 99');
  await expect(crash(agent, once, { allowDout: [] })).rejects.toThrow('did you mean allowDoubt');
  await expect(crash(agent, undefined as any)).rejects.toThrow('must be a function');
});

test('a scenario may return a task, which is judged by its outcome and not by its attempts', async () => {
  const trying = (outcome: (attempt: number) => string) =>
    resumable((turn) => turn.step('try', ({ attempt }) => outcome(attempt), { idempotent: true }));
  const send = (agent: TestAgent) => agent.send('go');
  const { points } = await crash(
    trying(() => 'done'),
    send,
  );
  expect(points.map(({ verdict }) => verdict)).toEqual(Array(6).fill('same'));
  const { text } = await failureOf(crash(trying(String), send));
  expect(text).toContain("The scenario's result, at text, is '2' instead of '1'.");
  await crash(trying(String), send, { ignore: ['output'] });
});

test('an agent that fails before any step does not pass for one that outlasts crashes', async () => {
  const broken = resumable(() => Promise.reject(new Error('shop is not defined')));
  await expect(crash(broken, (agent) => agent.send('go'))).rejects.toThrow(
    /nothing to test: .*shop is not defined/,
  );
});
