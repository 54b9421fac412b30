import { expect, test } from 'vitest';
import { startReceiver } from '../support/receiver.js';
import { rpcClient, SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const HEADERS = { authorization: `Bearer ${SECRET}`, 'a2a-version': '' };

const saying = (part: object = { kind: 'text', text: 'x' }, fields = {}) => ({
  message: {
    kind: 'message',
    messageId: crypto.randomUUID(),
    role: 'user',
    parts: [part],
    ...fields,
  },
});

async function legacyServer(agent, options = {}) {
  const server = await startServer(agent, options);
  const { post, events } = rpcClient(server.url, HEADERS);
  const call = async (method: string, params: object, more = {}): Promise<any> =>
    (await post(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }), more)).json();
  return { server, call, events };
}

test('a send waits unless blocking is false, and is answered in 0.3 alone', async () => {
  const { call } = await legacyServer((turn) => turn.inputRequired('Who?'));
  const configuration = { acceptedOutputModes: ['text/plain'] };
  const { result } = await call('message/send', { ...saying(), configuration });
  expect(result).toMatchObject({
    kind: 'task',
    status: {
      state: 'input-required',
      message: { kind: 'message', role: 'agent', parts: [{ kind: 'text', text: 'Who?' }] },
    },
  });
  expect(JSON.stringify(result)).not.toMatch(/ROLE_|TASK_STATE_/);
});

test('exactly the status that closes a stream is final', async () => {
  const { call, events } = await legacyServer((turn) => turn.inputRequired('?'));
  const finals = (seen) =>
    seen.slice(1).map(({ result }) => `${result.status.state} ${result.final}`);
  const sent = await (await events('message/stream', saying())).all();
  expect(finals(sent)).toEqual(['working false', 'input-required true']);

  const { id } = sent[0].result;
  const subscription = await events('tasks/resubscribe', { id });
  await call('message/send', saying(undefined, { taskId: id }));
  await call('tasks/cancel', { id });
  expect(finals(await subscription.all()).slice(-2)).toEqual([
    'input-required false',
    'canceled true',
  ]);
});

test('data that is no object travels wrapped, both ways', async () => {
  const { call } = await legacyServer((turn) => [turn.message.parts[0].data]);
  const wrapped = (value) => ({
    kind: 'data',
    data: { value },
    metadata: { data_part_compat: true },
  });
  const { result } = await call('message/send', saying(wrapped(7)));
  expect(result.artifacts[0].parts).toEqual([wrapped([7])]);
});

test.each([
  [saying({ kind: 'file', file: { bytes: '#' } }), 'message.parts[0].file.bytes must be base64'],
  [saying({ kind: 'file', file: {} }), 'file must have exactly one of bytes, uri'],
  [saying({ kind: 'text', text: {} }), 'message.parts[0].text must be of type string'],
  [saying(undefined, { role: 'ROLE_USER' }), 'message.role must be one of user, agent'],
  [{ ...saying(), configuration: { blocking: 'no' } }, 'blocking must be of type boolean'],
  [{}, 'message is required'],
])('bad input is named as 0.3 spells it: %#', async (params, complaint) => {
  const { server, call } = await legacyServer(() => 'ran');
  expect((await call('message/send', params)).error).toMatchObject({
    code: -32602,
    message: expect.stringContaining(complaint),
    data: { reason: 'INVALID_PARAMS' },
  });
  expect((await server.list()).totalSize).toBe(0);
});

test.each([
  ['tasks/get', '', true, -32001],
  ['tasks/get', '0.3.0', true, -32001],
  ['tasks/get', '1.0', true, -32009],
  ['tasks/get', '', false, -32009],
  ['GetTask', '0.3', true, -32009],
  ['tasks/send', '', true, -32601],
  ['constructor', '', true, -32601],
])('%s with A2A-Version %j, when legacy is %s, gives %i', async (method, version, legacy, code) => {
  const { call } = await legacyServer(() => '', { legacy });
  expect((await call(method, { id: 'none' }, { 'a2a-version': version })).error.code).toBe(code);
});

test('a push config without an id is replaced when set again, and found without one', async () => {
  const { call } = await legacyServer(() => '', { push: true, pushAllow: ['127.0.0.1'] });
  const [{ url }, { result: task }] = [await startReceiver(), await call('message/send', saying())];
  const config = (verb: string, params: object) =>
    call(`tasks/pushNotificationConfig/${verb}`, params);
  expect((await config('get', { id: task.id })).error.code).toBe(-32001);
  for (const one of [`${url}1`, url]) {
    await config('set', { taskId: task.id, pushNotificationConfig: { url: one } });
  }
  const only = { taskId: task.id, pushNotificationConfig: { id: task.id, url } };
  expect((await config('list', { id: task.id })).result).toEqual([only]);
  expect((await config('get', { id: task.id })).result).toEqual(only);
});
