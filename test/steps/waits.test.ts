import { expect, test } from 'vitest';
import { approvalRequest, createApp, type Turn, WaitTimeoutError } from '../../index.js';
import { deferred } from '../../runtime/deferred.js';
import { resumable, serveSteps } from '../support/resumable.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';

const DAY = 86_400_000;
const dataOf = (task) => task.artifacts.at(-1).parts[0].data;

async function onManualClock(run: (turn: Turn) => unknown, limits = {}) {
  const rig = await startRuntime(resumable(run), limits);
  const rests = () => expect.poll(() => rig.runtime.operator.actors()).toEqual([]);
  const ends = async (id: string) => {
    await expect
      .poll(async () => (rig.clock.advance(0), stateOf(await rig.get(id))))
      .toMatch(/completed|failed/);
    return rig.get(id);
  };
  return { ...rig, rests, ends };
}

test('a sleeper says until when, holds nothing, runs no catch or finally, and wakes on time', async () => {
  const seen: string[] = [];
  const rig = await onManualClock(
    async (turn) => {
      if (turn.text === 'other') return 'ran';
      turn.signal.addEventListener('abort', () => seen.push('aborted'));
      try {
        await turn.sleep('nap', DAY);
      } finally {
        seen.push('finally');
      }
    },
    { maxPendingTasks: 1, maxConcurrency: 1 },
  );
  const { id } = await rig.start('go', { contextId: 'c' });
  await rig.rests();
  const asleep = await rig.get(id);
  expect([stateOf(asleep), statusText(asleep)]).toEqual([
    'working',
    'Waiting until 2030-01-02T00:00:00.000Z.',
  ]);
  expect(resultText(await rig.send('other', { contextId: 'c' }))).toBe('ran');
  rig.clock.advance(DAY - 1);
  await rig.send('other');
  expect(seen).toEqual([]);
  rig.clock.advance(1);
  expect([stateOf(await rig.ends(id)), seen]).toEqual(['completed', ['finally']]);
});

test('a time counts only the first time, and a date that has passed is no mistake', async () => {
  const rig = await onManualClock(async (turn) => {
    await turn.sleep('past', new Date(0));
    await turn.sleep('until noon', Date.parse('2030-01-01T12:00Z') - rig.clock.now());
  });
  const { id } = await rig.start('go');
  await rig.rests();
  rig.clock.advance(DAY);
  expect(stateOf(await rig.ends(id))).toBe('completed');
});

test('of waits that fell due together, the earlier comes first', async () => {
  const rig = await onManualClock((turn) =>
    Promise.race([
      turn.sleep('long', 2000).then(() => 'long'),
      turn.sleep('short', 1000).then(() => 'short'),
    ]),
  );
  const { id } = await rig.start('go');
  await rig.rests();
  rig.clock.advance(DAY);
  expect(resultText(await rig.ends(id))).toBe('short');
});

test('a wait beside a running step keeps the slot, and ends in place', async () => {
  const [work, seen] = [deferred(), [] as string[]];
  const server = await serveSteps(async (turn) => {
    seen.push('run');
    await Promise.all([
      turn.step('work', () => work.promise),
      turn.sleep('nap', 10).then(() => work.resolve()),
    ]);
  });
  expect([stateOf(await server.send('go')), seen]).toEqual(['completed', ['run']]);
});

test('a timer that fell due while the server was down fires at start', async () => {
  const server = await serveSteps((turn) => turn.sleep('nap', 300));
  // From its stream, since a poll could miss so short a wait.
  const events = await server.stream('go');
  await events.until('working');
  const { taskId: id, status } = (await events.until('working')).result.statusUpdate;
  const until = Date.parse(/until (.*)\./.exec(statusText({ status }))![1]!);
  await server.close();
  await expect.poll(Date.now).toBeGreaterThan(until);
  expect(stateOf(await (await server.redeploy()).reaches(id, 'completed'))).toBe('completed');
});

test('sleepers that fall due together all run, within the slots and past the pending limit', async () => {
  let [running, most, woken] = [0, 0, 0];
  const rig = await onManualClock(
    async (turn) => {
      await turn.sleep('nap', DAY);
      await turn.step('work', async () => {
        most = Math.max(most, ++running);
        await turn.task();
        running--;
        woken++;
      });
    },
    { maxConcurrency: 20, maxPendingTasks: 100 },
  );
  for (let batch = 0; batch < 12; batch++) {
    await Promise.all(Array.from({ length: 100 }, () => rig.start('go')));
    await rig.rests();
  }
  rig.clock.advance(DAY);
  await expect.poll(() => woken, { timeout: 50_000 }).toBe(1200);
  expect(most).toBeLessThanOrEqual(20);
});

