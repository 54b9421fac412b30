import { Client, credentials, Metadata, status } from '@grpc/grpc-js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { deferred } from '../../runtime/deferred.js';
import { serveSet } from '../../transport/server/serve.js';
import { ServiceSet } from '../../transport/server/service-set.js';
import { settingsOf } from '../../transport/server/settings.js';
import { launch } from '../support/command.js';
import { folder } from '../support/files.js';
import { message, resultText, rpcClient, SECRET } from '../support/rpc.js';
import { freePort, recordingLogger } from '../support/server.js';

const LEGACY_GET = '{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"id":"none"}}';
const same = (bytes: Buffer) => bytes;

/** A server whose ports are open, and whose start goes on when the test says so. */
async function startingServer() {
  const logger = recordingLogger();
  const auth = { scheme: 'bearer' as const, secret: SECRET };
  const agent = { description: 'Echoes', run: (turn) => turn.text };
  const service = await ServiceSet.prepare(
    [{ servable: agent }],
    settingsOf({ port: 0, grpcPort: 0, auth, logger }),
  );
  const gate = deferred();
  const start = service.start.bind(service);
  service.start = () => gate.promise.then(start);
  const waits = vi.spyOn(service, 'started').mock;
  const serving = serveSet(service).catch(() => undefined);
  onTestFinished(async () => (gate.resolve(), (await serving)?.close({ graceMs: 0 })));
  await expect.poll(() => service.listening.url).toBeDefined();

  const { url, grpcPort } = service.listening;
  const rpc = rpcClient(url!);
  const http = (path: string, more = {}) => fetch(url + path, { headers: rpc.headers, ...more });
  const channel = new Client(`127.0.0.1:${grpcPort}`, credentials.createInsecure());
  onTestFinished(() => channel.close());
  function grpc(done: (code: string) => void) {
    const metadata = Metadata.fromHttp2Headers(rpc.headers);
    const path = '/lf.a2a.v1.A2AService/ListTasks';
    return channel.makeUnaryRequest(path, same, same, Buffer.alloc(0), metadata, (error) =>
      done(status[error?.code ?? status.OK]),
    );
  }
  const restSend = (more = {}) => {
    const body = JSON.stringify({ message: message('hi') });
    return http('/rest/message:send', { method: 'POST', body, ...more });
  };
  /** One request of each kind. Resolves once all are held, with the statuses that they will get. */
  async function askEveryWay() {
    const responses = [
      rpc.trySend('hi'),
      rpc.post(LEGACY_GET, { 'a2a-version': '0.3' }),
      restSend(),
      http('/.well-known/agent-card.json'),
      http('/metrics'),
    ].map(async (response) => (await response).status);
    const statuses = Promise.all([...responses, new Promise(grpc)]);
    await expect.poll(() => waits.calls.length).toBe(6);
    return { statuses };
  }
  return { gate, waits, rpc, http, grpc, restSend, askEveryWay, logged: logger.lines };
}

const REFUSED = [503, 503, 503, 503, 503, 'UNAVAILABLE'];

test('a request waits for the start on every binding, but /healthz and a stranger do not', async () => {
  const { gate, http, askEveryWay } = await startingServer();
  const { statuses } = await askEveryWay();
  expect((await http('/healthz')).status).toBe(503);
  expect((await http('/rest/tasks', { headers: {} })).status).toBe(401);
  gate.resolve();
  expect(await statuses).toEqual([200, 200, 200, 200, 200, 'OK']);
});

test('after 10 s a request is told that the server is starting', async () => {
  const { rpc, askEveryWay } = await startingServer();
  const began = performance.now();
  const { statuses } = await askEveryWay();
  const refusal = await rpc.trySend('hi');
  expect(await statuses).toEqual(REFUSED);
  expect(performance.now() - began).toBeGreaterThan(9900);
  expect(refusal).toMatchObject({ id: 7, reason: 'NOT_ACCEPTING_WORK' });
  expect(refusal.headers.get('retry-after')).toBe('1');
});

test('a start that fails refuses the requests that wait for it', async () => {
  const { gate, askEveryWay } = await startingServer();
  const { statuses } = await askEveryWay();
  gate.reject(new Error('no disk'));
  expect(await statuses).toEqual(REFUSED);
});

test('a caller that hangs up is waited for no longer, and its message never runs', async () => {
  const { gate, waits, rpc, grpc, restSend, logged } = await startingServer();
  const leave = new AbortController();
  restSend({ signal: leave.signal }).catch(() => {});
  const call = grpc(() => {});
  await expect.poll(() => waits.calls.length).toBe(2);
  leave.abort();
  call.cancel();
  await expect
    .poll(() => waits.settledResults.map(({ value }) => value?.name), { timeout: 5000 })
    .toEqual(['AbortError', 'AbortError']);
  gate.resolve();
  expect((await rpc.list()).tasks).toEqual([]);
  expect(logged.filter(({ level }) => level === 'error')).toEqual([]);
});

test('troupe serve takes the first send that can connect', async () => {
  const port = await freePort();
  const cwd = folder({ 'agent.mjs': "export default { description: 'Greets', run: () => 'hi' };" });
  const env = { TROUPE_SECRET: SECRET };
  launch(['serve', 'agent.mjs', '--state-dir', 'state', '--port', String(port)], { cwd, env });
  const rpc = rpcClient(`http://127.0.0.1:${port}`);
  let answer;
  while (!answer) answer = await rpc.trySend('go').catch(() => undefined);
  expect([answer.status, resultText(answer.result.task)]).toEqual([200, 'hi']);
});
