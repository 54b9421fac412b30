/** A replica in this process, behind a network that fails. */
import { expect, test } from 'vitest';
import type { ServeOptions } from '../../index.js';
import { databaseProxy } from '../support/database-proxy.js';
import { newDatabase, openStore, psql } from '../support/database.js';
import { puppet } from '../support/puppet.js';
import { resumable, untilAborted } from '../support/resumable.js';
import { resultText, stateOf } from '../support/rpc.js';
import { startServer } from '../support/server.js';

type Where = ReturnType<typeof newDatabase>;

async function behindProxy(agent, where: ServeOptions & Where = newDatabase()) {
  const proxy = await databaseProxy(where.databaseUrl);
  const server = await startServer(agent, { ...where, databaseUrl: proxy.url });
  const health = async () => (await fetch(`${server.url}/healthz`)).status;
  return { ...server, where, proxy, health };
}

test.each([true, false])(
  'a commit whose answer was lost is looked up (it landed: %s)',
  async (lands) => {
    const calls: string[] = [];
    const server = await behindProxy(
      resumable(async (turn) => {
        for (const name of ['before', 'the-cut-one'])
          await turn.step(name, () => void calls.push(name));
        return 'done';
      }),
    );
    for (const of of ['first-message', 'the-cut-one', 'TASK_STATE_COMPLETED']) {
      server.proxy.cutAtCommit = { of, lands };
      expect(resultText(await server.send('first-message'))).toBe('done');
      expect([server.proxy.cutAtCommit, calls.splice(0)]).toEqual([
        undefined,
        ['before', 'the-cut-one'],
      ]);
    }
    expect((await server.list()).totalSize).toBe(3);
  },
);

test('in a short outage callers get 503, and a running turn ends as if there had been none', async () => {
  const agent = puppet();
  const server = await behindProxy(agent);
  const { id } = await server.start('go');
  const turn = await agent.turn('go');
  server.proxy.cut();
  await expect.poll(server.health).toBe(503);
  turn.end('done');
  for (const answer of [await server.trySend('more'), await server.call('GetTask', { id })]) {
    expect([answer.status, answer.reason]).toEqual([503, 'NOT_ACCEPTING_WORK']);
  }
  server.proxy.mode = 'open';
  await expect.poll(server.health).toBe(200);
  expect(resultText(await server.reaches(id, 'completed'))).toBe('done');
});

test('a replica that hears nothing stops its turns, another goes on, and the first comes back', async () => {
  const calls: string[] = [];
  const agentOn = (name: string) =>
    resumable(async (turn) => {
      await turn.step('first', () => void calls.push(`first on ${name}`));
      await turn.step(
        'second',
        async (step) => {
          calls.push(`second on ${name}`);
          if (name === 'a' && turn.text === 'go')
            await untilAborted(step).finally(() => calls.push('aborted on a'));
        },
        { idempotent: true },
      );
    });
  const a = await behindProxy(agentOn('a'));
  const b = await startServer(agentOn('b'), a.where);
  const { id } = await a.start('go');
  await expect.poll(() => calls).toContain('second on a');
  a.proxy.mode = 'silent';
  const unanswered = await a.trySend('in the outage');
  expect([unanswered.status, unanswered.reason]).toEqual([503, 'STORAGE_UNAVAILABLE']);
  await b.reaches(id, 'completed');
  expect(calls).toEqual(['first on a', 'second on a', 'aborted on a', 'second on b']);
  a.proxy.cut('open');
  await expect.poll(a.health).toBe(200);
  expect(stateOf(await a.send('after'))).toBe('completed');
});

