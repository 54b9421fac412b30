import { request } from 'undici';
import { expect, test } from 'vitest';
import { contentsOf, newStateDir } from '../support/files.js';
import { puppet } from '../support/puppet.js';
import { message, resultText, rpcClient, stateOf } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

const whoami = (turn) => turn.principal;
const basic = (pair: string) => ({
  authorization: `bAsIc ${Buffer.from(pair).toString('base64')}`,
});
const CARD = '/.well-known/agent-card.json';

test.each([
  {
    auth: { scheme: 'basic', username: 'zoë', password: 'pä:ss' },
    good: basic('zoë:pä:ss'),
    bad: [basic('zoë:pä'), basic('troupe:pä:ss'), { authorization: 'Basic !!' }],
    card: { httpAuthSecurityScheme: { scheme: 'basic' } },
  },
  {
    auth: { scheme: 'bearer', token: 'tok' },
    good: { authorization: 'BEARER tok' },
    bad: [
      { authorization: 'Bearer tok2' },
      { authorization: 'Basic tok' },
      { authorization: 'tok' },
    ],
    card: { httpAuthSecurityScheme: { scheme: 'bearer' } },
  },
  {
    auth: { scheme: 'api_key', header: 'X-Key', apiKey: 'key' },
    good: { 'x-key': 'key' },
    bad: [{ 'x-key': 'ke' }, { 'x-api-key': 'key' }],
    card: { apiKeySecurityScheme: { location: 'header', name: 'X-Key' } },
  },
])('$auth.scheme guards the card and the operations', async ({ auth, good, bad, card }: any) => {
  const { url } = await startServer(whoami, { auth });
  for (const headers of [{}, ...bad]) {
    const refused = await rpcClient(url, headers).trySend('x');
    expect([refused.status, refused.headers.has('www-authenticate')]).toEqual([401, true]);
    expect((await fetch(url + CARD, { headers })).status).toBe(401);
  }
  expect(await (await fetch(url + CARD, { headers: good })).json()).toMatchObject({
    securitySchemes: { [auth.scheme]: card },
    securityRequirements: [{ schemes: { [auth.scheme]: {} } }],
  });
  expect((await rpcClient(url, good).list()).totalSize).toBe(0);
  expect((await fetch(`${url}/healthz`)).status).toBe(200);
});

test('--public-card opens the card and nothing else', async () => {
  const { url } = await startServer(whoami, { publicCard: true });
  expect([
    (await fetch(url + CARD)).status,
    (await rpcClient(url, {}).trySend('x')).status,
  ]).toEqual([200, 401]);
});

test('a new password keeps the tasks and a new token does not; neither is stored', async () => {
  const stateDir = newStateDir();
  const countAfterSend = async (auth, headers) => {
    const server = await startServer(whoami, { stateDir, auth });
    const client = rpcClient(server.url, headers);
    await client.send('x');
    const { totalSize } = await client.list();
    await server.close();
    expect(JSON.stringify([contentsOf(stateDir), server.logged])).not.toContain('hunter');
    return totalSize;
  };
  const counts: number[] = [];
  for (const secret of ['hunter2', 'hunter3']) {
    counts.push(await countAfterSend({ scheme: 'basic', secret }, basic(`troupe:${secret}`)));
    counts.push(
      await countAfterSend({ scheme: 'bearer', secret }, { authorization: `Bearer ${secret}` }),
    );
  }
  expect(counts).toEqual([1, 1, 2, 1]);
});

test("another principal's task is the same as no task, to every operation", async () => {
  const server = await startServer(puppet(), { auth: TWO_CALLERS });
  const { id, contextId } = await server.start('mine');
  const errorsFor = (taskId: string) =>
    Promise.all(
      ['GetTask', 'CancelTask', 'SubscribeToTask', 'SendMessage', 'SendStreamingMessage'].map(
        async (method) => {
          const params = { id: taskId, message: message('x', { taskId }) };
          const { error } = await server.bob.call(method, params, { 'last-event-id': '1' });
          return JSON.stringify(error).replaceAll(taskId, 'ID');
        },
      ),
    );
  const errors = await errorsFor(id);
  expect(errors).toEqual(await errorsFor('unknown'));
  expect(errors).toEqual(Array(5).fill(expect.stringContaining('-32001')));
  expect((await server.bob.list({ contextId })).totalSize).toBe(0);
  expect(stateOf(await server.get(id))).toBe('working');
});

test('two principals with one contextId share nothing', async () => {
  const remembering = async (turn) => (
    turn.remember(turn.principal),
    (await turn.history()).join()
  );
  const server = await startServer(remembering, { auth: TWO_CALLERS });
  await server.send('x', { contextId: 'c' });
  expect(resultText(await server.bob.send('x', { contextId: 'c' }))).toBe('user:bob');
  expect(resultText(await server.send('x', { contextId: 'c' }))).toBe('user:alice,user:alice');
});

test('without a credential, a foreign Host or Origin is refused', async () => {
  const server = await startServer(whoami, { auth: undefined, allowUnauthenticated: true });
  const statusWith = async (headers) => (await request(server.url + CARD, { headers })).statusCode;
  expect(await statusWith({ host: 'localhost:1', origin: 'http://localhost:1' })).toBe(200);
  for (const headers of [
    { host: 'rebound.test' },
    { origin: 'https://page.test' },
    { origin: 'null' },
  ]) {
    expect(await statusWith(headers)).toBe(403);
  }
  expect(resultText(await server.send('x'))).toBe('anonymous');
});
