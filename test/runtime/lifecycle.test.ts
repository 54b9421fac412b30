import { expect, test, vi } from 'vitest';
import { contentsOf, newStateDir } from '../support/files.js';
import { puppet } from '../support/puppet.js';
import { brief, resultText, stateOf } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const needsAuth = (turn) =>
  turn.memo ? `${turn.text.length} ${turn.principal.slice(0, 4)}` : turn.authRequired('Sign in', 1);

test('open streams see an auth_required task finish once the host resumes it', async () => {
  const stateDir = newStateDir();
  const server = await startServer(needsAuth, { stateDir });
  const sending = await server.stream('go');
  const { taskId } = (await sending.until('auth_required')).result.statusUpdate;
  const subscribed = await server.subscribe(taskId);
  expect((await server.resume(taskId, 'out-of-band')).id).toBe(taskId);

  const rest = ['submitted', 'working', '=11 key:', 'completed'];
  expect((await subscribed.all()).map(brief)).toEqual(['task auth_required', ...rest]);
  expect((await sending.all()).map(brief).slice(3)).toEqual(rest);
  expect(JSON.stringify(contentsOf(stateDir))).not.toContain('out-of-band');
});

test('an error that quotes the resumed credential shows it to nobody', async () => {
  const server = await startServer((turn) => {
    if (!turn.memo) return needsAuth(turn);
    throw new Error(`refused ${turn.text}`, { cause: new Error(`upstream saw ${turn.text}`) });
  });
  const { id } = await server.send('go');
  await server.resume(id, 'out-of-band');
  const told = JSON.stringify([await server.reaches(id, 'failed'), server.logged]);
  expect(told).toContain('refused [redacted]');
  expect(told).toContain('Caused by: Error: upstream saw [redacted]');
  expect(told).not.toContain('out-of-band');
});

test('resume needs no message, and refuses any task that is not auth_required', async () => {
  const server = await startServer((turn) =>
    turn.text === 'ask' ? turn.inputRequired('?') : needsAuth(turn),
  );
  const [auth, input] = [await server.send('go'), await server.send('ask')];
  await server.resume(auth.id);
  expect(resultText(await server.reaches(auth.id, 'completed'))).toBe('0 key:');
  await expect(server.resume(auth.id)).rejects.toThrow('is completed, not auth_required');
  await expect(server.resume(input.id)).rejects.toThrow('is input_required');
  await expect(server.resume('nothing')).rejects.toThrow('was not found');
});

test('shutdown refuses new work, serves reads, and drains running and queued turns', async () => {
  const agent = { ...puppet(), close: vi.fn<() => void>() };
  const server = await startServer(agent);
  const first = server.send('first', { contextId: 'c' });
  const turn = await agent.turn('first');
  const queued = await server.stream('queued', { contextId: 'c' });
  const closing = server.close();

  expect((await fetch(`${server.url}/healthz`)).status).toBe(503);
  expect((await server.trySend('late')).status).toBe(503);
  expect(stateOf(await server.get(turn.taskId))).toBe('working');
  turn.end('1');
  const second = await agent.turn('queued');
  expect(agent.close).not.toHaveBeenCalled();
  second.end('2');
  await closing;
  expect([resultText(await first), brief((await queued.all()).at(-1))]).toEqual(['1', 'completed']);
  expect(agent.close).toHaveBeenCalledOnce();
});

test('past the grace, running and queued tasks are marked interrupted and their callers told', async () => {
  const [agent, stateDir] = [puppet(), newStateDir()];
  const server = await startServer(agent, { stateDir, shutdownGraceMs: 20 });
  const answer = server.send('running', { contextId: 'c' });
  const { signal } = await agent.turn('running');
  const queued = await server.start('queued', { contextId: 'c' });
  await server.close();
  expect((await answer).metadata.kedi_interruption.reason).toBe('server_interrupted');
  expect([signal.aborted, agent.texts()]).toEqual([true, ['running']]);

  const restarted = await startServer(agent, { stateDir });
  expect(await restarted.get((await answer).id)).toEqual(await answer);
  expect(stateOf(await restarted.get(queued.id))).toBe('failed');
});

test('shutdown tells the subscriber of a paused task to come back', async () => {
  const server = await startServer((turn) => turn.inputRequired('?'));
  const stream = await server.subscribe((await server.send('ask')).id);
  await server.close();
  const events = await stream.all();
  expect(events.map(brief)).toEqual(['task input_required', 'error NOT_ACCEPTING_WORK']);
  expect(events[1].eventId).toBe(events[0].eventId);
});

test('bounds hold across a restart, and lower ones apply at once', async () => {
  const stateDir = newStateDir();
  const agent = (turn) => (turn.text === 'pause' ? turn.inputRequired('?') : void 0);
  const server = await startServer(agent, { stateDir });
  for (const text of ['pause', '1', '2', '3']) await server.send(text);
  await server.close();

  const restarted = await startServer(agent, { stateDir, maxTasksPerPrincipal: 2 });
  const kept = async () =>
    (await restarted.list()).tasks.map(({ history }) => history[0].parts[0].text);
  expect(await kept()).toEqual(['3', 'pause']);
  await restarted.send('4');
  expect(await kept()).toEqual(['4', 'pause']);
});

test('a pause whose deadline passed while the server was down fails at start', async () => {
  const [stateDir, agent] = [newStateDir(), (turn) => turn.inputRequired('?')];
  const server = await startServer(agent, { stateDir });
  const { id } = await server.send('ask');
  await server.close();
  const restarted = await startServer(agent, { stateDir, pauseTimeoutMs: 1 });
  expect(stateOf(await restarted.get(id))).toBe('failed');
});
