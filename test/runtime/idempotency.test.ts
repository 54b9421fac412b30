import { expect, test } from 'vitest';
import { newStateDir } from '../support/files.js';
import { puppet } from '../support/puppet.js';
import { brief, stateOf } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

function counting(run = (_turn): unknown => 'done') {
  const runs: string[] = [];
  return { runs, description: 'Counts', run: (turn) => (runs.push(turn.text), run(turn)) };
}
const same = { messageId: 'm' };

test('concurrent resends, and one after a restart, share one task and one run', async () => {
  const [agent, stateDir] = [counting(), newStateDir()];
  const server = await startServer(agent, { stateDir });
  const [task, ...others] = await Promise.all(
    Array.from({ length: 20 }, () => server.send('pay', same)),
  );
  await server.close();
  others.push(await (await startServer(agent, { stateDir })).send('pay', same));
  expect(others).toEqual(Array(20).fill(task));
  expect(agent.runs).toEqual(['pay']);
});

test('a resent follow-up does not answer the next question', async () => {
  const agent = counting((turn) => turn.inputRequired('Sure?'));
  const server = await startServer(agent);
  const { id } = await server.send('start');
  const answered = await server.send('yes', { ...same, taskId: id });
  expect(await server.send('yes', { ...same, taskId: id })).toEqual(answered);
  expect(agent.runs).toEqual(['start', 'yes']);
});

test('a resend may wait or stream where the first did not, and spell its keys otherwise', async () => {
  const agent = puppet();
  const server = await startServer(agent, { maxPendingTasks: 1 });
  const { id } = await server.start('go', { ...same, metadata: { a: 1, b: 2 } });
  const respelled = { messageId: undefined, message_id: 'm', metadata: { b: 2, a: 1 } };
  const [blocking, stream] = [server.send('go', respelled), await server.stream('go', respelled)];
  (await agent.turn('go')).end('done');
  expect([(await blocking).id, stateOf(await blocking)]).toEqual([id, 'completed']);
  expect((await stream.all()).map(brief)).toEqual(['task working', '=done', 'completed']);
  expect((await (await server.stream('go', respelled)).all()).map(brief)).toEqual([
    'task completed',
  ]);
});

test('the same id with another payload is refused', async () => {
  const agent = counting();
  const server = await startServer(agent);
  await server.send('pay 1', same);
  const { error, reason } = await server.trySend('pay 1000', same);
  expect([error.code, reason, agent.runs]).toEqual([-32602, 'DUPLICATE_MESSAGE_ID', ['pay 1']]);
});

test('message ids are per principal, and mean nothing with --no-dedupe', async () => {
  const agent = counting();
  const server = await startServer(agent, { auth: TWO_CALLERS });
  const lax = await startServer(agent, { dedupe: false });
  for (const client of [server, server.bob, lax, lax]) await client.send('pay', same);
  expect(agent.runs).toHaveLength(4);
});
