import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type { Turn } from '../../index.js';
import { puppet } from '../support/puppet.js';
import { failureOf, remoteAt, screen, stateRecorder } from '../support/remote.js';
import { SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const LINEAGE = 'outfitter-task/v1';

async function remoteFor(...server: Parameters<typeof startServer>) {
  return remoteAt((await startServer(...server)).url);
}

test('invoke streams the pieces, and resolves with the whole text and the ids', async () => {
  const agent = puppet();
  const { states, inspect } = stateRecorder();
  const remote = remoteAt((await startServer(agent)).url, { inspect });
  const shown = screen();
  const call = remote.invoke('go', { onEvent: shown.onEvent });
  const turn = await agent.turn('go');
  turn.progress('thinking');
  for (const piece of ['A', 'B']) {
    await turn.write(piece);
    await expect.poll(shown.text).toContain(piece);
  }
  turn.end();
  expect(await call).toMatchObject({ text: 'AB', taskId: turn.taskId, contextId: turn.contextId });
  expect(shown.frames).toEqual(['A', 'AB', 'AB']);
  expect(shown.events[0]).toMatchObject({ type: 'task', taskId: turn.taskId });
  expect(shown.events).toContainEqual(
    expect.objectContaining({ type: 'status', text: 'thinking' }),
  );
  expect(states).toEqual(['discovering', 'sending', 'streaming', 'settled']);
});

test('parts go in and come out', async () => {
  const remote = await remoteFor((turn) => ({ got: turn.message.parts }));
  const parts = [{ text: 'see' }, { raw: 'AAEC', filename: 'a.bin' }, { data: [1] }];
  expect((await remote.invoke(parts)).data).toEqual({ got: parts });
});

test('a reply without an artifact is the text', async () => {
  const remote = await remoteFor((turn) => turn.reply('hello'));
  expect((await remote.invoke('hi')).text).toBe('hello');
});

test.each(['inputRequired', 'authRequired'] as const)(
  '%s rejects with the question, and continueTask answers it',
  async (pause) => {
    const question = [{ text: 'Sure?' }, { data: { tool: 'rm' } }];
    const remote = await remoteFor((turn) =>
      turn.text === 'yes' ? 'done' : turn[pause](question, 1),
    );
    const paused = await failureOf(remote.invoke('go'));
    expect(paused).toMatchObject({ name: 'A2ATaskPausedError', question: 'Sure?' });
    expect(paused.parts).toEqual(question);
    const again = await failureOf(remote.continueTask(paused.taskId, 'hmm'));
    expect(again).toMatchObject({ name: 'A2ATaskPausedError', taskId: paused.taskId });
    expect((await failureOf(remote.watchTask(paused.taskId))).question).toBe('Sure?');
    expect((await remote.continueTask(paused.taskId, 'yes')).text).toBe('done');
  },
);

test('a failed task rejects with its reason, ids and state', async () => {
  const remote = await remoteFor(() => Promise.reject(new Error('no disk')));
  const error = await failureOf(remote.invoke('go', { messageId: 'm1' }));
  expect(error).toMatchObject({
    name: 'A2ARemoteTaskError',
    message: `task ${error.taskId} failed: no disk`,
    state: 'TASK_STATE_FAILED',
    messageId: 'm1',
  });
});

test('a timeout ends only the watching, and the result can be fetched later', async () => {
  const agent = puppet();
  const remote = await remoteFor(agent);
  const { task } = (await remote.startTask('go')) as any;
  const error = await failureOf(remote.watchTask(task.id, { timeoutMs: 50 }));
  expect(error).toMatchObject({ name: 'A2ATaskTimeoutError', taskId: task.id });
  const watching = remote.watchTask(task.id);
  (await agent.turn('go')).end('late');
  expect((await watching).text).toBe('late');
  expect((await remote.watchTask(task.id)).text).toBe('late');
  expect(agent.turns).toHaveLength(1);
});

test('an abort, a throw in onEvent and close() keep the task id and cancel nothing', async () => {
  const agent = puppet();
  const { url } = await startServer(agent);
  const [remote, closing] = [remoteAt(url), remoteAt(url)];
  const stop = new AbortController();
  const errors = await Promise.all(
    [
      remote.invoke('a', { signal: stop.signal, onEvent: () => stop.abort() }),
      remote.invoke('b', { onEvent: () => Promise.reject(new Error('no screen')) }),
      closing.invoke('c', { onEvent: () => closing.close() }),
    ].map(failureOf),
  );
  for (const [index, text] of ['a', 'b', 'c'].entries()) {
    const turn = await agent.turn(text);
    expect(errors[index]).toMatchObject({ name: 'A2AAbortError', taskId: turn.taskId });
    expect((await remote.getTask(turn.taskId)).status.state).toBe('TASK_STATE_WORKING');
  }
  await expect(closing.getTask('x')).rejects.toThrow('this remote was closed');
});

test('a signal that is already aborted sends nothing', async () => {
  const remote = await remoteFor(() => 'ran');
  const error = await failureOf(remote.invoke('go', { signal: AbortSignal.abort() }));
  expect(error.name).toBe('A2AAbortError');
  expect((await remote.listTasks()).tasks).toEqual([]);
});

test('getTask, listTasks and cancelTask act on a task, and a refusal names its reason', async () => {
  const agent = puppet();
  const remote = await remoteFor(agent);
  const call = failureOf(remote.invoke('go'));
  const { taskId, contextId } = await agent.turn('go');
  expect((await remote.listTasks({ contextId })).tasks).toMatchObject([{ id: taskId }]);
  expect((await remote.cancelTask(taskId)).status.state).toBe('TASK_STATE_CANCELED');
  expect(await call).toMatchObject({ name: 'A2ARemoteTaskError', state: 'TASK_STATE_CANCELED' });
  for (const refused of [() => remote.getTask('no'), () => remote.continueTask('no', 'yes')]) {
    expect(await failureOf(refused())).toMatchObject({
      name: 'A2ATransportError',
      reason: 'TASK_NOT_FOUND',
      code: -32001,
      taskId: 'no',
    });
  }
});

test('the same messageId again gives the first result, however large, and runs nothing', async () => {
  let runs = 0;
  const large = 'x'.repeat(5 * 1024 * 1024);
  const remote = await remoteFor(() => (runs++, large));
  const first = await remote.invoke('go', { messageId: 'once' });
  const second = await remote.invoke('go', { messageId: 'once' });
  expect([first.text === large, second.text === large]).toEqual([true, true]);
  expect([second.taskId, runs]).toEqual([first.taskId, 1]);
});

test('a conversation keeps only ids, and answers its paused task', async () => {
  const remote = await remoteFor((turn) => {
    if (turn.text === 'ask') return turn.inputRequired('What?');
    return `${turn.text} ${(turn.state.turns = Number(turn.state.turns ?? 0) + 1)}`;
  });
  const talk = remote.conversation();
  const { contextId } = await talk.send('one');
  const { taskId, questionId } = await failureOf(talk.send('ask'));
  const saved = JSON.parse(JSON.stringify(talk));
  expect(saved).toEqual({ contextId, taskId, questionId });
  const later = remote.conversation(saved);
  expect(await later.send('two')).toMatchObject({ text: 'two 2', taskId });
  expect((await later.send('three')).text).toBe('three 3');
});

test('an answer that names its question reaches no later one, and a conversation’s always does', async () => {
  const remote = await remoteFor((turn) =>
    turn.text === 'yes' ? 'done' : turn.inputRequired(turn.text),
  );
  const talk = remote.conversation();
  const { taskId, questionId } = await failureOf(talk.send('Deploy?'));
  const next = await failureOf(remote.continueTask(taskId, 'Drop it?', { questionId }));

  const late = { reason: 'QUESTION_CHANGED' };
  expect(await failureOf(remote.continueTask(taskId, 'yes', { questionId }))).toMatchObject(late);
  expect(await failureOf(talk.send('yes'))).toMatchObject(late);
  expect((await talk.send('yes')).taskId).not.toBe(taskId);
  const answered = await remote.continueTask(taskId, 'yes', { questionId: next.questionId });
  expect(answered.text).toBe('done');
  await expect(remote.invoke('yes', { questionId })).rejects.toThrow('with the id of its task');
});

test('produce takes a JSON Schema or a Standard Schema, and runs its transforms', async () => {
  const remote = await remoteFor((turn) => ({ risks: [Object.keys(turn.outputSchema!)[0]] }));
  const plain = await remote.produce('go', { required: ['risks'] });
  expect(plain.data).toEqual({ risks: ['required'] });
  const schema = z.object({ risks: z.array(z.string()).transform((all) => all.length) });
  expect((await remote.produce('go', schema)).data.risks).toBe(1);
});

test("a result that fails the caller's own refinement is an error with the task id", async () => {
  const remote = await remoteFor(() => ({ n: 3 }));
  const schema = z.object({ n: z.number().refine((n) => n % 2 === 0, 'must be even') });
  const error = await failureOf(remote.produce('go', schema));
  expect(error).toMatchObject({ name: 'A2AStructuredOutputError', taskId: expect.any(String) });
  expect(error.message).toContain('result.n: must be even');
});

test('structured output outlasts a pause', async () => {
  const remote = await remoteFor((turn) => (turn.memo ? [turn.text] : turn.inputRequired('?', 1)));
  const schema = z.array(z.string());
  const { taskId } = await failureOf(remote.produce('go', schema));
  expect((await remote.continueTask(taskId, 'yes', { schema })).data).toEqual(['yes']);
  expect((await remote.watchTask(taskId)).data).toEqual(['yes']);
});

test.each([
  [{ $ref: '#' }, 'cannot be used'],
  [undefined, 'cannot be used'],
  [{ description: 'x'.repeat(40_000) }, 'larger than the 32768 bytes'],
])('a schema that cannot be used is refused before anything is sent', async (schema, words) => {
  const remote = await remoteFor(() => 1);
  const error = await failureOf(remote.produce('go', schema!));
  expect([error.name, error.message]).toEqual([
    'A2AStructuredOutputError',
    expect.stringContaining(words),
  ]);
  expect((await remote.listTasks()).tasks).toEqual([]);
});

test('a call with a parent passes on the ticket run and policy, and names the parent', async () => {
  const child = await remoteFor((turn) => turn.lineage);
  let own!: Turn['lineage'];
  const parent = await remoteFor(async (turn) => {
    own = turn.lineage;
    return (await child.invoke('sub', { parent: turn })).data;
  });
  const lineage = { ticketRunId: 'run-7', policyDigest: `sha256:${'a'.repeat(64)}` };
  const { data } = await parent.invoke('go', { lineage: { ...lineage, evidence: ['mine'] } });
  expect(data).toMatchObject({ ...lineage, parent: own.task });
  expect(data).not.toHaveProperty('evidence');
});

test('retryTask starts a new task from the old input, and names the old one', async () => {
  const agent = puppet();
  const remote = await remoteFor(agent);
  const options = { lineage: { ticketRunId: 'run-7' }, metadata: { team: 'a' } };
  const first = failureOf(remote.invoke([{ text: 'go' }, { data: 1 }], options));
  const old = await agent.turn('go');
  await expect(remote.retryTask(old.taskId)).rejects.toThrow('it is still working');
  old.crash(new Error('no disk'));
  await first;

  const retried = remote.retryTask(old.taskId);
  await expect.poll(() => agent.turns).toHaveLength(2);
  const turn = agent.turns[1]!;
  turn.end('better');
  expect(turn.message).toMatchObject({ parts: old.message.parts, metadata: { team: 'a' } });
  expect((await retried).task).toMatchObject({
    id: turn.taskId,
    contextId: old.contextId,
    metadata: { [LINEAGE]: { ticketRunId: 'run-7', retryOf: old.lineage.task } },
  });
});

test('a task that asked for structured output is retried only with its schema', async () => {
  const remote = await remoteFor(() => 1);
  const schema = { type: 'integer' };
  const { taskId } = await remote.produce('go', schema);
  await expect(remote.retryTask(taskId!)).rejects.toThrow('give it again');
  expect((await remote.retryTask(taskId!, { schema })).data).toBe(1);
});

test('each call is an actor with a readable id, whose snapshots hold no secret or text', async () => {
  const seen: any[] = [];
  const { url } = await startServer(() => 'private answer');
  await remoteAt(url, { inspect: (event) => seen.push(event) }).invoke('private question');
  expect(seen[0].actorRef.id).toMatch(/^client:invoke:\d+$/);
  const all = inspect(
    seen.map(({ snapshot, event }) => [snapshot?.context, event]),
    { depth: 8, maxArrayLength: null },
  );
  expect(all).toContain('TASK_STATE_COMPLETED');
  expect(all).not.toMatch(new RegExp(`private|${SECRET}`));
});

test.each([
  [[], {}, 'message.parts must not be empty'],
  [[{ raw: '!' }], {}, 'message.parts[0].raw must be base64'],
  ['go', { contextID: 'c' }, 'did you mean contextId?'],
  ['go', { timeoutMs: -1 }, 'timeoutMs must be'],
])('a call that is wrong in itself says so', async (content, options, words) => {
  const error = await failureOf((await remoteFor(() => 1)).invoke(content, options as object));
  expect([error.name, error.message]).toEqual(['A2AConfigError', expect.stringContaining(words)]);
});