test('a lone replica that was cut off for long fails what was running, and serves again', async () => {
  const agent = puppet();
  const server = await behindProxy(agent, { ...newDatabase(), pauseTimeoutMs: 1000 });
  const { id } = await server.start('go', { contextId: 'c' });
  const turn = await agent.turn('go');
  server.proxy.cut();
  await expect.poll(() => turn.signal.aborted).toBe(true);
  turn.end('too late');
  server.proxy.mode = 'open';
  await expect.poll(server.health).toBe(200);
  const task = await server.reaches(id, 'failed');
  expect(task.metadata.kedi_interruption.reason).toBe('server_interrupted');
  await server.start('next', { contextId: 'c' });
  await agent.turn('next');
  const errors = server.logged.filter(({ stack }) => stack);
  expect(errors, 'the outage is told once, and not by all that meets it').toEqual([]);
});

test('a replica that was retired without knowing it can neither commit nor begin a step', async () => {
  const [gate, calls] = [puppet(), [] as string[]];
  const server = await behindProxy(
    resumable(async (turn) => {
      await turn.step('first', () => gate.run(turn));
      await turn.step('second', () => void calls.push('second'));
    }),
  );
  const { id } = await server.start('go');
  const step = await gate.turn('go');
  const schema = server.where.databaseSchema;
  await psql(`
    DELETE FROM ${schema}.replicas;
    UPDATE ${schema}.sessions SET owner = NULL, vacant_since = 0`);
  step.end();
  await expect
    .poll(async () => (await server.call('GetTask', { id })).result?.status.state)
    .toBe('TASK_STATE_FAILED');
  expect([calls, gate.turns.length]).toEqual([[], 1]);
});

test('a replica that was retired without knowing it takes no webhook', async () => {
  const where = newDatabase();
  const [store, schema] = [await openStore(where), where.databaseSchema];
  await psql(`
    INSERT INTO ${schema}.tasks
      (id, principal, session, state, status_at, revision, log_bytes, holds, is_loose, record)
    VALUES ('t', 'p', 's', 'failed', 0, 1, 0, false, false, '{}');
    INSERT INTO ${schema}.webhooks (task, name, target, delivered, last_event)
    VALUES ('t', 'w', '{}', 0, 1)`);
  expect(await store.outbox.take('t', 'w')).toEqual({ delivered: 0 });
  await psql(`DELETE FROM ${schema}.replicas`);
  expect(await store.outbox.take('t', 'w').finally(() => store.close())).toBeUndefined();
});

test.each(['runs', 'waits'])(
  'a post to a callback does not pass one that was left in the mail, while its task %s',
  async (phase) => {
    const gate = puppet();
    let url = '';
    const server = await behindProxy(
      resumable(async (turn) => {
        const callback = await turn.callback('paid');
        await turn.step('order', () => ((url = callback.url), gate.run(turn)));
        return callback.wait();
      }),
    );
    const { id: taskId } = await server.start('go');
    const step = await gate.turn('go');
    const schema = server.where.databaseSchema;
    if (phase === 'waits') step.end();
    const seated = () => psql(`SELECT FROM ${schema}.tasks WHERE place IS NOT NULL`);
    await expect.poll(seated).toHaveLength(phase === 'waits' ? 0 : 1);

    // As a replica leaves it for an owner that has died: no notice follows.
    const [{ address }] = await psql(`SELECT address FROM ${schema}.callbacks`);
    const signal = { ...address, type: 'signal', id: 'first', at: Date.now(), value: 'first' };
    await psql(
      `INSERT INTO ${schema}.letters (id, task, session, letter)
       SELECT 'first', id, session, $1 FROM ${schema}.tasks`,
      [{ id: 'first', taskId, command: { type: 'signal', signal } }],
    );
    const headers = { 'content-type': 'application/json' };
    await fetch(url, { method: 'POST', headers, body: '"second"' });
    step.end();
    expect(resultText(await server.reaches(taskId, 'completed'))).toBe('first');
  },
);

test('a replica shuts down while its database is away', async () => {
  const agent = puppet();
  const server = await behindProxy(agent);
  await server.start('go');
  const turn = await agent.turn('go');
  server.proxy.mode = 'silent';
  await server.close({ graceMs: 0 });
  expect(turn.signal.aborted).toBe(true);
});
