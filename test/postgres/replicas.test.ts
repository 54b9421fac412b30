/** Servers in this process that share a schema, each with an agent of its own. */
import { describe, expect, test } from 'vitest';
import type { ServeOptions } from '../../index.js';
import { databaseProxy } from '../support/database-proxy.js';
import { newDatabase, psql } from '../support/database.js';
import { puppet } from '../support/puppet.js';
import { startReceiver } from '../support/receiver.js';
import { resumable } from '../support/resumable.js';
import { brief, message, resultText, stateOf } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

/** `agentOf` is given the replica's name. Each has seen the other once this resolves. */
async function twoReplicas<A>(
  agentOf: (name: string) => A,
  options: ServeOptions = {},
  isDeaf = false,
) {
  const where = newDatabase();
  const proxy = Object.assign(await databaseProxy(where.databaseUrl), { isDeaf });
  const start = async (name: string) => {
    const agent = agentOf(name);
    const server = await startServer(agent as any, {
      ...where,
      databaseUrl: proxy.url,
      ...options,
    });
    return { ...server, agent };
  };
  const [a, b] = [await start('a'), await start('b')];
  await expect.poll(() => a.logged.some(({ others }) => others === 1)).toBe(true);
  return { a, b, table: (name: string) => psql(`SELECT * FROM ${where.databaseSchema}.${name}`) };
}

describe.each([
  ['with notices', false],
  ['by polling alone', true],
])('%s', (_, isDeaf) => {
  test('a stream on one replica follows a turn on another, and goes on from any event', async () => {
    const { a, b } = await twoReplicas(puppet, {}, isDeaf);
    const { id } = await a.start('go');
    const turn = await a.agent.turn('go');
    const stream = await b.subscribe(id);
    await turn.write('one');
    const { eventId } = await stream.until('=one');
    await turn.write(' two');
    turn.end();
    const rest = (await stream.all()).filter((event) => +event.eventId > +eventId).map(brief);
    expect(rest).toEqual(['+ two', '=one two', 'completed']);
    expect((await (await a.subscribe(id, eventId)).all()).map(brief)).toEqual(rest);
  });

  test('a cancel on one replica aborts the agent on another, however fast that writes', async () => {
    const { a, b, table } = await twoReplicas(puppet, {}, isDeaf);
    const { id } = await a.start('go');
    const turn = await a.agent.turn('go');
    const writing = setInterval(() => void turn.write('x'), 1);
    turn.signal.addEventListener('abort', () => clearInterval(writing));
    expect(stateOf(await b.cancel(id))).toBe('canceled');
    await expect.poll(() => turn.signal.aborted).toBe(true);
    turn.end();
    await expect.poll(() => table('letters')).toEqual([]);
  });

  test('the turns of a context run one at a time, in the order that any replica admitted them', async () => {
    const [began, running] = [[] as string[], new Set<string>()];
    const gate = puppet();
    const { a, b } = await twoReplicas(
      () => async (turn) => {
        began.push(`${turn.text} beside ${running.size}`);
        running.add(turn.text);
        if (turn.text === '0') await gate.run(turn);
        turn.state.count = (turn.state.count ?? 0) + 1;
        running.delete(turn.text);
        return String(turn.state.count);
      },
      {},
      isDeaf,
    );
    const tasks: any[] = [];
    for (const [index, via] of [a, b, a, b, b, a, a, b].entries()) {
      tasks.push(await via.start(String(index), { contextId: 'c' }));
    }
    (await gate.turn('0')).end();
    expect(resultText(await a.reaches(tasks.at(-1).id, 'completed'))).toBe('8');
    expect(began).toEqual(tasks.map((_, index) => `${index} beside 0`));
  });

  test('a task that finds no slot runs on a replica that has one, or on the first to free one', async () => {
    const { a, b } = await twoReplicas(puppet, { maxConcurrency: 1, maxPendingTasks: 3 }, isDeaf);
    for (const text of ['1', '2']) await a.start(text);
    const second = await b.agent.turn('2');
    await a.start('3');
    second.end();
    await b.agent.turn('3');
    expect(a.agent.texts()).toEqual(['1']);
  });

  test('a callback reaches a turn that runs on another replica, and only the first post counts', async () => {
    const gate = puppet();
    let path = '';
    const { a, b } = await twoReplicas(
      () =>
        resumable(async (turn) => {
          const callback = await turn.callback('paid');
          await turn.step('order', () => ((path = new URL(callback.url).pathname), gate.run(turn)));
          return `paid ${JSON.stringify(await callback.wait())}`;
        }),
      {},
      isDeaf,
    );
    const { id } = await a.start('go');
    const step = await gate.turn('go');
    for (const body of ['1', '2']) {
      const headers = { 'content-type': 'application/json' };
      expect((await fetch(b.url + path, { method: 'POST', body, headers })).ok).toBe(true);
    }
    step.end();
    expect(resultText(await b.reaches(id, 'completed'))).toBe('paid 1');
  });
});