test('an ask pauses, outlasts a restart, and is run again with the first message', async () => {
  const server = await serveSteps(async (turn) => {
    const { text, by, approved, message } = await turn.ask('name', 'Who?');
    return { first: turn.text, text, by, approved, id: message.messageId };
  });
  const paused = await server.send('go');
  expect([stateOf(paused), statusText(paused)]).toEqual(['input_required', 'Who?']);
  const task = await (await server.crash()).send('Ada', { taskId: paused.id, messageId: 'm' });
  expect(dataOf(task)).toEqual({
    first: 'go',
    text: 'Ada',
    by: expect.stringMatching(/^key:/),
    approved: false,
    id: 'm',
  });
});

test('an approval is asked again, as the same request, until it has a yes or a no', async () => {
  const server = await serveSteps(async (turn) => {
    const answers = [
      await turn.ask('ok', approvalRequest('pay', 1)),
      await turn.ask('ok', approvalRequest('pay', 2)),
    ];
    return answers.map(({ approved }) => approved);
  });
  const { id: taskId, status } = await server.send('go');
  expect((await server.send('maybe', { taskId })).status.message.parts).toEqual(
    status.message.parts,
  );
  const approval = { data: { approved: true, id: status.message.parts[1].data.id } };
  expect(statusText(await server.send('', { taskId, parts: [approval] }))).toMatch(/2$/);
  expect(stateOf(await server.send('', { taskId, parts: [approval] }))).toBe('input_required');
  expect(dataOf(await server.send('no', { taskId }))).toEqual([true, false]);
});

test('a wait that runs out throws WaitTimeoutError, and may be made again', async () => {
  const rig = await onManualClock(async (turn) => {
    const ranOut = (error) => error instanceof WaitTimeoutError && error.step;
    const asked = await turn.ask('ok', '?', { timeoutMs: DAY }).catch(ranOut);
    const bank = await turn.callback('bank');
    return [
      asked,
      await bank.wait({ timeoutMs: DAY }).catch(ranOut),
      await bank.wait(),
      await bank.wait(),
    ];
  });
  const { id } = await rig.send('go');
  for (const words of ['Waiting for a callback until', 'Waiting for a callback.']) {
    await rig.rests();
    rig.clock.advance(DAY);
    await expect.poll(async () => statusText(await rig.get(id))).toContain(words);
  }
  await rig.runtime.signals.send(id, 'bank', 'paid');
  expect(dataOf(await rig.ends(id))).toEqual(['ok', 'bank', 'paid', 'paid']);
});

test.each(['sleep', 'ask', 'callback', 'retry'])(
  'after a cancel during a %s, nothing wakes',
  async (kind) => {
    let runs = 0;
    const rig = await onManualClock(async (turn) => {
      if (turn.text === 'other') return;
      runs++;
      if (kind === 'sleep') await turn.sleep('nap', DAY);
      if (kind === 'ask') await turn.ask('ok', '?', { timeoutMs: DAY });
      if (kind === 'callback') await (await turn.callback('bank')).wait({ timeoutMs: DAY });
      await turn.step('flaky', () => Promise.reject(new Error('no')), {
        retries: 1,
        retryDelayMs: DAY,
      });
    });
    const { id } = await rig.start('go');
    await rig.rests();
    expect(stateOf(await rig.cancel(id))).toBe('canceled');
    rig.clock.advance(2 * DAY);
    await rig.send('other');
    expect([runs, await rig.store.upkeep.waiters({ limit: 9 })]).toEqual([1, []]);
  },
);

async function awaitingTheBank(options = {}) {
  const urls: string[] = [];
  const server = await serveSteps(async (turn) => {
    const { url, wait } = await turn.callback('bank');
    await turn.step('pay', () => void urls.push(url));
    const body = await wait();
    await turn.ask('hold on', '?');
    return { body };
  }, options);
  const { id } = await server.start('go');
  await server.waits(id);
  const post = (body?: BodyInit, type?: string, url = urls[0]!) =>
    fetch(url, { method: 'POST', body, headers: type ? { 'content-type': type } : {} });
  const finish = async (by = server) => {
    await by.reaches(id, 'input_required');
    return dataOf(await by.send('ok', { taskId: id })).body;
  };
  return { server, id, url: urls[0]!, post, finish };
}

test.each([
  ['{"paid":[1]}', 'application/json; charset=utf-8', { paid: [1] }],
  ['null', 'application/problem+json', null],
  ['{"paid":true}', 'text/plain', '{"paid":true}'],
  ['a=1&b=é', 'application/x-www-form-urlencoded', 'a=1&b=é'],
  [Buffer.from('no type'), undefined, 'no type'],
  [undefined, undefined, ''],
  ['', 'application/json', ''],
])(
  'a POST of %s as %s needs no credential, and only the first counts',
  async (body, type, value) => {
    const { post, finish } = await awaitingTheBank();
    expect([
      (await post(body, type)).status,
      (await post('"second"', 'application/json')).status,
    ]).toEqual([200, 200]);
    expect(await finish()).toEqual(value);
    expect((await post('late')).status).toBe(404);
  },
);

