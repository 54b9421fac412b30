import { expect, onTestFinished, test } from 'vitest';
import { connect, type Turn } from '../../index.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { verifyState } from '../../storage/lmdb/tools/verify.js';
import { troupe } from '../support/command.js';
import { never, serveSteps } from '../support/resumable.js';
import { resultText, SECRET, stateOf } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

function clientOf({ url }) {
  const remote = connect({ endpoint: url, auth: { scheme: 'bearer', provider: () => SECRET } });
  onTestFinished(() => remote.close());
  return remote;
}

const keeping = (taskId: string) => ({ metadata: { [KEEP_STEPS_URI]: { taskId } } });

test('a retry keeps the first message, finished steps, output, answers and keys, and runs the doubtful step', async () => {
  const calls: string[] = [];
  const server = await serveSteps(async (turn) => {
    await turn.write(`${turn.text}: `);
    await turn.step(
      'look up',
      () => (calls.push('look up'), turn.setMetadata({ found: 1 }), turn.write('found, ')),
    );
    const { text } = await turn.ask('approve', '?');
    await turn.step('pay', async ({ key }) => {
      await turn.write('paying, ');
      if (calls.push(key) === 2) await never();
    });
    await turn.write(text);
  });
  const { id } = await server.send('order 7');
  await server.start('yes', { taskId: id });
  await expect.poll(async () => resultText(await server.get(id))).toContain('paying');
  const after = await server.crash();
  await after.reaches(id, 'failed');

  const args = ['task', 'retry', id, '--keep-steps', '-a', after.url, '--secret-env', 'TOKEN'];
  const { stdout, code } = await troupe(args, { env: { TOKEN: SECRET } });
  expect([code, stdout]).toEqual([0, expect.stringContaining('\norder 7: found, paying, yes\n')]);
  expect(calls).toEqual(['look up', calls[1], calls[1]]);
  const [retry] = (await after.list()).tasks;
  expect(retry.metadata).toMatchObject({
    found: 1,
    'outfitter-task/v1': { retryOf: { taskId: id } },
  });
  expect((await verifyState(after.stateDir)).problems).toEqual([]);
});

test('a failure that the agent caught stays one, and only that which failed the task is run again', async () => {
  const calls: string[] = [];
  const attempt = (turn: Turn, name: string, works: () => boolean) =>
    turn.step(name, () => (calls.push(name), works() || Promise.reject(new Error(name))));
  const server = await serveSteps(async (turn) => {
    await attempt(turn, 'card', () => calls.length > 1).catch(() =>
      attempt(turn, 'invoice', () => true),
    );
    try {
      await attempt(turn, 'mail', () => calls.length > 3);
    } finally {
      await attempt(turn, 'tidy', () => true);
    }
  });
  const { id } = await server.send('go');
  await clientOf(server).retryTask(id, { keepSteps: true });
  expect(calls).toEqual(['card', 'invoice', 'mail', 'tidy', 'mail']);
});

test("a callback's URL reaches the retry, even once the failed task is dropped", async () => {
  const urls: string[] = [];
  let mails = 0;
  const server = await serveSteps(
    async (turn) => {
      if (turn.text === 'filler') return;
      const { url, wait } = await turn.callback('bank');
      await turn.step('pay', () => void urls.push(url));
      await turn.step('mail', () => (++mails > 1 ? 0 : Promise.reject(new Error('bounced'))));
      return wait();
    },
    { maxTasks: 2 },
  );
  const failed = await server.send('go');
  const post = async () => (await fetch(urls[0]!, { method: 'POST', body: 'paid' })).status;
  expect(await post()).toBe(404);
  const { id } = await server.start('', keeping(failed.id));
  await server.waits(id);
  await server.send('filler');
  expect([(await server.call('GetTask', { id: failed.id })).reason, await post()]).toEqual([
    'TASK_NOT_FOUND',
    200,
  ]);
  expect([resultText(await server.reaches(id, 'completed')), urls.length]).toEqual(['paid', 1]);
});

test('only its own principal can, only for a failed task, and only once', async () => {
  let runs = 0;
  const server = await serveSteps(
    (turn) =>
      turn.step('work', () =>
        turn.text === 'fine' ? 0 : Promise.reject(new Error(`run ${++runs}`)),
      ),
    { auth: TWO_CALLERS, dedupe: false },
  );
  const [failed, fine] = [await server.send('broken'), await server.send('fine')];
  expect((await server.bob.trySend('', keeping(failed.id))).reason).toBe('TASK_NOT_FOUND');
  expect((await server.trySend('', keeping(fine.id))).error.message).toContain(
    'it is completed, not failed',
  );

  const answers = await Promise.all([1, 2, 3].map(() => server.trySend('', keeping(failed.id))));
  const [first] = answers.flatMap(({ result }) => result?.task ?? []);
  expect(answers.flatMap(({ error }) => error?.message ?? [])).toEqual(
    Array(2).fill(expect.stringContaining(`already retried with its steps, as task ${first.id}`)),
  );
  const after = await server.redeploy();
  await expect(clientOf(after).retryTask(failed.id, { keepSteps: true })).rejects.toThrow(first.id);
  expect([stateOf(await after.send('', keeping(first.id))), runs]).toEqual(['failed', 3]);
});

test('a task with no steps on record is not silently run from its start', async () => {
  const plain = await startServer(() => Promise.reject(new Error('no')));
  expect((await plain.trySend('', keeping((await plain.send('go')).id))).error.message).toContain(
    'not resumable',
  );
});

test('a step in doubt that the agent caught is not run again by a retry', async () => {
  let [paid, runs] = [0, 0];
  const server = await serveSteps(async (turn) => {
    await turn.step('pay', () => (paid++, never()), { timeoutMs: 1 }).catch(() => {});
    if (++runs === 1) throw new Error('a bug');
    return 'done';
  });
  const { id } = await server.send('go');
  expect((await clientOf(server).retryTask(id, { keepSteps: true })).text).toBe('done');
  expect(paid).toBe(1);
});
