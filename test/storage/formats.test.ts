import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { TASK_STATES } from '../../machines/protocol/a2a.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { systemClock } from '../../runtime/services/clock.js';
import { FORMAT } from '../../storage/home.js';
import { openReadOnly } from '../../storage/lmdb/read-only.js';
import { verifyState } from '../../storage/lmdb/tools/verify.js';
import { everyStepAgent, FIRST_FORMAT_WITH_STEPS, NAP_MS } from '../fixtures/every-kind-of-step.js';
import { writeEveryKindOfStep } from '../fixtures/every-kind-of-step.js';
import { BLOB, copyDirectory, everyKindAgent, ODD_CONTEXT } from '../fixtures/every-kind.js';
import { TIMELESS, writeEveryKind } from '../fixtures/every-kind.js';
import { newStateDir, ROOT } from '../support/files.js';
import { startReceiver } from '../support/receiver.js';
import { brief, message, resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const dataOf = (task) => task.artifacts.at(-1).parts[0].data;

const committed =
  (format: number, part = '') =>
  async (stateDir: string) => {
    const fixture = join(ROOT, 'test', 'fixtures', `format-${format}`, part);
    copyDirectory(fixture, stateDir);
    return JSON.parse(readFileSync(join(fixture, 'told.json'), 'utf8'));
  };

const FORMATS = Array.from({ length: FORMAT }, (_, index) => index + 1);

describe.each([
  ...FORMATS.map((format) => [`format ${format}`, committed(format)] as const),
  ['today', writeEveryKind] as const,
])('a directory of %s', (_, fill) => {
  async function opened(options = {}) {
    const stateDir = newStateDir();
    const told = await fill(stateDir);
    const server = await startServer(everyKindAgent, { ...TIMELESS, stateDir, ...options });
    return { ...told, stateDir, server };
  }

  test('is sound, and holds tasks in every state, their receipts and an owed webhook', async () => {
    const stateDir = newStateDir();
    const { tasks } = await fill(stateDir);
    expect((await verifyState(stateDir)).problems).toEqual([]);
    const store = await openReadOnly(stateDir);
    const query = { states: TASK_STATES, order: 'oldest', limit: 100 } as const;
    const states = (await store.tasks.list(query)).map(({ state }) => state);
    expect(new Set(states)).toEqual(new Set(TASK_STATES));
    const inRun = await store.tasks.list({ ...query, scope: { ticketRunId: 'run-1' } });
    expect(inRun.map(({ taskId }) => taskId)).toEqual([tasks.ticketed.id]);
    expect(await store.outbox.owed()).toEqual([tasks.owed.id]);
    for (const { id, history } of Object.values<any>(tasks)) {
      expect((await store.tasks.receipt('user:alice', history[0].messageId))?.taskId).toBe(id);
    }
    await store.close();
  });

  test('shows each task as it was told, and fails those that were under way', async () => {
    const { server, tasks, bobs, totalSize } = await opened();
    const { working, submitted, ...atRest } = tasks;
    for (const task of Object.values<any>(atRest)) expect(await server.get(task.id)).toEqual(task);
    for (const { id, artifacts } of [working, submitted]) {
      const task = await server.get(id);
      expect([stateOf(task), task.artifacts]).toEqual(['failed', artifacts]);
      expect(task.metadata.kedi_interruption.reason).toBe('server_interrupted');
    }
    expect(await server.bob.get(bobs.id)).toEqual(bobs);
    expect((await server.list({ pageSize: 100 })).tasks).toHaveLength(totalSize);
    expect((await server.list({ contextId: ODD_CONTEXT })).totalSize).toBe(2);
    const replay = await (await server.subscribe(tasks.streamed.id, '0')).all();
    expect(replay.map(brief)).toContain('=one, ');
    expect(brief(replay.at(-1))).toBe('completed');
  });

  test('recognises resent messages, even of a dropped task', async () => {
    const { server, tasks, reply } = await opened();
    expect(await server.send('stream', { messageId: 'streamed' })).toEqual(tasks.streamed);
    const again = { message: message('reply', { messageId: 'reply' }) };
    expect(await server.result('SendMessage', again)).toEqual(reply);
    const dropped = await server.trySend('store', { messageId: 'dropped', contextId: 'shelf' });
    expect(dropped.reason).toBe('TASK_NOT_FOUND');
  });

  test('carries on paused tasks and sessions', async () => {
    const { server, tasks } = await opened();
    const answer = async ({ id }) => dataOf(await server.send('answer', { taskId: id }));
    expect(await answer(tasks.asking)).toEqual({
      memo: { asked: 'which' },
      schema: { type: 'object' },
    });
    expect(await answer(tasks.authorizing)).toEqual({ memo: { asked: 'who' }, schema: null });
    expect(dataOf(await server.send('recall', { contextId: ODD_CONTEXT }))).toEqual({
      state: { turns: 2 },
      history: ['remember first', { turn: 1 }, 'remember second', { turn: 2 }],
    });
  });

  test('has its session artifacts, and knows why the others are gone', async () => {
    const { server, artifacts } = await opened();
    const load = (id: string) => server.send(`load ${id}`, { contextId: 'shelf' });
    expect(resultText(await load(artifacts.note))).toBe('a note');
    expect(resultText(await load(artifacts.blob))).toBe(Buffer.from(BLOB).toString('base64'));
    expect(statusText(await load(artifacts.released))).toContain('released');
    expect(statusText(await load(artifacts.expired))).toContain('expired');
  });

  test('sends a webhook what it is still owed, and no more', async () => {
    const receiver = await startReceiver();
    // The stored URL is not allowed here, so nothing is sent until the webhook is moved.
    const { server, tasks } = await opened({
      push: true,
      pushAllow: [`127.0.0.1:${receiver.port}`],
    });
    for (const { id } of [tasks.delivered, tasks.owed]) {
      const config = { taskId: id, id: 'hook' };
      expect(await server.result('GetTaskPushNotificationConfig', config)).toMatchObject(config);
      await server.result('CreateTaskPushNotificationConfig', { ...config, url: receiver.url });
    }
    await receiver.hears('completed');
    expect(receiver.accepted[0].body.task.id).toBe(tasks.owed.id);
    expect(JSON.stringify(receiver.accepted)).not.toContain(tasks.delivered.id);
  });

  test('lets retention drop all that is finished, and stays sound', async () => {
    const limits = { maxTasksPerPrincipal: 1, maxSessions: 1, dedupeWindowMs: 0 };
    const { server, stateDir, tasks } = await opened(limits);
    const left = (await server.list()).tasks.map(({ id }) => id);
    expect(new Set(left)).toEqual(new Set([tasks.asking.id, tasks.authorizing.id, tasks.owed.id]));
    expect((await verifyState(stateDir)).problems).toEqual([]);
  });
});

describe.each([
  ...FORMATS.filter((format) => format >= FIRST_FORMAT_WITH_STEPS).map(
    (format) => [`format ${format}`, committed(format, 'steps')] as const,
  ),
  ['today', writeEveryKindOfStep] as const,
])("a resumable agent's directory of %s", (_, fill) => {
  /** Serves it so long after it was written, however old it is. */
  async function opened(afterMs = 0) {
    const stateDir = newStateDir();
    const told = await fill(stateDir);
    expect((await verifyState(stateDir)).problems).toEqual([]);
    const shift = told.at + afterMs - Date.now();
    const clock = vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + shift);
    onTestFinished(() => clock.mockRestore());
    const { agent, calls } = everyStepAgent();
    const server = await startServer(agent, { ...TIMELESS, stateDir });
    const callsOf = (text: string) => calls.filter((call) => call.text === text);
    return {
      ...told,
      server,
      callsOf,
      resultOf: async ({ id }) => resultText(await server.reaches(id, 'completed')),
      /** The task's last call before the directory was written. */
      lastCallOf: (text: string) => told.calls.findLast((call) => call.text === text),
    };
  }

  test('shows each waiting or failed task as it was told', async () => {
    const { server, tasks } = await opened();
    for (const name of ['sleeping', 'retrying', 'calledBack', 'asking', 'failed']) {
      expect(await server.get(tasks[name].id)).toEqual(tasks[name]);
    }
  });

  test('wakes a sleeper and a retry once they are due', async () => {
    const { tasks, resultOf, callsOf, lastCallOf } = await opened(NAP_MS);
    expect([await resultOf(tasks.sleeping), callsOf('sleep')]).toEqual(['first, done', []]);
    expect(await resultOf(tasks.retrying)).toBe('first, done');
    expect(callsOf('retry')).toEqual([{ ...lastCallOf('retry'), attempt: 2 }]);
  });

  test("takes a POST to a callback's old URL, and has kept a signal that came early", async () => {
    const { server, tasks, callbackPath, resultOf, callsOf } = await opened();
    const { status } = await fetch(server.url + callbackPath, { method: 'POST', body: 'posted' });
    expect([status, await resultOf(tasks.calledBack), callsOf('callback')]).toEqual([
      200,
      'first, posted, signalled, done',
      [],
    ]);
  });

  test('takes the answer to an approval by its old id', async () => {
    const { server, tasks, callsOf } = await opened();
    const { id: taskId, status } = tasks.asking;
    const parts = [{ data: { approved: true, id: status.message.parts[1].data.id } }];
    const task = await server.send('', { taskId, parts });
    expect([resultText(task), callsOf('ask')]).toEqual(['first, true, done', []]);
  });

  test('runs a cut-off idempotent step again with its key, and then the queue in order', async () => {
    const { server, tasks, resultOf, callsOf, lastCallOf } = await opened();
    expect(await resultOf(tasks.cutOff)).toBe('first, again, done');
    expect(callsOf('idempotent')).toEqual([{ ...lastCallOf('idempotent'), attempt: 2 }]);
    const history = dataOf(await server.send('recall', { contextId: 'busy' }));
    expect(history).toEqual(['idempotent', 'second', 'third']);
  });

  test('fails a task that was cut off in an ordinary step, and names the step', async () => {
    const { server, tasks, callsOf } = await opened();
    const task = await server.reaches(tasks.inDoubt.id, 'failed');
    expect(statusText(task)).toContain('The step "long" was cut off');
    expect(callsOf('ordinary')).toEqual([]);
  });

  test("keeps a failed task's finished steps and keys for a retry", async () => {
    const { server, tasks, callsOf, lastCallOf } = await opened();
    const metadata = { [KEEP_STEPS_URI]: { taskId: tasks.failed.id } };
    expect(resultText(await server.send('', { metadata }))).toBe('first, done');
    expect(callsOf('fail')).toMatchObject([{ step: 'flaky', key: lastCallOf('fail').key }]);
  });
});
