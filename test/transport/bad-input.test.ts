import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { newStateDir } from '../support/files.js';
import { message, resultText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const echo = (turn) => turn.text;
const nested = (depth: number) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));
const envelope = (fields) =>
  JSON.stringify({
    jsonrpc: '2.0',
    id: 1,
    method: 'SendMessage',
    params: { message: message('hi') },
    ...fields,
  });
const sending = (fields) => envelope({ params: { message: message('hi', fields) } });

async function expectUnharmed(server) {
  expect((await server.list()).totalSize).toBe(0);
  expect(resultText(await server.send('still serving'))).toBe('still serving');
  expect(server.logged.filter(({ level }) => level === 'error')).toEqual([]);
}

test.each([
  ['cut-off JSON', '{"jsonrpc":', -32700, 'not valid JSON'],
  ['no body', '', -32700, 'empty'],
  ['a bare value', '5', -32600, 'one object'],
  ['a batch', `[${envelope({})}]`, -32600, 'batches'],
  ['JSON-RPC 1.0', envelope({ jsonrpc: '1.0' }), -32600, 'jsonrpc'],
  ['no method', envelope({ method: undefined }), -32600, 'method'],
  ['no id', envelope({ id: undefined }), -32600, 'id must be'],
  ['an object as id', envelope({ id: {} }), -32600, 'id must be'],
  ['an unknown method', envelope({ method: 'constructor' }), -32601, 'constructor'],
  ['a list as params', envelope({ params: [] }), -32602, 'params must be of type object'],
  ['no message', envelope({ params: {} }), -32602, 'message is required'],
  ['an empty message id', sending({ messageId: '' }), -32602, 'message.messageId is required'],
  ['a very long id', sending({ contextId: 'x'.repeat(5000) }), -32602, 'message.contextId'],
  ['a 0.3 role', sending({ role: 'user' }), -32602, 'message.role must be one of'],
  ['no parts', sending({ parts: [] }), -32602, 'message.parts must not be empty'],
  ['an empty part', sending({ parts: [{}] }), -32602, 'message.parts[0] must have exactly one'],
  ['a null part', sending({ parts: [null] }), -32602, 'message.parts[0] must be of type object'],
  ['a double part', sending({ parts: [{ text: '', url: 'u' }] }), -32602, 'exactly one'],
  ['an object as text', sending({ parts: [{ text: {} }] }), -32602, 'message.parts[0].text'],
  [
    'bad base64',
    sending({ parts: [{ raw: 'a b' }] }),
    -32602,
    'message.parts[0].raw must be base64',
  ],
  ['cut-off base64', sending({ parts: [{ raw: 'AAAAA' }] }), -32602, 'base64'],
  ['deep nesting', sending({ parts: [{ data: nested(70) }] }), -32602, '64 deep'],
  [
    'an endless number',
    sending({ parts: [{ data: 'N' }] }).replace('"N"', '1e999'),
    -32602,
    'too large',
  ],
  [
    'too much text',
    sending({ parts: [{ text: 'x'.repeat(1_000_001) }] }),
    -32602,
    '--max-input-chars',
  ],
  ['an unknown task', sending({ taskId: `\0${'x'.repeat(5000)}` }), -32001, 'was not found'],
  [
    'a string as a switch',
    envelope({ params: { message: message('hi'), configuration: { returnImmediately: 'false' } } }),
    -32602,
    'configuration.returnImmediately',
  ],
  [
    'a page of 101',
    envelope({ method: 'ListTasks', params: { pageSize: 101 } }),
    -32602,
    'pageSize',
  ],
  [
    'an unknown state',
    envelope({ method: 'ListTasks', params: { status: 'done' } }),
    -32602,
    'status',
  ],
  [
    'a bad time',
    envelope({ method: 'ListTasks', params: { statusTimestampAfter: '2030-02-31T00:00:00Z' } }),
    -32602,
    'ISO 8601',
  ],
  [
    'a negative length',
    envelope({ method: 'GetTask', params: { id: 'x', historyLength: -1 } }),
    -32602,
    'historyLength',
  ],
  ['a push config', envelope({ method: 'CreateTaskPushNotificationConfig' }), -32003, 'push'],
  ['the extended card', envelope({ method: 'GetExtendedAgentCard' }), -32004, 'extended card'],
])('%s gets its error and makes no task', async (_, body, code, complaint) => {
  const server = await startServer(echo);
  const response = await server.post(body);
  expect(response.status).toBe(200);
  expect(await response.json()).toMatchObject({
    error: { code, message: expect.stringContaining(complaint) },
  });
  await expectUnharmed(server);
});