test('a POST that was answered is on disk', async () => {
  const { server, post, finish } = await awaitingTheBank();
  await post('paid');
  expect(await finish(await server.crash())).toBe('paid');
});

test('a bad POST, a wrong token or a message leaves the task waiting', async () => {
  const { server, id, url, post, finish } = await awaitingTheBank();
  const wrong = url.slice(0, -1) + (url.endsWith('A') ? 'B' : 'A');
  const answers = [
    await post('x'.repeat(1024 * 1024 + 1)),
    await post('{', 'application/json'),
    await post('paid', undefined, wrong),
    await fetch(url),
  ];
  expect(answers.map(({ status }) => status)).toEqual([413, 400, 404, 404]);
  expect((await server.trySend('paid', { taskId: id })).reason).toBe('UNSUPPORTED_OPERATION');
  await post('x'.repeat(1024 * 1024));
  expect(await finish()).toHaveLength(1024 * 1024);
});

test('the URL is under the public one, and without any address a callback is a mistake', async () => {
  const { url } = await awaitingTheBank({ publicUrl: 'https://agents.example/refunds/' });
  expect(url).toMatch(/^https:\/\/agents\.example\/refunds\/callbacks\/[\w-]{43,}$/);
  const rig = await startRuntime(
    resumable((turn) => turn.callback('bank')),
    { hasAddress: false },
  );
  expect(statusText(await rig.send('go'))).toMatch(/"bank".*publicUrl/);
});

test('the URL is in no task, error or log, even if the agent puts it there', async () => {
  let token = '';
  const server = await serveSteps(async (turn) => {
    const { url } = await turn.callback('bank');
    token = url.split('/').at(-1)!;
    turn.progress(url);
    turn.setMetadata({ url });
    await turn.write(url);
    await turn.ask('ok', url);
    await turn.step('pay', () => Promise.reject(new Error(`could not register ${url}`)));
  });
  const { id } = await server.send('go');
  await server.send('yes', { taskId: id });
  const told = JSON.stringify([await (await server.subscribe(id, '0')).all(), server.logged]);
  expect(told).toContain('could not register');
  expect(told).not.toContain(token);
});

test('signals that come early are kept, and each goes to one callback of its name', async () => {
  const server = await serveSteps(async (turn) => {
    await turn.ask('ready', '?');
    const values: unknown[] = [];
    for (let count = 0; count < 3; count++) values.push(await (await turn.callback('tick')).wait());
    return values;
  });
  const { id } = await server.send('go');
  for (const value of [1, { two: 2 }]) await server.signal(id, 'tick', value);
  await server.signal(id, 'other', 'unused');
  await server.start('yes', { taskId: id });
  await server.waits(id);
  await server.signal(id, 'tick', 3);
  expect(dataOf(await server.reaches(id, 'completed'))).toEqual([1, { two: 2 }, 3]);
  await expect(server.signal(id, 'tick')).rejects.toThrow('it is completed');
  await expect(server.signal('nothing', 'tick')).rejects.toThrow('was not found');
  await expect(server.signal(id, 'tick', () => {})).rejects.toThrow('not JSON');
});

test('a signal reaches a turn that is in the middle of a step', async () => {
  const [work, urls] = [deferred(), [] as string[]];
  const server = await serveSteps(async (turn) => {
    const { url, wait } = await turn.callback('bank');
    const paying = turn.step('pay', () => (urls.push(url), work.promise));
    const body = await wait();
    work.resolve();
    return paying.then(() => body);
  });
  const answer = server.send('go');
  await expect.poll(() => urls).toHaveLength(1);
  await fetch(urls[0]!, { method: 'POST', body: 'paid' });
  expect(resultText(await answer)).toBe('paid');
});

test('an app has signal too', async () => {
  const options = { allowUnauthenticated: true, logLevel: 'silent' } as const;
  const app = await createApp({ description: 'Plain', run() {} }, options);
  await expect(app.signal('nothing', 'bank')).rejects.toThrow('was not found');
  await app.close();
});

test('an artifact that a step stored outlasts a wait that is longer than its lifetime', async () => {
  const { send } = await serveSteps(
    async ({ step, sleep, sessionArtifacts }) => {
      const { id } = await step('fetch', () => sessionArtifacts.store('large'));
      await sleep('nap', 1600);
      return sessionArtifacts.load(id);
    },
    { artifactLifetimeMs: 1500 },
  );
  expect(resultText(await send('go'))).toBe('large');
});
