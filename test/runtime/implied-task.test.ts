import { expect, test } from 'vitest';
import { remoteAt } from '../support/remote.js';
import { resultText, stateOf } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

const asks = (turn) => (turn.text === 'ask' ? turn.inputRequired('Sure?') : turn.text);

async function pausedAt(options = {}) {
  const server = await startServer(asks, { lenient: true, auth: TWO_CALLERS, ...options });
  const { id, contextId } = await server.send('ask');
  return { server, id, contextId };
}

test("with --lenient, a context's id alone answers its paused task, once", async () => {
  const { server, id, contextId } = await pausedAt();
  const answer = () => server.send('yes', { contextId, messageId: 'm1' });
  for (const task of [await answer(), await answer()]) {
    expect([task.id, resultText(task)]).toEqual([id, 'yes']);
  }
  expect((await server.list()).totalSize).toBe(1);
  expect((await server.send('next', { contextId })).id).not.toBe(id);
});

test('without --lenient, it starts a new task', async () => {
  const { server, id, contextId } = await pausedAt({ lenient: false });
  expect((await server.send('yes', { contextId })).id).not.toBe(id);
});

test("it does not answer another principal's task", async () => {
  const { server, id, contextId } = await pausedAt();
  expect((await server.bob.send('yes', { contextId })).id).not.toBe(id);
  expect(stateOf(await server.get(id))).toBe('input_required');
});

test('a retry is no answer, and neither is a message to a context with two paused tasks', async () => {
  const { server, id, contextId } = await pausedAt();
  const retried = await remoteAt(server.url)
    .retryTask(id)
    .catch((error) => error);
  expect(retried).toMatchObject({ name: 'A2ATaskPausedError', contextId });
  const ids = [id, retried.taskId, (await server.send('yes', { contextId })).id];
  expect(new Set(ids).size).toBe(3);
});
