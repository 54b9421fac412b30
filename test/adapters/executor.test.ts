import { join } from 'node:path';
import { SendMessageRequest, Task, TaskArtifactUpdateEvent, TaskState } from '@a2a-js/sdk';
import { Message, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryTaskStore,
  type RequestContext,
  ServerCallContext,
} from '@a2a-js/sdk/server';
import { expect, test } from 'vitest';
import { fromExecutor } from '../../index.js';
import { deferred } from '../../runtime/deferred.js';
import { dataFor } from '../support/ask-for-data.js';
import { troupeServe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { brief, message, resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

const c = { contextId: 'c' };
const words = (text?: string) => text && message(text, { role: 'ROLE_AGENT' });

/** An executor that publishes the SDK's own events, given in wire JSON. */
function executorOf(script: (publish: any, request: RequestContext) => unknown) {
  const canceled: string[] = [];
  return {
    canceled,
    cancelTask: async (taskId: string) => void canceled.push(taskId),
    async execute(request: RequestContext, bus) {
      const ids = { id: request.taskId, taskId: request.taskId, contextId: request.contextId };
      const publisher = (kind: string, type) => (fields: object) =>
        bus.publish(AgentEvent[kind](type.fromJSON({ ...ids, ...fields })));
      const update = publisher('statusUpdate', TaskStatusUpdateEvent);
      const publish = {
        bus,
        task: publisher('task', Task),
        reply: publisher('message', Message),
        artifact: publisher('artifactUpdate', TaskArtifactUpdateEvent),
        status: (state: string, text?: string, metadata?: object) =>
          update({ status: { state: `TASK_STATE_${state}`, message: words(text) }, metadata }),
      };
      await script(publish, request);
    },
  };
}

async function serveExecutor(script: Parameters<typeof executorOf>[0], card = {}, options = {}) {
  const executor = executorOf(script);
  const agent = fromExecutor(executor, { description: 'Executes', ...card });
  return { ...(await startServer(agent, options)), executor };
}

const chunk = (text: string, more = {}) => ({
  artifact: { artifactId: 'a', name: 'story', parts: [{ text }] },
  ...more,
});
const working = { status: { state: 'TASK_STATE_WORKING' } };

const SCRIPTS: Record<string, (publish: any) => void> = {
  'chunks and metadata'({ task, artifact, status }) {
    task({ ...working, metadata: { a: 1 } });
    artifact(chunk('A'));
    artifact(chunk('B', { append: true, metadata: { b: 2 } }));
    artifact({ artifact: { artifactId: 'a' }, append: true, lastChunk: true });
    status('COMPLETED', 'Done', { c: 3 });
  },
  'a replaced artifact, bytes and data'({ task, artifact, status }) {
    task(working);
    artifact(chunk('draft'));
    artifact(chunk('final'));
    const parts = [{ raw: 'AQID', filename: 'x.bin' }, { data: { n: 1 } }, { url: 'urn:x' }];
    artifact({ artifact: { artifactId: 'b', parts, metadata: { kept: true } } });
    status('COMPLETED');
  },
  'one finished task'({ task }) {
    task({ status: { state: 'TASK_STATE_COMPLETED' }, artifacts: [chunk('all').artifact] });
  },
  'events and a throw after the end'({ task, status, artifact }) {
    task(working);
    status('COMPLETED', 'Done');
    artifact(chunk('late'));
    throw new Error('too late');
  },
  ...Object.fromEntries(
    ['FAILED', 'REJECTED', 'INPUT_REQUIRED', 'AUTH_REQUIRED'].map((state) => [
      state,
      ({ task, artifact, status }) => (task(working), artifact(chunk('A')), status(state, 'Why')),
    ]),
  ),
};

test.each(Object.keys(SCRIPTS))("%s: the task is as the SDK's handler leaves it", async (name) => {
  const server = await serveExecutor(SCRIPTS[name]!);
  const handler = new DefaultRequestHandler({} as any, new InMemoryTaskStore(), server.executor);
  const request = SendMessageRequest.fromJSON({ message: message('go') });
  const theirs = Task.toJSON((await handler.sendMessage(request, new ServerCallContext())) as Task);
  const ours = await server.send('go');
  const essence = (task) => [stateOf(task), statusText(task), task.artifacts];
  expect(essence(ours)).toEqual(essence(theirs));
  expect(ours.metadata ?? {}).toMatchObject((theirs as any).metadata ?? {});
});

test('events are streamed in order, while the executor still runs', async () => {
  const gate = deferred();
  const server = await serveExecutor(async ({ status, artifact }) => {
    status('WORKING', 'Thinking');
    artifact(chunk('A'));
    await gate.promise;
    artifact(chunk('B', { append: true, lastChunk: true }));
    status('COMPLETED');
  });
  const stream = await server.stream('go');
  await stream.until('=A');
  expect(statusText(stream.seen.at(-2).result.statusUpdate)).toBe('Thinking');
  gate.resolve();
  expect((await stream.all()).map(brief).slice(-3)).toEqual(['=A', '+B', 'completed']);
});

test('a message is a direct reply', async () => {
  const server = await serveExecutor(({ reply }) => reply(words('Hello')));
  expect((await server.trySend('hi')).result.message.parts).toEqual([{ text: 'Hello' }]);
});

test('the executor is given the request, the caller and the extensions that its card has', async () => {
  const seen: RequestContext[] = [];
  const server = await serveExecutor(
    ({ status }, request) => (seen.push(request), status('COMPLETED')),
    { capabilities: { extensions: [{ uri: 'urn:known' }] } },
    { auth: TWO_CALLERS },
  );
  const { task } = await server.result('SendMessage', {
    message: message('', { parts: [{ raw: 'AQID' }], extensions: ['urn:known', 'urn:other'] }),
    metadata: { ticket: 7 },
  });
  expect(seen[0]!.userMessage).toMatchObject({
    taskId: task.id,
    contextId: task.contextId,
    parts: [{ content: { $case: 'raw', value: Uint8Array.of(1, 2, 3) } }],
  });
  expect(seen[0]).toMatchObject({ task: undefined, request: { metadata: { ticket: 7 } } });
  expect(seen[0]!.context.user!.userName).toMatch(/:alice$/);
  expect(seen[0]!.context.requestedExtensions).toEqual(['urn:known']);
});

test('a follow-up finds the task in the state that it paused in, with its past', async () => {
  let found: any;
  const server = await serveExecutor(({ status, artifact }, { task }) => {
    found = task && Task.toJSON(task);
    if (task?.status?.state === TaskState.TASK_STATE_INPUT_REQUIRED) return status('COMPLETED');
    artifact(chunk('draft'));
    status('INPUT_REQUIRED', 'Sure?', { step: 2 });
  });
  const { id: taskId } = await server.send('go');
  expect(stateOf(await server.send('yes', { taskId }))).toBe('completed');
  expect(found.history.map(({ parts }) => parts[0].text)).toEqual(['go', 'Sure?', 'yes']);
  expect([resultText(found), found.metadata.step]).toEqual(['draft', 2]);
});

test('a resent message runs once, and the tasks of a context run one after another', async () => {
  const [log, gate] = [[] as string[], deferred()];
  const server = await serveExecutor(async ({ status }, { userMessage }) => {
    log.push(`start ${userMessage.messageId}`);
    await gate.promise;
    log.push(`end ${userMessage.messageId}`);
    status('COMPLETED');
  });
  for (const messageId of ['1', '1', '2']) await server.start('go', { ...c, messageId });
  gate.resolve();
  await server.send('go', { ...c, messageId: '2' });
  expect(log).toEqual(['start 1', 'end 1', 'start 2', 'end 2']);
});

test('cancel calls cancelTask, and holds whatever the executor goes on to publish', async () => {
  const gate = deferred();
  const server = await serveExecutor(async ({ status, artifact }) => {
    artifact(chunk('A'));
    await gate.promise;
    status('COMPLETED');
  });
  const { taskId } = (await (await server.stream('go', c)).until('=A')).result.artifactUpdate;
  await server.cancel(taskId);
  await expect.poll(() => server.executor.canceled).toEqual([taskId]);
  gate.resolve();
  await server.send('go', c);
  expect(stateOf(await server.get(taskId))).toBe('canceled');
});

test('an executor that waits inside execute for authorisation stays working, and says why', async () => {
  const authorised = deferred();
  const server = await serveExecutor(async ({ status }) => {
    status('AUTH_REQUIRED', 'Sign in');
    await authorised.promise;
    status('COMPLETED');
  });
  const { id } = await server.start('go');
  await expect.poll(async () => statusText(await server.get(id))).toBe('Sign in');
  authorised.resolve();
  await server.reaches(id, 'completed');
});

test('a last word ends the task even if execute never returns', async () => {
  const server = await serveExecutor(({ status }) => (status('COMPLETED'), new Promise(() => {})));
  expect(stateOf(await server.send('go'))).toBe('completed');
});

test.each([
  ['the till is empty', () => Promise.reject(new Error('the till is empty'))],
  ['without publishing', () => {}],
  ['while its task was TASK_STATE_WORKING', ({ status }) => status('WORKING')],
  ['canceled the task itself. No seats', ({ status }) => status('CANCELED', 'No seats')],
  ['kind "status-update"', ({ bus }) => bus.publish({ kind: 'status-update', final: true })],
])('a task that cannot go on fails with the cause: %s', async (cause, script) => {
  const task = await (await serveExecutor(script)).send('go');
  expect([stateOf(task), statusText(task)]).toEqual(['failed', expect.stringContaining(cause)]);
});

test('with an output schema, the last data part is the result', async () => {
  const server = await serveExecutor(({ reply }) => reply({ parts: [{ data: { n: 1 } }] }));
  expect(await dataFor(server, { type: 'object' })).toEqual([{ n: 1 }]);
});

test('a card whose mode is the word "text" still takes text', async () => {
  const card = { defaultInputModes: ['text'] };
  const server = await serveExecutor(({ status }) => status('COMPLETED'), card);
  expect(stateOf(await server.send('go'))).toBe('completed');
});

test('a class in place of an executor, or a missing card, is refused at once', () => {
  const given = fromExecutor as any;
  expect(() => given(class {}, { description: 'x' })).toThrow('execute method');
  expect(() => given(executorOf(() => {}))).toThrow('card');
});

test('the example shows its card, and its question outlasts kill -9', async () => {
  const args = [join(ROOT, 'examples', 'sdk-executor.ts'), '--state-dir', folder()];
  const first = await troupeServe(args);
  const card = await fetch(`${first.url}/.well-known/agent-card.json`, { headers: first.headers });
  expect(await card.json()).toMatchObject({
    name: 'Bookings',
    version: '2.1.0',
    skills: [{ id: 'book', tags: ['book'] }],
  });
  const paused = await first.send('A table, please');
  expect(statusText(paused)).toBe('For how many?');
  await first.kill('SIGKILL');
  const second = await troupeServe(args);
  expect(resultText(await second.send('4', { taskId: paused.id }))).toBe('A table for 4');
});

test("an executor is given the tasks that a message refers to, and only its caller's", async () => {
  const given: string[][] = [];
  const executor = executorOf((_, { referenceTasks }) => {
    if (referenceTasks) given.push(referenceTasks.map(({ id }) => id));
  });
  const server = await startServer(fromExecutor(executor, { description: 'Refers' }), {
    auth: TWO_CALLERS,
  });
  const [mine, theirs] = [await server.send('a'), await server.bob.send('b')];
  await server.send('c', { referenceTaskIds: [theirs.id, mine.id, 'unknown'] });
  expect(given).toEqual([[mine.id]]);
});