test('an error keeps the request id and names the field in its details', async () => {
  const { id, error } = await (await startServer(echo)).trySend('', { parts: [] });
  expect([id, error.data[1].fieldViolations[0].field]).toEqual([7, 'message.parts']);
});

test.each([
  ['1.0.1', undefined],
  ['2.0', -32009],
  ['1.1', -32009],
  ['', -32009],
])('A2A-Version %j gives the error %s', async (version, code) => {
  const server = await startServer(echo);
  expect((await server.call('ListTasks', {}, { 'a2a-version': version })).error?.code).toBe(code);
});

test('the ways that real clients write a request are all understood', async () => {
  const server = await startServer((turn) => turn.message, { stateDir: newStateDir() });
  const odd = '"\\u0000\\ud800/../"';
  const parts =
    '[{"data":{"__proto__":1,"snake_key":null},"media_type":"a/b","kind":"data"},{"raw":"-_8"}]';
  const params = `{"message":{"message_id":${odd},"context_id":${odd},"task_id":"","role":1,"parts":${parts},"metadata":null,"new":1},"configuration":{"history_length":"0"}}`;
  const response = await fetch(`${server.url}/a2a/?A2A-Version=1.0`, {
    method: 'POST',
    headers: {
      ...server.headers,
      'a2a-version': '',
      'content-type': 'application/a2a+json; charset=utf-8',
    },
    body: `\ufeff{"jsonrpc":"2.0","id":null,"method":"SendMessage","params":${params}}`,
  });
  const { task } = ((await response.json()) as any).result;
  expect(task.history).toBeUndefined();
  expect(JSON.stringify(task.artifacts[0].parts[0].data)).toBe(
    `{"messageId":${odd},"role":"ROLE_USER","parts":[{"data":{"__proto__":1,"snake_key":null},"mediaType":"a/b"},{"raw":"-_8"}],"contextId":${odd},"taskId":"${task.id}"}`,
  );
});

test('a body or a part of the wrong media type is refused', async () => {
  const server = await startServer({
    description: 'Sees',
    inputModes: ['text/plain', 'image/*'],
    run: echo,
  });
  const withPart = (mediaType) => server.trySend('', { parts: [{ raw: '', mediaType }] });
  expect((await server.call('ListTasks', {}, { 'content-type': 'text/plain' })).error.code).toBe(
    -32005,
  );
  expect((await withPart('audio/wav')).error.code).toBe(-32005);
  expect((await withPart('Image/PNG; q=1')).error).toBeUndefined();
});

test('a body over the limit gets 413, whether announced, chunked or compressed', async () => {
  const server = await startServer(echo, { maxRequestBytes: 100_000 });
  const body = sending({ parts: [{ text: 'x'.repeat(5_000_000) }] });
  const chunked = {
    method: 'POST',
    headers: server.headers,
    body: new Blob([body]).stream(),
    duplex: 'half' as const,
  };
  for (const response of [
    await server.post(body),
    await fetch(`${server.url}/a2a`, chunked),
    await server.post(gzipSync(body), { 'content-encoding': 'gzip' }),
  ]) {
    expect([response.status, await response.text()]).toEqual([
      413,
      expect.stringContaining('--max-request-bytes'),
    ]);
  }
  await expectUnharmed(server);
});

test('a client that stalls in its headers or its body gets 408; one that vanishes, nothing', async () => {
  const server = await startServer(echo, { stallTimeoutMs: 200 });
  const headers = Object.entries({ ...server.headers, host: 'localhost', 'content-length': 500 });
  const head = `POST /a2a HTTP/1.1\r\n${headers.map(([name, value]) => `${name}: ${value}\r\n`).join('')}`;
  const stall = (start: string) => {
    const socket = connect(Number(new URL(server.url).port), '127.0.0.1');
    socket.write(start);
    return socket;
  };
  const vanishing = stall(`${head}\r\n{`);
  vanishing.write('"', () => vanishing.resetAndDestroy());
  expect(await text(stall(head))).toMatch(/^HTTP\/1.1 408/);
  expect(await text(stall(`${head}\r\n{"jsonrpc"`))).toMatch(/^HTTP\/1.1 408.*REQUEST_STALLED/s);
  await expectUnharmed(server);
});

test('a body that is not UTF-8 is refused, not stored with its text changed', async () => {
  const server = await startServer(() => 'ran');
  const request = {
    jsonrpc: '2.0',
    id: 1,
    method: 'SendMessage',
    params: { message: message('café') },
  };
  const answer: any = await (
    await server.post(Buffer.from(JSON.stringify(request), 'latin1'))
  ).json();
  expect(answer.error).toMatchObject({ code: -32700, message: 'the request body is not UTF-8' });
  expect((await server.list()).totalSize).toBe(0);
});