test('copies of a message that reach both replicas at once make one task, and one answer', async () => {
  const heard: string[] = [];
  const { a, b } = await twoReplicas(() => (turn) => {
    heard.push(turn.text);
    return turn.text.startsWith('ask') ? turn.inputRequired('?') : 'done';
  });
  const everywhere = async (sent) => {
    const answers = [a, b, a, b].map((one) => one.result('SendMessage', { message: sent }));
    const ids = new Set((await Promise.all(answers)).map(({ task }) => task.id));
    expect(ids.size).toBe(1);
    return [...ids][0];
  };
  await Promise.all(
    Array.from({ length: 20 }, async (_, index) => {
      const taskId = await everywhere(message(`ask ${index}`, index % 2 ? { contextId: 'c' } : {}));
      await everywhere(message(`answer ${index}`, { taskId }));
    }),
  );
  expect([heard.length, new Set(heard).size, (await b.list()).totalSize]).toEqual([40, 40, 20]);
});

test("one replica's page token is good on another, and a principal sees only its own on both", async () => {
  const { a, b } = await twoReplicas(() => () => 'ok', { auth: TWO_CALLERS });
  const ids = [(await a.send('1')).id, (await b.send('2')).id, (await a.send('3')).id];
  const first = await a.list({ pageSize: 2 });
  const second = await b.list({ pageSize: 2, pageToken: first.nextPageToken });
  expect([...first.tasks, ...second.tasks].map(({ id }) => id)).toEqual(ids.toReversed());
  expect((await b.bob.call('GetTask', { id: ids[0] })).reason).toBe('TASK_NOT_FOUND');
});

test('tasks that wait for any replica count against --max-pending-tasks', async () => {
  const { a, b } = await twoReplicas(puppet, { maxConcurrency: 1, maxPendingTasks: 3 });
  await Promise.all([a.start('a'), b.start('b')]);
  const params = () => ({ message: message('more'), configuration: { returnImmediately: true } });
  const reasons: unknown[] = [];
  for (let count = 0; count < 6; count++)
    reasons.push((await a.call('SendMessage', params())).reason);
  expect([reasons[0], reasons[1], reasons.at(-1)]).toEqual([undefined, undefined, 'LIMIT_REACHED']);
});

test('each timer fires once, whichever replica set it', async () => {
  const woke: string[] = [];
  const { a, b } = await twoReplicas(() =>
    resumable(async (turn) => {
      await turn.sleep('nap', 1500);
      await turn.step('wake', () => void woke.push(turn.text));
    }),
  );
  const texts = Array.from({ length: 30 }, (_, index) => String(index));
  const tasks = await Promise.all(texts.map((text, index) => (index % 2 ? a : b).send(text)));
  expect([woke.toSorted(), new Set(tasks.map(stateOf))]).toEqual([
    texts.toSorted(),
    new Set(['completed']),
  ]);
});

test('a credential waits for a session that another replica has, and is never stored', async () => {
  const { a, b, table } = await twoReplicas(puppet);
  const { id } = await a.start('first', { contextId: 'c' });
  const first = await a.agent.turn('first');
  first.end(first.authRequired('Sign in'));
  await a.reaches(id, 'auth_required');
  await a.start('busy', { contextId: 'c' });
  const busy = await a.agent.turn('busy');
  const resumed = b.resume(id, 'the-credential');
  await b.get(id);
  busy.end();
  await resumed;
  (await b.agent.turn('the-credential')).end();
  await a.reaches(id, 'completed');
  expect(JSON.stringify([await table('tasks'), await table('events')])).not.toContain(
    'the-credential',
  );
});

