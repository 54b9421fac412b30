import { expect, test } from 'vitest';
import type { StepEntry } from '../../machines/step-log.js';
import { stepViewsOf } from '../../machines/step-view.js';
import { BANK_KEY, serveStepsWithConsole, troupeInspect } from '../support/console.js';
import { newStateDir } from '../support/files.js';
import { message } from '../support/rpc.js';

const DAY = 86_400_000;

const statesOf = (read, task: string) =>
  expect.poll(async () =>
    (await read('steps', { task })).steps.map(({ name, state }) => `${name}: ${state}`),
  );

test('an operator sees each step and its outcome, and never a callback’s token', async () => {
  const { send, start, read, get } = await serveStepsWithConsole();
  const { id } = await send('refund A-1');
  await start('yes', { taskId: id });
  await statesOf(read, id).toContain('settled: waiting');
  const { steps, waits } = await read('steps', { task: id });
  expect(steps).toMatchObject([
    { number: 1, name: 'look up A-1', kind: 'step', state: 'done', result: '{"order":"A-1"}' },
    { name: 'check', state: 'failed', attempts: 2, error: 'Error (E_NO): A-1' },
    {
      name: 'approve',
      kind: 'ask',
      question: 'Refund A-1?',
      result: expect.stringContaining('yes'),
    },
    { name: 'settled', kind: 'callback', state: 'done' },
    { name: 'pay', result: expect.stringMatching(/^{"notify":"http.*\[redacted\]"}$/) },
    { name: 'settled', kind: 'wait', turn: 1 },
  ]);
  expect(waits).toEqual(steps.slice(-1));
  expect(JSON.stringify(steps)).not.toContain('tcb_');
  expect(JSON.stringify(await get(id))).not.toContain('look up');
});

test('a question that the operator answers says so in its step', async () => {
  const { send, act, read } = await serveStepsWithConsole();
  const { id } = await send('refund A-1');
  await act('send', { message: message('yes', { taskId: id }) });
  await statesOf(read, id).toContain('approve: done');
  expect((await read('steps', { task: id })).steps[2].result).toContain('"by":"operator:local"');
});

