import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { askForData } from '../support/ask-for-data.js';
import { troupeServe } from '../support/command.js';
import { contentsOf, folder, newStateDir } from '../support/files.js';
import { puppet } from '../support/puppet.js';
import { message, resultText, stateOf, statusText } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';
import { startServer } from '../support/server.js';

const NOTES_ITS_TURNS = `
  import { appendFileSync } from 'node:fs';
  export default {
    description: 'Notes each turn that it begins',
    run({ text }) {
      appendFileSync('effects', text + '\\n');
      return text.startsWith('long') ? new Promise(() => {}) : text;
    },
  };`;

/** Two turns run and eight wait, in three contexts, when the command is killed. */
async function killedWithAQueue(flags: string[]) {
  const cwd = folder({ 'agent.mjs': NOTES_ITS_TURNS, effects: '' });
  const serve = (slots: string) =>
    troupeServe(['agent.mjs', '--state-dir', 'state', '--max-concurrency', slots, ...flags], {
      cwd,
    });
  const effects = () => readFileSync(join(cwd, 'effects'), 'utf8').split('\n').slice(0, -1);
  const first = await serve('2');
  const ids: Record<string, string> = {};
  for (const text of 'long-a long-b c1 b1 a1 c2 b2 a2 c3 b3'.split(' ')) {
    const contextId = text.replace(/long-|\d/, '');
    ids[text] = (await first.start(text, { contextId, messageId: text })).id;
  }
  await expect.poll(effects).toHaveLength(2);
  await first.kill('SIGKILL');
  return { server: await serve('1'), ids, effects };
}

test('with --keep-queued, turns that had not started outlast kill -9 and run once, in order', async () => {
  const { server, ids, effects } = await killedWithAQueue(['--keep-queued']);
  const queued = Object.keys(ids).slice(2);
  for (const text of queued)
    expect(resultText(await server.reaches(ids[text]!, 'completed'))).toBe(text);
  expect((await server.send('c1', { contextId: 'c', messageId: 'c1' })).id).toBe(ids.c1);
  expect(effects().slice(2)).toEqual(queued);
  expect(statusText(await server.get(ids['long-a']!))).toContain('had started');
});

test('without it they all fail, and each says whether its agent had started', async () => {
  const { server, ids, effects } = await killedWithAQueue([]);
  for (const [text, id] of Object.entries(ids)) {
    const task = await server.get(id);
    expect(task.metadata.kedi_interruption.reason).toBe('server_interrupted');
    expect(statusText(task)).toContain(text.startsWith('long') ? 'had started' : 'had not started');
  }
  expect(effects()).toHaveLength(2);
});

test('a shutdown starts no kept turn, tells its caller the task, and the next start runs it whole', async () => {
  const [agent, options] = [puppet(), { stateDir: newStateDir(), keepQueued: true }];
  const server = await startServer(agent, options);
  await server.start('running', { contextId: 'c' });
  const running = await agent.turn('running');
  const { metadata, extensions } = askForData({ type: 'string' });
  const sent = message('queued', { contextId: 'c', extensions });
  const answer = server.result('SendMessage', { message: sent, metadata });
  await expect.poll(async () => (await server.list()).totalSize).toBe(2);
  const closing = server.close();
  running.end();
  await closing;
  const { task } = await answer;
  expect([stateOf(task), agent.texts()]).toEqual(['submitted', ['running']]);

  const restarted = await startServer(agent, options);
  const turn = await agent.turn('queued');
  expect([turn.taskId, turn.outputSchema, turn.request.metadata]).toEqual([
    task.id,
    { type: 'string' },
    metadata,
  ]);
  turn.end('done');
  await restarted.reaches(task.id, 'completed');
});

test('a queued turn that was given a credential asks for it again, and keeps its memo', async () => {
  const [agent, stateDir] = [puppet(), newStateDir()];
  const options = { stateDir, keepQueued: true, maxConcurrency: 1 };
  const server = await startServer(agent, options);
  const { id } = await server.start('ask');
  const asking = await agent.turn('ask');
  asking.end(asking.authRequired('Sign in at the bank', 'the plan'));
  await server.reaches(id, 'auth_required');
  await server.start('takes the slot');
  const holding = await agent.turn('takes the slot');
  await server.resume(id, 'token-123');
  const closing = server.close();
  holding.end();
  await closing;
  expect(JSON.stringify(contentsOf(stateDir))).not.toContain('token-123');

  const restarted = await startServer(agent, options);
  const again = await restarted.get(id);
  expect([stateOf(again), statusText(again)]).toEqual(['auth_required', 'Sign in at the bank']);
  await restarted.resume(id, 'token-456');
  const turn = await agent.turn('token-456');
  expect(turn.memo).toBe('the plan');
  turn.end();
});

test('kept turns count against --max-pending-tasks, even a lower one', async () => {
  const [agent, options] = [puppet(), { stateDir: newStateDir(), keepQueued: true }];
  const server = await startServer(agent, options);
  for (const text of ['1', '2', '3']) await server.start(text, { contextId: 'c' });
  await server.close({ graceMs: 0 });
  const restarted = await startServer(agent, { ...options, maxPendingTasks: 1 });
  (await agent.turn('2')).end();
  const last = await agent.turn('3');
  expect((await restarted.trySend('refused')).status).toBe(429);
  last.end();
});

test('in memory nothing can be kept, so the server says so and drains its queue', async () => {
  const agent = puppet();
  const server = await startServer(agent, { keepQueued: true });
  for (const text of ['1', '2']) await server.start(text, { contextId: 'c' });
  const closing = server.close();
  for (const text of ['1', '2']) (await agent.turn(text)).end();
  await closing;
  expect(server.logged[0]).toMatchObject({ level: 'warn', msg: '--keep-queued needs --state-dir' });
});

test('a server whose session was taken over stops its turn, and is in no outage', async () => {
  const [old, young] = [puppet(), puppet()];
  const first = await startRuntime(old, { keepQueued: true });
  const answer = first.send('running', { contextId: 'c' });
  const turn = await old.turn('running');
  const queued = first.send('queued', { contextId: 'c' });
  await expect.poll(async () => (await first.list()).totalSize).toBe(2);

  await startRuntime(young, { keepQueued: true }, first.store);
  turn.progress('still here');
  await expect.poll(() => turn.signal.aborted).toBe(true);
  turn.end('too late');
  (await young.turn('queued')).end('done elsewhere');
  expect([stateOf(await answer), resultText(await queued)]).toEqual(['failed', 'done elsewhere']);
  await expect.poll(() => first.runtime.operator.actors()).toEqual([]);
  expect([old.texts(), first.runtime.refusal]).toEqual([['running'], undefined]);
});
