import { describe, expect, test } from 'vitest';
import { newStateDir } from '../support/files.js';
import { type Binding, BINDINGS, officialClient } from '../support/official-clients.js';
import { puppet } from '../support/puppet.js';
import { startReceiver } from '../support/receiver.js';
import { brief, message, resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

const echo = (turn) => turn.text;
const saying = (text: string, fields = {}) => ({ message: message(text, fields) });
const AT_ONCE = { configuration: { returnImmediately: true } };
const PUSH = { push: true, pushAllow: ['127.0.0.1'] };

async function briefs(events: AsyncIterable<object>) {
  const seen: string[] = [];
  for await (const result of events) seen.push(brief({ result }));
  return seen;
}

/** The class that the client made of a refusal, and its words. */
const refusalOf = (call: Promise<unknown>) =>
  call.then(
    () => 'no refusal',
    (error) => `${error.name} ${error.cause?.name}: ${error.message}`,
  );

async function connected(binding: Binding, agent, options = {}) {
  const server = await startServer(agent, { grpcPort: 0, auth: TWO_CALLERS, ...options });
  return { server, client: await officialClient(binding, server.url) };
}

describe.each(BINDINGS)('%s', (binding) => {
  test('a send gives the finished task, the same one that JSON-RPC 1.0 reads', async () => {
    const { server, client } = await connected(binding, echo);
    const { task } = await client.send(saying('héllo 👋', { contextId: 'talk' }));
    expect([stateOf(task), resultText(task), task.contextId]).toEqual([
      'completed',
      'héllo 👋',
      'talk',
    ]);
    expect(task).toEqual(await server.get(task.id));
    expect(await client.get({ id: task.id })).toEqual(task);
    expect((await client.get({ id: task.id, historyLength: 0 })).history).toBeUndefined();
  });

  test('every kind of part, and metadata, reach the agent and come back', async () => {
    const parts = [
      { text: 'a', metadata: { n: 1 } },
      { data: { list: [1, null, { snake_case: true }] } },
      { raw: 'AP8=', filename: 'a.bin', mediaType: 'application/octet-stream' },
      { url: 'https://files.test/a.png', mediaType: 'image/png' },
    ];
    const { client } = await connected(binding, (turn) =>
      turn.artifact({
        parts: [...turn.message.parts, { data: [1] }, { data: null }],
        metadata: turn.request.metadata,
      }),
    );
    const { task } = await client.send({ ...saying('', { parts }), metadata: { trace: 'x' } });
    expect(task.artifacts[0].parts.slice(0, 5)).toEqual([...parts, { data: [1] }]);
    expect(task.artifacts[0].metadata).toEqual({ trace: 'x' });
    // The SDK's own JSON reader drops a null; grpc and 0.3 do not pass through it.
    const last = binding === 'GRPC' || binding === '0.3' ? { data: null } : {};
    expect(task.artifacts[0].parts[5]).toEqual(last);
  });

  test('a reply is a direct message', async () => {
    const { client } = await connected(binding, (turn) => turn.reply('hi'));
    expect(await client.send(saying('x'))).toMatchObject({
      message: { role: 'ROLE_AGENT', parts: [{ text: 'hi' }] },
    });
  });

  test('a stream carries each piece as it is written, then the whole, and ends', async () => {
    const agent = puppet();
    const { client } = await connected(binding, agent);
    const seen: string[] = [];
    const playing = agent.turn('x').then(async (turn) => {
      await turn.write('A');
      await expect.poll(() => seen).toContain('=A');
      await turn.write('B');
      await expect.poll(() => seen).toContain('+B');
      turn.end();
    });
    for await (const result of client.stream(saying('x'))) seen.push(brief({ result }));
    await playing;
    expect(seen).toEqual(['task submitted', 'working', '=A', '+B', '=AB', 'completed']);
  });

  test('a question closes the stream of a send, and a subscription sees the answer through', async () => {
    const { server, client } = await connected(binding, (turn) =>
      turn.memo ? `hello ${turn.text}` : turn.inputRequired('Who?', true),
    );
    expect((await briefs(client.stream(saying('x')))).at(-1)).toBe('input_required');
    const { id } = (await server.list()).tasks[0];
    const subscription = client.subscribe({ id });
    expect(statusText((await subscription.next()).value.task)).toBe('Who?');
    const { task } = await client.send(saying('Ann', { taskId: id }));
    expect(resultText(task)).toBe('hello Ann');
    expect(await briefs(subscription)).toEqual(['submitted', 'working', '=hello Ann', 'completed']);
  });

  test('a task that was not waited for can be canceled; a finished one cannot', async () => {
    const agent = puppet();
    const { client } = await connected(binding, agent);
    const { task } = await client.send({ ...saying('slow'), ...AT_ONCE });
    const { signal } = await agent.turn('slow');
    expect(stateOf(await client.cancel({ id: task.id }))).toBe('canceled');
    await expect.poll(() => signal.aborted).toBe(true);

    void agent.turn('quick').then((turn) => turn.end());
    const { id } = (await client.send(saying('quick'))).task;
    expect(await refusalOf(client.cancel({ id }))).toContain('TaskNotCancelable');
    expect(await refusalOf(briefs(client.subscribe({ id })))).toContain('UnsupportedOperation');
  });

  test('a reader that leaves frees its stream, and the task runs on', async () => {
    const agent = puppet();
    const { server, client } = await connected(binding, agent, { maxStreams: 2 });
    const leaving = new AbortController();
    const events = client.stream(saying('x'), leaving.signal);
    const { id } = (await events.next()).value.task;
    expect(await refusalOf(briefs(client.subscribe({ id })))).toContain('--max-streams');
    leaving.abort();
    await briefs(events).catch(() => {});
    await expect.poll(() => server.subscribe(id).then(() => 'open', String)).toBe('open');
    (await agent.turn('x')).end('done');
    expect(resultText(await server.reaches(id, 'completed'))).toBe('done');
  });

  test('a resend runs nothing, by this binding or another, across a restart', async () => {
    let runs = 0;
    const [count, stateDir, request] = [() => `run ${++runs}`, newStateDir(), saying('x')];
    const first = await connected(binding, count, { stateDir });
    const { task } = await first.client.send(request);
    await first.server.close();
    const { server, client } = await connected(binding, count, { stateDir });
    expect((await client.send(request)).task.id).toBe(task.id);
    expect((await server.result('SendMessage', request)).task.id).toBe(task.id);
    const other = saying('y', { messageId: request.message.messageId });
    expect(await refusalOf(client.send(other))).toContain('already used for a different message');
    expect(runs).toBe(1);
  });

  test("a stranger is refused, and another principal's task does not exist", async () => {
    const { server, client } = await connected(binding, (turn) => turn.inputRequired('?'), PUSH);
    const { id } = (await client.send(saying('x'))).task;
    const as = (secret: string) =>
      officialClient(binding, server.url, { headers: { authorization: `Bearer ${secret}` } });
    const [stranger, bob] = [await as('guess'), await as('bob-secret')];
    expect(await refusalOf(stranger.send(saying('x')))).toContain('valid bearer credential');
    expect(await refusalOf(briefs(stranger.subscribe({ id })))).toContain(
      'valid bearer credential',
    );
    for (const call of [
      () => bob.get({ id }),
      () => bob.cancel({ id }),
      () => briefs(bob.subscribe({ id })),
      () => bob.send(saying('x', { taskId: id })),
      () => bob.listConfigs({ taskId: id }),
    ]) {
      expect(await refusalOf(call())).toContain('TaskNotFound');
    }
    expect((await server.list()).totalSize).toBe(1);
  });

  test('limits and checks refuse a message, and leave no task', async () => {
    const agent = { description: 'Reads text', inputModes: ['text/plain'], run: echo };
    const limits = { maxInputChars: 10, maxRequestBytes: 2000 };
    const { server, client } = await connected(binding, agent, limits);
    const refusalFor = (text: string, fields = {}) => refusalOf(client.send(saying(text, fields)));
    const deep = JSON.parse(`${'['.repeat(70)}${']'.repeat(70)}`);
    expect(await refusalFor('x'.repeat(11))).toContain('--max-input-chars');
    expect(await refusalFor('x'.repeat(3000))).toContain('2000');
    expect(await refusalFor('x', { messageId: '' })).toContain('message.messageId is required');
    expect(await refusalFor('x', { metadata: { deep } })).toContain('nested more than 64');
    expect(await refusalFor('x', { parts: [{ data: {} }] })).toContain('ContentTypeNotSupported');
    expect((await server.list()).totalSize).toBe(0);
  });

  test('the agent sees the extensions named in the header, and the interface that was used', async () => {
    const { server } = await connected(binding, (turn) => ({
      ...turn.lineage.task,
      extensions: turn.request.extensions,
    }));
    const name = binding === '0.3' ? 'X-A2A-Extensions' : 'A2A-Extensions';
    const headers = { authorization: 'Bearer bob-secret', [name]: 'urn:a, urn:b' };
    const { task } = await (
      await officialClient(binding, server.url, { headers })
    ).send(saying('x'));
    const places = { GRPC: server.grpcAddress, 'HTTP+JSON': `${server.url}/rest` };
    expect(task.artifacts[0].parts[0].data).toEqual({
      agentInterface: places[binding] ?? `${server.url}/a2a`,
      protocolBinding: binding === '0.3' ? 'JSONRPC' : binding,
      protocolVersion: binding === '0.3' ? '0.3' : '1.0',
      taskId: task.id,
      extensions: ['urn:a', 'urn:b'],
    });
  });

  test('push configs are set, read without their secrets, and deleted twice', async () => {
    const { client } = await connected(binding, echo, PUSH);
    const { id: taskId } = (await client.send(saying('x'))).task;
    const shown = { taskId, id: 'a b:é', url: (await startReceiver()).url };
    const authentication = { scheme: 'Bearer', credentials: 'hidden' };
    const expected = { ...shown, authentication: { scheme: 'Bearer' } };
    expect(await client.setConfig({ ...shown, token: 'hidden', authentication })).toEqual(expected);
    expect(await client.getConfig(shown)).toEqual(expected);
    expect(await client.listConfigs({ taskId })).toEqual([expected]);
    await client.deleteConfig(shown);
    await client.deleteConfig(shown);
    expect(await client.listConfigs({ taskId })).toEqual([]);
    expect(await refusalOf(client.getConfig(shown))).toContain('TaskNotFound');
  });

  test("an inline config gets deliveries in the caller's version, with its credential", async () => {
    const { client } = await connected(binding, echo, PUSH);
    const { url, accepted } = await startReceiver();
    const config = { url, authentication: { scheme: 'Bearer', credentials: 'for-the-hook' } };
    await client.send({ ...saying('x'), configuration: { taskPushNotificationConfig: config } });
    await expect
      .poll(() => accepted.at(-1))
      .toMatchObject({
        headers: { authorization: 'Bearer for-the-hook' },
        body:
          binding === '0.3'
            ? { kind: 'task', status: { state: 'completed' } }
            : { statusUpdate: { status: { state: 'TASK_STATE_COMPLETED' } } },
      });
  });

  test('the extended card adds its description and skills', async () => {
    const skills = [{ id: 'audit', name: 'Audit', description: 'For staff' }];
    const agent = {
      description: 'Short',
      extendedCard: { description: 'Long', skills },
      run: echo,
    };
    const { client } = await connected(binding, agent);
    expect(await client.card()).toMatchObject({
      description: 'Long',
      skills: [{ id: 'agent' }, { id: 'audit' }],
    });
  });

  test('a stream open at shutdown hears that its task was interrupted', async () => {
    const agent = puppet();
    const { server, client } = await connected(binding, agent);
    const seen = briefs(client.stream(saying('x')));
    await agent.turn('x');
    await server.close({ graceMs: 0 });
    expect((await seen).at(-1)).toBe('failed');
  });
});

test.each(BINDINGS.slice(0, 3))('%s lists tasks by filter and by page', async (binding) => {
  const { client } = await connected(binding, echo);
  for (const [text, contextId] of ['a1', 'b2', 'c1'])
    await client.send(saying(text!, { contextId }));
  const filter = { contextId: '1', status: 'TASK_STATE_COMPLETED', pageSize: 1 };
  const first = await client.list({ ...filter, includeArtifacts: true });
  expect([first.totalSize, first.tasks.map(resultText)]).toEqual([2, ['c']]);
  const second = await client.list({
    ...filter,
    includeArtifacts: false,
    pageToken: first.nextPageToken,
  });
  expect(second.tasks).toMatchObject([{ history: [{ parts: [{ text: 'a' }] }] }]);
  expect(second.tasks[0].artifacts).toBeUndefined();
  expect(
    (await client.list({ statusTimestampAfter: '2999-01-01T00:00:00Z' })).tasks,
  ).toBeUndefined();
});
