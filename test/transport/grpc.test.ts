import { existsSync } from 'node:fs';
import { decodeErrorInfo, decodeStatus } from '@a2a-js/sdk/errors/grpc';
import { Client, credentials, Metadata, status } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { newStateDir } from '../support/files.js';
import { officialClient } from '../support/official-clients.js';
import { puppet } from '../support/puppet.js';
import { bodyOf } from '../support/raw-callers.js';
import { brief, message, resultText, SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const HEADERS = { authorization: `Bearer ${SECRET}`, 'a2a-version': '1.0' };
const same = (bytes: Buffer) => bytes;

/** A call with these bytes as its request, or with none. */
function rawCall({ grpcAddress }: any, name: string, bytes?: Buffer, more = {}, options = {}) {
  const client = new Client(grpcAddress, credentials.createInsecure(), options);
  onTestFinished(() => client.close());
  const metadata = Metadata.fromHttp2Headers({ ...HEADERS, ...more });
  const call = client.makeBidiStreamRequest(`/lf.a2a.v1.A2AService/${name}`, same, same, metadata);
  const outcome = new Promise<any>((resolve) => {
    let headers: Metadata | undefined;
    call.on('error', () => {}).resume();
    call.on('metadata', (given) => (headers = given));
    call.on('status', ({ code, details: words, metadata: trailers }) => {
      const [details] = trailers.get('grpc-status-details-bin') as Buffer[];
      const reason = details && decodeErrorInfo(decodeStatus(details).details[0]!.value).reason;
      resolve({
        code: status[code],
        reason,
        words,
        headers: headers?.getMap(),
        trailers: trailers.getMap(),
      });
    });
  });
  if (bytes) call.end(bytes);
  return Object.assign(outcome, { call });
}

const EMPTY = Buffer.alloc(0);

test.each([
  ['GetTask', Buffer.from('\x12\x04none'), {}, 'NOT_FOUND', 'TASK_NOT_FOUND'],
  ['GetTask', EMPTY, {}, 'INVALID_ARGUMENT', 'INVALID_PARAMS'],
  ['GetTask', Buffer.from('\x12\x7fcut'), {}, 'INVALID_ARGUMENT', 'PARSE_ERROR'],
  ['ListTasks', EMPTY, { 'a2a-version': '9.0' }, 'FAILED_PRECONDITION', 'VERSION_NOT_SUPPORTED'],
  ['GetExtendedAgentCard', EMPTY, {}, 'FAILED_PRECONDITION', 'UNSUPPORTED_OPERATION'],
  ['Unknown', EMPTY, {}, 'UNIMPLEMENTED', undefined],
])('refusal %# of %s has its status and ErrorInfo', async (name, bytes, more, code, reason) => {
  const server = await startServer(() => '', { grpcPort: 0 });
  expect(await rawCall(server, name, bytes, more)).toMatchObject({ code, reason });
  expect(server.logged).toEqual([]);
});

test.each([
  ['no version', 'ListTasks', EMPTY, { 'a2a-version': '' }],
  // A message from the user, with the text "go".
  ['no messageId', 'SendMessage', Buffer.from('\x12\x08\x20\x01\x2a\x04\x0a\x02go'), {}],
])('%s is taken with --lenient, and refused in its name without', async (_, name, bytes, more) => {
  const strict = await startServer(() => '', { grpcPort: 0 });
  const lenient = await startServer(() => '', { grpcPort: 0, lenient: true });
  expect((await rawCall(strict, name, bytes, more)).words).toContain('--lenient');
  expect((await rawCall(lenient, name, bytes, more)).code).toBe('OK');
});

test('a stranger is refused before it has sent a request, and a call without one is refused', async () => {
  const server = await startServer(() => '', { grpcPort: 0 });
  const stranger = await rawCall(server, 'SendMessage', undefined, { authorization: 'Bearer no' });
  expect(stranger.code).toBe('UNAUTHENTICATED');
  const silent = rawCall(server, 'SendMessage');
  silent.call.end();
  expect((await silent).reason).toBe('INVALID_REQUEST');
});

test('activated extensions come back in the metadata', async () => {
  const server = await startServer(() => '', { grpcPort: 0 });
  const uri = 'urn:a2a-troupe:stream-replay:v1';
  expect(
    await rawCall(server, 'ListTasks', EMPTY, { 'a2a-extensions': `urn:no,${uri}` }),
  ).toMatchObject({
    code: 'OK',
    headers: { 'a2a-extensions': uri },
  });
});

test('without a credential, a foreign authority is refused', async () => {
  const server = await startServer(() => '', {
    grpcPort: 0,
    auth: undefined,
    allowUnauthenticated: true,
  });
  expect((await rawCall(server, 'ListTasks', EMPTY)).code).toBe('OK');
  const foreign = { 'grpc.default_authority': 'foreign.test' };
  expect((await rawCall(server, 'ListTasks', EMPTY, {}, foreign)).code).toBe('PERMISSION_DENIED');
});

test('the interface of a call is the one that the card gives the same caller', async () => {
  const server = await startServer((turn) => turn.lineage.task.agentInterface, { grpcPort: 0 });
  const client = await officialClient('GRPC', server.url.replace('127.0.0.1', 'localhost'));
  const { task } = await client.send({ message: message('x') });
  expect(resultText(task)).toBe(server.grpcAddress!.replace('127.0.0.1', 'localhost'));
});

test('a reader that lags holds up nobody, and misses nothing', async () => {
  const agent = puppet();
  const server = await startServer(agent, { grpcPort: 0, stallTimeoutMs: 0 });
  const events = (await officialClient('GRPC', server.url)).stream({ message: message('x') });
  const { id } = (await events.next()).value.task;
  const turn = await agent.turn('x');
  for (let n = 0; n < 200; n++) await turn.artifact({ parts: [{ text: `${n} `.padEnd(10_000) }] });
  turn.end();
  await server.reaches(id, 'completed');
  const seen: string[] = [];
  for await (const result of events) seen.push(brief({ result }).trim());
  expect(seen).toEqual(['working', ...Array.from({ length: 200 }, (_, n) => `=${n}`), 'completed']);
});

test('a gRPC port in use is reported before any state is made, and is free after close', async () => {
  const first = await startServer(() => '', { grpcPort: 0 });
  await rawCall(first, 'ListTasks', EMPTY);
  const options = { grpcPort: Number(first.grpcAddress!.split(':')[1]), stateDir: newStateDir() };
  await expect(startServer(() => '', options)).rejects.toThrow('choose another --grpc-port');
  expect(existsSync(options.stateDir)).toBe(false);
  await first.close();
  expect((await startServer(() => '', options)).grpcAddress).toBe(first.grpcAddress);
});

test('a spent budget says in a trailer how long it will hold', async () => {
  const server = await startServer(() => '', { grpcPort: 0, tokensPerDay: 0 });
  const bytes = bodyOf('GRPC', 'SendMessage', { message: message('hi') });
  expect(await rawCall(server, 'SendMessage', bytes)).toMatchObject({
    code: 'RESOURCE_EXHAUSTED',
    reason: 'BUDGET_SPENT',
    trailers: { 'retry-after': expect.stringMatching(/^\d+$/) },
  });
});
