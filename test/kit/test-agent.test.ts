import { Server, Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { A2ATaskPausedError, defineProfile, type Turn } from '../../index.js';
import { deferred } from '../../runtime/deferred.js';
import { testAgent, type TestOptions } from '../../testing/index.js';
import { never, resumable, untilAborted } from '../support/resumable.js';
import { recordingLogger } from '../support/server.js';
import { DAY, modelThatCalls, outside, refunds } from './refunds.js';

const plain = (run: (turn: Turn) => unknown, more = {}) => ({ description: 'Plain', run, ...more });

async function start(servable, options?: TestOptions) {
  // Far beyond what a loaded machine needs, so that only the tests of patience depend on it.
  const agent = await testAgent(servable, { patienceMs: 30_000, ...options });
  onTestFinished(() => agent.close());
  return agent;
}

const statesOf = ({ steps }) => steps.map(({ name, state }) => `${name}: ${state}`);

beforeEach(() => outside.reset());

test('a task is taken through a question, a callback, a crash and a sleep, with no socket', async () => {
  const sockets = [vi.spyOn(Server.prototype, 'listen'), vi.spyOn(Socket.prototype, 'connect')];
  onTestFinished(() => void vi.restoreAllMocks());
  const agent = await start(refunds());

  const { id, state, status } = await agent.send('A-17');
  expect([state, status]).toEqual(['input_required', expect.stringContaining('Run refund')]);
  expect((await agent.answer(id, 'yes')).status).toContain('Waiting for a callback');
  await agent.deliver(outside.notify, { receipt: 7 });
  await agent.crash();
  await agent.clock.advance(DAY - 1);
  expect((await agent.steps(id)).at(-1)).toMatchObject({ name: 'cool off', state: 'waiting' });
  await agent.clock.advance(1);

  expect([...outside.mails.values()]).toEqual([{ receipt: 7 }]);
  expect(outside.payments).toHaveLength(1);
  expect(await agent.task(id)).toMatchObject({
    state: 'completed',
    text: 'Refunded',
    session: { state: { refunds: 1 } },
  });
  for (const spy of sockets) expect(spy).not.toHaveBeenCalled();
});

describe('the client', () => {
  test('its methods, events and errors are those of connect()', async () => {
    const agent = await start(
      plain(async (turn) => {
        if (turn.outputSchema) return { n: 1 };
        if (!turn.memo) return turn.inputRequired('Who?', 'asked');
        turn.progress('Thinking');
        return turn.write(`Hello ${turn.text}`);
      }),
    );
    const paused = await agent.invoke('hi').catch((error) => error);
    expect(paused).toBeInstanceOf(A2ATaskPausedError);
    const heard: string[] = [];
    const onEvent = ({ text }) => heard.push(text);
    expect((await agent.continueTask(paused.taskId, 'Ada', { onEvent })).text).toBe('Hello Ada');
    expect(heard).toContain('Thinking');
    expect((await agent.produce('n', { type: 'object' })).data).toEqual({ n: 1 });
    expect((await agent.getCard()).description).toBe('Plain');
    await expect(agent.getTask('none')).rejects.toMatchObject({ reason: 'TASK_NOT_FOUND' });
  });

  test("another principal does not see the test's tasks", async () => {
    const agent = await start(plain((turn) => turn.principal));
    const { id, text } = await agent.send('hi');
    const zoe = agent.as('user:zoë');
    expect([text, (await zoe.send('hi')).text]).toEqual(['user:test', 'user:zoë']);
    await expect(zoe.getTask(id)).rejects.toMatchObject({ reason: 'TASK_NOT_FOUND' });
  });

  test('send reports a failure, a reply and a slow turn, and the logger gets the stack', async () => {
    const logger = recordingLogger();
    const run = async (turn: Turn) => {
      await sleep(50);
      if (turn.text === 'fail') throw new Error('no luck');
      return turn.reply('Quick');
    };
    const agent = await start(plain(run), { logger });
    expect(await agent.send('fail')).toMatchObject({ state: 'failed', status: 'no luck' });
    expect(await agent.send('hi')).toMatchObject({ state: 'completed', status: 'Quick' });
    expect(JSON.stringify(logger.lines)).toContain('test-agent.test.ts');
  });

  test('a call goes on through a crash, and hears each event once', async () => {
    const agent = await start(
      resumable(async (turn) => {
        for (const name of ['a', 'b', 'c']) {
          turn.progress(name);
          await turn.step(name, () => {}, { idempotent: true });
        }
        return 'done';
      }),
    );
    agent.crashIn('b');
    const heard: string[] = [];
    const onEvent = ({ type, text }) => type === 'status' && /^.$/.test(text) && heard.push(text);
    const { text, taskId } = await agent.invoke('go', { onEvent });
    expect([text, heard]).toEqual(['done', ['a', 'b', 'c']]);
    expect((await agent.steps(taskId!)).map(({ attempts }) => attempts)).toEqual([1, 2, 1]);
  });
});

describe('the clock', () => {
  const flaky = (failures: number) =>
    resumable(async (turn) => {
      const call = ({ attempt }) =>
        attempt > failures ? attempt : Promise.reject(new Error('no'));
      return turn.step('call', call, { retries: failures });
    });

  test('each wait on the way ends at its own time', async () => {
    const agent = await start(
      resumable(async (turn) => {
        for (let day = 0; day < 40; day++) await turn.sleep('day', DAY);
      }),
      { now: new Date('2030-01-01') },
    );
    const { id } = await agent.send('go');
    await agent.clock.advance('365d');
    const { state, steps } = await agent.task(id);
    expect([state, steps.at(-1)!.endedAt]).toEqual(['completed', Date.parse('2030-02-10')]);
    expect(agent.clock.now()).toEqual(new Date('2031-01-01'));
  });

  test('short and long retry delays wait for it', async () => {
    const agent = await start(flaky(2));
    const { id } = await agent.send('go');
    await agent.clock.advance(999);
    expect(await agent.steps(id)).toMatchObject([{ state: 'retrying', attempts: 1 }]);
    await agent.clock.advance(2000);
    expect(await agent.steps(id)).toMatchObject([{ state: 'retrying', attempts: 2 }]);
    await agent.clock.advance(1);
    expect((await agent.task(id)).data).toBe(3);
  });

  test('a call that waits for the end skips sleeps and retry delays', async () => {
    const agent = await start(flaky(3), { now: 0 });
    expect((await agent.invoke('go')).data).toBe(4);
    expect(agent.clock.now()).toEqual(new Date(7000));
  });

  test("it skips no wait's timeout", async () => {
    const agent = await start(refunds(), { now: 0 });
    const { id } = await agent.send('A-17');
    const waiting = agent.continueTask(id, 'yes');
    await expect.poll(() => outside.notify).not.toBe('');
    await sleep(100);
    await agent.signal(id, 'settled', 'late');
    expect((await waiting).text).toBe('Refunded');
    expect(agent.clock.now()).toEqual(new Date(DAY));
  });

  test('it skips nothing while the test is moving it', async () => {
    const agent = await start(resumable((turn) => turn.sleep('nap', 5000)));
    const { id } = await agent.send('go');
    const waiting = agent.watchTask(id);
    for (let second = 1; second < 5; second++) {
      await agent.clock.advance('1s');
      expect((await agent.getTask(id)).status.state).toBe('TASK_STATE_WORKING');
    }
    await waiting;
  });

  test('a pause runs out before a later timeout of its question', async () => {
    const run = (turn: Turn) => turn.ask('who', 'Who?', { timeoutMs: 9 * DAY }).catch(() => 'late');
    const agent = await start(resumable(run), { now: 0, pauseTimeoutMs: DAY });
    const { id } = await agent.send('go');
    await agent.clock.advance('10d');
    const { state, task } = await agent.task(id);
    expect([state, task.status.timestamp]).toEqual(['failed', new Date(DAY).toISOString()]);
  });

  test('a slow step is waited for before the clock moves', async () => {
    const run = (turn: Turn) => turn.step('slow', () => sleep(100, 'in time'), { timeoutMs: 5000 });
    const agent = await start(resumable(run));
    const { task } = (await agent.startTask('go')) as any;
    await agent.clock.advance('1h');
    expect((await agent.task(task.id)).text).toBe('in time');
  });

  test('a stuck step is outwaited, and its timeout then fires', async () => {
    const run = (turn: Turn) => turn.step('stuck', never, { timeoutMs: 5000 });
    const agent = await start(resumable(run), { patienceMs: 500 });
    const task = await agent.send('go');
    expect(statesOf(task)).toEqual(['stuck: running']);
    await agent.clock.advance('5s');
    expect(statesOf(await agent.task(task.id))).toEqual(['stuck: in_doubt']);
  });

  test('an agent that streams for ever is outwaited too', async () => {
    const run = async (turn: Turn) => {
      while (!turn.signal.aborted) await turn.write(await sleep(1, '.'));
    };
    const agent = await start(plain(run), { patienceMs: 300 });
    expect((await agent.send('go')).state).toBe('working');
  });
});

describe('a crash', () => {
  test('in a step leaves it in doubt, and a retry that keeps steps goes on', async () => {
    const agent = await start(refunds());
    const { id } = await agent.send('A-17');
    agent.crashIn('pay');
    const failed = await agent.answer(id, 'yes');
    expect([failed.state, statesOf(failed).at(-1)]).toEqual(['failed', 'pay: in_doubt']);
    expect(outside.payments).toHaveLength(1);

    const retried = agent.retryTask(id, { keepSteps: true });
    await expect.poll(() => outside.payments).toHaveLength(2);
    await agent.deliver(outside.notify);
    expect((await retried).text).toBe('Refunded');
  });

  test('armed again and again, it uses up the recoveries', async () => {
    const step = vi.fn<() => void>();
    const run = (turn: Turn) => turn.step('fatal', step, { idempotent: true });
    const agent = await start(resumable(run), { maxRecoveries: 3 });
    for (let crash = 0; crash < 4; crash++) agent.crashIn('fatal');
    expect((await agent.send('go')).state).toBe('failed');
    expect(step).toHaveBeenCalledTimes(4);
  });

  test('that never falls fails the close', async () => {
    const agent = await testAgent(refunds());
    agent.crashIn('up');
    await agent.send('A-17');
    await expect(agent.close()).rejects.toThrow('crashIn("up") never fell');
  });

  test('fails a turn that is not resumable, and aborts and closes nothing until the end', async () => {
    const [began, close] = [deferred<AbortSignal>(), vi.fn<() => void>()];
    const run = (turn: Turn) => (began.resolve(turn.signal), untilAborted(turn));
    const agent = await testAgent(plain(run, { close }));
    const { task } = (await agent.startTask('go')) as any;
    const signal = await began.promise;
    await agent.crash();
    expect((await agent.task(task.id)).state).toBe('failed');
    expect([signal.aborted, close.mock.calls.length]).toEqual([false, 0]);
    await agent.close();
    expect([signal.aborted, close.mock.calls.length]).toEqual([true, 1]);
  });

  test('can bring in the next version of the agent', async () => {
    const version = (name: string) =>
      resumable(async (turn) => {
        const first = await turn.step('first', () => name);
        await turn.sleep('nap', DAY);
        return `${first}, then ${name}`;
      });
    const agent = await start(version('old'));
    const { id } = await agent.send('go');
    await agent.crash(version('new'));
    expect((await agent.watchTask(id)).text).toBe('old, then new');
  });
});

test('a fake may deliver a callback from inside the step that calls it', async () => {
  const agent = await start(
    resumable(async (turn) => {
      const { url, wait } = await turn.callback('done');
      await turn.step('order', () => agent.deliver(url, 'at once'));
      return wait();
    }),
    { patienceMs: 600_000 },
  );
  expect((await agent.send('go')).text).toBe('at once');
});

test('resume gives a task its credential', async () => {
  const agent = await start(
    plain((turn) => (turn.memo ? `${turn.text.length}` : turn.authRequired('Sign in', true))),
  );
  expect((await agent.resume((await agent.send('go')).id, 'token')).text).toBe('5');
});

test("a profile and its subagents run on the AI SDK's mock model, with no key", async () => {
  const greet = { inputSchema: { type: 'object' }, execute: () => 'Hello' };
  const greeter = defineProfile({
    description: 'Greets',
    model: 'openai:gpt-5',
    apiKeyEnv: 'NO_SUCH_KEY',
    tools: { greet },
  });
  const front = defineProfile({ ...greeter, subagents: { greeter } });
  const model = modelThatCalls('greet', {});
  const agent = await start(front, { model });
  const task = await agent.send('hi');
  expect([task.text, model.doStreamCalls.length]).toEqual(['Hello', 2]);
  expect(task.steps).toMatchObject([
    { kind: 'model' },
    { kind: 'tool', result: 'Hello' },
    { kind: 'model', result: 'Hello' },
  ]);
});

test('a mistake is refused with its cause', async () => {
  await expect(testAgent({} as any)).rejects.toThrow('a description and a run function');
  await expect(testAgent(refunds(), { maxStep: 1 } as any)).rejects.toThrow(
    'did you mean maxSteps',
  );
  await expect(testAgent(refunds(), { now: NaN })).rejects.toThrow('now must be a date');
  await expect(testAgent(refunds(), { model: {} as any })).rejects.toThrow('is for a profile');
  const agent = await start(refunds());
  const { id } = await agent.send('A-17');
  await expect(agent.clock.advance('soon')).rejects.toThrow("not 'soon'");
  await expect(agent.clock.advance(-1)).rejects.toThrow('0 or more');
  await expect(agent.deliver('settled')).rejects.toThrow('use signal(taskId, name, value)');
  await expect(agent.answer(undefined as any, 'yes')).rejects.toThrow("takes a task's id");
  for (const method of ['task', 'steps', 'signal', 'resume']) {
    await expect(agent[method]({ id: 'a' })).rejects.toThrow(`${method} takes a task's id`);
  }
  await agent.answer(id, 'yes');
  await agent.cancelTask(id);
  await expect(agent.deliver(outside.notify)).rejects.toThrow(/404: .*its task has finished/);
  await agent.close();
  await expect(agent.task(id)).rejects.toThrow('was closed');
});
