/** A byte that changes under a running server harms the request that needs it, and nothing else. */
import { expect, test } from 'vitest';
import { damageWhileServed, newStateDir } from '../support/files.js';
import { resultText, stateOf } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

async function served(options) {
  const stateDir = newStateDir();
  const run = async (turn) => {
    if (turn.text.startsWith('pause')) return turn.inputRequired('?');
    if (turn.text === 'shelve') await turn.sessionArtifacts.store('x', { name: 'shelved' });
    return turn.text;
  };
  const server = await startServer(run, { stateDir, ...options });
  const damage = (text: string) => damageWhileServed(stateDir, text, `#${text.slice(1)}`);
  const complaints = () => server.logged.filter(({ msg }) => msg.includes('damaged record'));
  const goesOn = async () => {
    for (const text of 'abcd') expect(resultText(await server.send(text))).toBe(text);
  };
  return { ...server, damage, complaints, goesOn };
}

test.each([
  ['the oldest finished task', { maxTasksPerPrincipal: 1 }, '"shelve"'],
  ['the oldest finished task, among all', { maxTasks: 2 }, '"shelve"'],
  ["that task's session", { maxTasksPerPrincipal: 1 }, '"contextId":"first","historyLength"'],
  ['the longest-idle session', { maxSessions: 1 }, '"contextId":"first","historyLength"'],
  ["that session's artifact", { maxSessions: 1 }, '"shelved"'],
])('retention steps over %s, and logs it once', async (_, bounds, text) => {
  const server = await served(bounds);
  await server.send('shelve', { contextId: 'first' });
  server.damage(text);
  await server.goesOn();
  expect(server.complaints()).toHaveLength(1);
});

test('an erasure removes the sound tasks, and does not say that a damaged one has gone', async () => {
  const server = await served({ auth: TWO_CALLERS });
  const [, sound] = [await server.send('damaged'), await server.send('sound')];
  server.damage('"damaged"');
  await expect(server.erase({ principal: 'user:alice' })).rejects.toThrow('is damaged');
  expect((await server.call('GetTask', { id: sound.id })).reason).toBe('TASK_NOT_FOUND');
});

test('--retain steps over a damaged task', async () => {
  const server = await served({ retainMs: 2000 });
  await server.send('damaged');
  server.damage('"damaged"');
  const { id } = await server.send('sound');
  await expect
    .poll(async () => (await server.call('GetTask', { id })).reason)
    .toBe('TASK_NOT_FOUND');
  expect(server.complaints()).toHaveLength(1);
});

test('retention goes on dropping the sound tasks', async () => {
  const server = await served({ maxTasksPerPrincipal: 2 });
  const [damaged, sound] = [await server.send('damaged'), await server.send('sound')];
  server.damage('"damaged"');
  await server.goesOn();
  const reasonOf = async ({ id }) => (await server.call('GetTask', { id })).reason;
  expect([await reasonOf(damaged), await reasonOf(sound)]).toEqual(['INTERNAL', 'TASK_NOT_FOUND']);
});

test('counts that are damaged are counted again', async () => {
  const server = await served({ maxTasks: 5 });
  for (const text of ['1', '2', '3']) await server.send(text);
  server.damage('"sessions":3');
  await server.goesOn();
  expect((await server.list()).totalSize).toBe(5);
});

test('a damaged pause holds up no later deadline', async () => {
  const server = await served({ pauseTimeoutMs: 1000 });
  const [first, second] = [await server.send('pause 1'), await server.send('pause 2')];
  server.damage(`"taskId":"${first.id}","contextId"`);
  expect(stateOf(await server.reaches(second.id, 'failed'))).toBe('failed');
  expect(server.complaints()).toHaveLength(1);
});