test('a secret is removed before a text is cut short, however JSON spells it', async () => {
  const { send, read } = await serveStepsWithConsole();
  const stepAfter = async (chars: number) =>
    (await read('steps', { task: (await send(`secret ${chars}`)).id })).steps[0];
  expect(JSON.stringify(BANK_KEY)).not.toContain(BANK_KEY);
  expect(await stepAfter(1)).toMatchObject({ name: '[redacted]', result: '["x[redacted]"]' });
  expect((await stepAfter(1990)).result).toMatch(/^\["x{1990}\[redacte…$/);
});

test('a step runs only while the server that began it does, and a wait only within its turn', async () => {
  const stateDir = newStateDir();
  const flags = ['--state-dir', stateDir, '--max-concurrency'];
  const first = await serveStepsWithConsole([...flags, '3']);
  const raced = await first.send('race');
  await statesOf(first.read, raced.id).toEqual(['loser: abandoned', 'winner: done']);
  await first.start('sleep', { taskId: raced.id });
  await statesOf(first.read, raced.id).toEqual([
    'loser: abandoned',
    'winner: done',
    'nap : waiting',
  ]);
  const spinner = await first.start('spin');
  const { id } = await first.start('hold');
  await statesOf(first.read, id).toEqual(['pay: running', 'read: running']);
  await first.kill('SIGKILL');

  const offline = await troupeInspect(stateDir);
  expect((await offline.read('task', { task: id })).wait).toEqual({ for: 'server', goesOn: true });

  const { read, cancel } = await serveStepsWithConsole([...flags, '1']);
  await statesOf(read, spinner.id).toEqual(['spin: running']);
  await statesOf(read, id).toEqual(['pay: in_doubt', 'read: cut_off']);
  expect(await read('task', { task: id })).toMatchObject({
    chartState: 'working.queued',
    recoveries: 1,
    wait: { for: 'slot' },
  });
  await cancel(spinner.id);
  await statesOf(read, spinner.id).toEqual(['spin: cut_off']);
});

test('a session that is held back after repeated crashes is shown as such', async () => {
  const flags = ['--state-dir', newStateDir()];
  let server = await serveStepsWithConsole(flags);
  const tasks = [await server.start('spin'), await server.start('spin')];
  const attempts = () =>
    Promise.all(
      tasks.map(async ({ id }) => (await server.read('steps', { task: id })).steps[0]?.attempts),
    );
  for (const attempt of [1, 2]) {
    await expect.poll(attempts).toEqual([attempt, attempt]);
    await server.kill('SIGKILL');
    server = await serveStepsWithConsole(flags);
  }
  const { sessions } = await server.read('sessions');
  const [{ taskId }] = sessions.find(({ state }) => state === 'restored').queue;
  expect((await server.read('task', { task: taskId })).wait).toEqual({ for: 'recovery' });
});

test('a waiting task says for what and until when, with or without its server', async () => {
  const stateDir = newStateDir();
  const server = await serveStepsWithConsole(['--state-dir', stateDir]);
  const [sleeper, retrier, asker] = [
    await server.start('sleep'),
    await server.start('retry'),
    await server.send('refund A-1'),
  ];
  async function check({ read }) {
    for (const [{ id: task }, step] of [
      [sleeper, { kind: 'sleep', state: 'waiting' }],
      [retrier, { state: 'retrying', attempts: 1, error: 'Error (E_NO): busy' }],
    ]) {
      await expect.poll(async () => (await read('task', { task })).wait?.for).toBe('steps');
      const { wait, chartState } = await read('task', { task });
      const { waits } = await read('steps', { task });
      expect([chartState, waits]).toMatchObject([
        'working.waiting',
        [{ ...step, until: wait.until }],
      ]);
    }
    // Its own deadline comes before that of --pause-timeout, so it will not fail by that.
    expect((await read('task', { task: asker.id })).wait).toEqual({ for: 'caller' });
    const [ask] = (await read('steps', { task: asker.id })).waits;
    expect((ask.until - ask.beganAt) / DAY).toBeCloseTo(2);
  }
  await check(server);
  await server.kill('SIGTERM');
  await check(await troupeInspect(stateDir));
});

test('steps come a page at a time, the last unless another is named', async () => {
  const { send, read, urlOf } = await serveStepsWithConsole();
  const { id: task } = await send('many 200');
  const pageOf = async (query) => {
    const { page, pages, steps } = await read('steps', { task, ...query });
    return [page, pages, steps.length, steps[0]?.number];
  };
  expect(await pageOf({})).toEqual([4, 4, 50, 151]);
  expect(await pageOf({ page: 2 })).toEqual([2, 4, 50, 51]);
  expect(await pageOf({ page: 2, state: 'failed' })).toEqual([1, 1, 0, undefined]);
  for (const query of [{ page: 0 }, { page: 'last' }, { state: 'fine' }]) {
    expect((await fetch(urlOf('api/steps', { task, ...query }))).status).toBe(400);
  }
});

test('an entry of a type that is not known is passed over', () => {
  const task = {
    state: 'TASK_STATE_COMPLETED',
    snapshot: { value: 'completed', context: { turn: 1 } },
  } as const;
  const entries: StepEntry[] = [
    { type: 'began', at: 1, step: '1 1 pay', kind: 'step', name: 'pay' },
    { type: 'ended', at: 3, step: '1 1 pay', outcome: { type: 'value', value: 7 } },
  ];
  const strange: any[] = [
    { type: 'novel', at: 2, step: '1 1 pay' },
    { type: 'novel', at: 2 },
  ];
  expect(stepViewsOf(task, entries.toSpliced(1, 0, ...strange))).toEqual(
    stepViewsOf(task, entries),
  );
});
