import { expect, test } from 'vitest';
import { startServer, TWO_CALLERS } from '../support/server.js';

const agent = (turn) => (turn.text === 'ask' ? turn.inputRequired('?') : turn.text);
const idsOf = ({ tasks }) => tasks.map(({ id }) => id);

test('pages run newest first, and tasks that arrive meanwhile do not shift them', async () => {
  const server = await startServer(agent);
  const ids: string[] = [];
  for (let i = 0; i < 5; i++) ids.unshift((await server.send('x')).id);
  const first = await server.list({ pageSize: 3 });
  await server.send('newer');
  const second = await server.list({ pageSize: 3, pageToken: first.nextPageToken });
  expect([...idsOf(first), ...idsOf(second)]).toEqual(ids);
  expect([first.totalSize, first.pageSize, second.totalSize, second.nextPageToken]).toEqual([
    5,
    3,
    6,
    '',
  ]);
});

test('filters combine, and totalSize counts what they match', async () => {
  const server = await startServer(agent);
  const early = await server.send('x', { contextId: 'a' });
  await expect.poll(Date.now).toBeGreaterThan(Date.parse(early.status.timestamp));
  const paused = await server.send('ask', { contextId: 'a' });
  const other = await server.send('x', { contextId: 'b' });
  const status = 'TASK_STATE_COMPLETED';
  const since = paused.status.timestamp;
  for (const [filter, tasks] of [
    [{ contextId: 'a' }, [paused, early]],
    [{ status }, [other, early]],
    [{ status, contextId: 'a' }, [early]],
    [{ statusTimestampAfter: since }, [other, paused]],
    [{ statusTimestampAfter: since.replace('Z', '001Z'), contextId: 'a' }, []],
    [{ status: 6 }, [paused]],
    [{ status: 'TASK_STATE_UNSPECIFIED', contextId: '' }, [other, paused, early]],
  ] as any) {
    const page = await server.list(filter);
    expect([idsOf(page), page.totalSize]).toEqual([idsOf({ tasks }), tasks.length]);
  }
});

test('artifacts are left out unless asked for, and then never missing', async () => {
  const server = await startServer(agent);
  const [{ artifacts, ...bare }, paused] = [await server.send('x'), await server.send('ask')];
  expect((await server.list()).tasks).toEqual([paused, bare]);
  expect((await server.list({ includeArtifacts: true })).tasks).toEqual([
    { ...paused, artifacts: [] },
    { ...bare, artifacts },
  ]);
  expect((await server.list({ historyLength: 0 })).tasks[0]).not.toHaveProperty('history');
});

test("a page token that is forged, another's, or for other filters is refused", async () => {
  const server = await startServer(agent, { auth: TWO_CALLERS });
  await Promise.all([server.send('x'), server.send('x')]);
  const { nextPageToken: token } = await server.list({ pageSize: 1 });
  const altered = Buffer.from(Buffer.from(token, 'base64url').toString().replace(/^\d/, '9'));
  const answers = await Promise.all([
    server.call('ListTasks', { pageToken: 'junk' }),
    server.call('ListTasks', { pageToken: altered.toString('base64url') }),
    server.call('ListTasks', { pageToken: token, contextId: 'c' }),
    server.bob.call('ListTasks', { pageToken: token }),
  ]);
  for (const { error } of answers) expect(error.message).toMatch(/^pageToken is not one/);
});

test('a page of large tasks ends early, and the next carries on', async () => {
  const server = await startServer(() => 'x'.repeat(6_000_000));
  for (let i = 0; i < 3; i++) await server.send('x');
  const first = await server.list({ includeArtifacts: true });
  const second = await server.list({ includeArtifacts: true, pageToken: first.nextPageToken });
  expect([first.tasks.length, second.tasks.length, second.nextPageToken]).toEqual([2, 1, '']);
});