test('a webhook has one sender at a time, keeps its order, and outlasts that sender', async () => {
  const receiver = await startReceiver();
  const pushAllow = [`127.0.0.1:${receiver.port}`];
  const { a, b } = await twoReplicas(
    () => (turn) => (turn.text === 'end' ? 'done' : turn.inputRequired('more?')),
    { push: true, pushAllow },
  );
  let [open, mostOpen] = [0, 0];
  receiver.answer = async () => {
    mostOpen = Math.max(mostOpen, ++open);
    await new Promise((resolve) => setTimeout(resolve, 20));
    return (open--, 204);
  };
  const { id: taskId } = await a.send('begin');
  await b.result('CreateTaskPushNotificationConfig', { taskId, url: receiver.url });
  for (const via of [a, b, a, b]) await via.send('again', { taskId });
  const numbers = () => receiver.accepted.map(({ headers }) => +headers['troupe-event-id']);
  await expect.poll(() => numbers().at(-1)).toBe(15);
  expect([numbers(), mostOpen]).toEqual([Array.from({ length: 12 }, (_, index) => index + 4), 1]);

  receiver.answer = () => 503;
  await a.send('end', { taskId });
  await expect.poll(() => receiver.attempts.length).toBeGreaterThan(12);
  await a.close();
  receiver.answer = () => 204;
  await receiver.hears('completed');
});

test('a replica that stops hands its resumable work over, and one that starts touches none', async () => {
  const where = newDatabase();
  const [gate, calls] = [puppet(), [] as string[]];
  const start = (name: string) =>
    startServer(
      resumable(async (turn) => {
        await turn.step(
          'first',
          () => (calls.push(`${turn.text} first on ${name}`), gate.run(turn)),
        );
        await turn.step('second', () => void calls.push(`${turn.text} second on ${name}`));
      }),
      where,
    );
  const a = await start('a');
  const [one, two] = [
    await a.start('one', { contextId: 'c' }),
    await a.start('two', { contextId: 'c' }),
  ];
  const step = await gate.turn('one');
  const b = await start('b');
  expect([stateOf(await b.get(one.id)), step.signal.aborted]).toEqual(['working', false]);
  const closed = a.close();
  step.end();
  await closed;
  (await gate.turn('two')).end();
  await b.reaches(two.id, 'completed');
  expect(calls).toEqual(['one first on a', 'one second on b', 'two first on b', 'two second on b']);
});

test('retention keeps to the bounds beside the work of both', async () => {
  const { a, b, table } = await twoReplicas(() => () => 'ok', { maxTasks: 5 });
  const ids: string[] = [];
  for (let count = 0; count < 12; count++) ids.push((await (count % 2 ? a : b).send('hi')).id);
  await expect
    .poll(async () => (await a.list()).tasks.map(({ id }) => id))
    .toEqual(ids.slice(7).toReversed());
  await expect.poll(async () => (await table('sessions')).length).toBe(5);
  expect(new Set((await table('events')).map(({ task }) => task)).size).toBe(5);
});

test('any text that a directory keeps, the database keeps', async () => {
  const odd = 'a\0b \ud800 \\u0000 "\'{},\\ 𝒳';
  const { a, b } = await twoReplicas(() =>
    resumable(async (turn) => {
      const kept = await turn.step(odd.slice(4), () => ({ [odd]: turn.text }));
      const { text } = await turn.ask('again', odd);
      turn.state[odd] = kept[odd]!;
      return text + kept[odd];
    }),
  );
  const sent = { messageId: odd, contextId: odd };
  const { id } = await a.send(odd, sent);
  const task = await b.send(odd, { taskId: id });
  expect([resultText(task), task.contextId, (await b.send(odd, sent)).id]).toEqual([
    odd + odd,
    odd,
    id,
  ]);
  expect((await a.list({ contextId: odd })).totalSize).toBe(1);
  expect((await a.call('GetTask', { id: odd })).reason).toBe('TASK_NOT_FOUND');
});

test('a bound on unfinished tasks holds for all replicas together', async () => {
  const { a, b } = await twoReplicas(() => (turn) => turn.inputRequired('?'), {
    maxTasksPerPrincipal: 12,
  });
  const statuses: number[] = [];
  for (let count = 0; count < 20; count++)
    statuses.push((await (count % 2 ? a : b).trySend('hi')).status);
  expect(statuses.slice(0, 12)).toEqual(Array(12).fill(200));
  expect(statuses.slice(14)).toEqual(Array(6).fill(429));
});
