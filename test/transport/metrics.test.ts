import { expect, test } from 'vitest';
import { Metrics } from '../../transport/metrics/metrics.js';
import { newStateDir } from '../support/files.js';
import { samplesIn, scrape } from '../support/metrics.js';
import { puppet } from '../support/puppet.js';
import { resumable } from '../support/resumable.js';
import { startRuntime } from '../support/runtime.js';
import { startServer } from '../support/server.js';

test('/metrics counts tasks, queues, streams, turns and commits from the start', async () => {
  const agent = puppet();
  const server = await startServer(agent, { maxConcurrency: 1, stateDir: newStateDir() });
  const { id } = await server.start('done');
  (await agent.turn('done')).end();
  await server.reaches(id, 'completed');
  await (await server.stream('running')).until('working');
  await server.start('queued');

  const response = await fetch(`${server.url}/metrics`, { headers: server.headers });
  expect(response.headers.get('content-type')).toContain('version=0.0.4');
  const samples = samplesIn(await response.text());
  expect(samples).toMatchObject({
    'troupe_tasks{state="completed"}': 1,
    'troupe_tasks{state="working"}': 1,
    'troupe_tasks{state="submitted"}': 1,
    'troupe_tasks{state="failed"}': 0,
    troupe_queue_depth: 1,
    troupe_slots_in_use: 1,
    troupe_open_streams: 1,
    troupe_turn_seconds_count: 1,
    troupe_commit_seconds_count: 4,
    troupe_storage_errors_total: 0,
  });
  expect(samples.troupe_storage_bytes).toBeGreaterThan(8192);
});

test('troupe_step_seconds counts each attempt at a step, and no wait or replay', async () => {
  const flaky = ({ attempt }) => attempt > 1 || Promise.reject(new Error('no'));
  const server = await startServer(
    resumable(async (turn) => {
      await turn.step('a private name', flaky, { retries: 1, retryDelayMs: 0 });
      await turn.ask('ok', '?');
      await turn.step('last', () => {});
    }),
  );
  const { id } = await server.send('go');
  expect(samplesIn(await scrape(server)).troupe_step_seconds_count).toBe(2);
  await server.send('yes', { taskId: id });

  const text = await scrape(server);
  expect(text).toContain('# TYPE troupe_step_seconds histogram');
  expect(text).not.toContain('private');
  expect(samplesIn(text).troupe_step_seconds_count).toBe(3);
  expect(samplesIn(text).troupe_step_seconds_sum).toBeGreaterThan(0);
});

test('a session that retention drops is counted if it had state', async () => {
  const server = await startServer(
    (turn) => {
      if (turn.text === 'keep') turn.state.n = 1;
    },
    { maxSessions: 1 },
  );
  const forgotten = async () => samplesIn(await scrape(server)).troupe_sessions_forgotten_total;
  await server.send('nothing');
  await server.send('keep');
  expect(await forgotten()).toBe(0);
  await server.send('nothing');
  expect(await forgotten()).toBe(1);
});

test('a failed commit is counted', async () => {
  const { runtime, store, send } = await startRuntime({ run: () => 'hi' });
  const metrics = new Metrics();
  metrics.watch({ operator: runtime.operator, news: store.news });
  const write = store.holdNext();
  const sent = send('hi');
  await write.reached;
  write.fail();
  await expect(sent).rejects.toThrow('could not store');
  expect(samplesIn((await metrics.report()).text).troupe_storage_errors_total).toBe(1);
});

test('/metrics needs the credential even when the card does not, and can be turned off', async () => {
  const open = await startServer(puppet(), { publicCard: true });
  expect((await fetch(`${open.url}/metrics`)).status).toBe(401);
  const off = await startServer(puppet(), { metrics: false });
  expect((await fetch(`${off.url}/metrics`, { headers: off.headers })).status).toBe(404);
});
