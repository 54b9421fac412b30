import { once } from 'node:events';
import { existsSync } from 'node:fs';
import Koa from 'koa';
import { koaBody } from 'koa-body';
import { request } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { createApp } from '../../index.js';
import { newStateDir } from '../support/files.js';
import { brief, resultText, rpcClient, SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const echo = { description: 'Echoes', run: (turn) => turn.text };

async function cardOf({ url, headers }, more = {}) {
  const response = await request(`${url}/.well-known/agent-card.json`, {
    headers: { ...headers, ...more },
  });
  const body = await response.body.text();
  return { ...response, card: body && JSON.parse(body) };
}

test('the card describes the agent and advertises the public URL', async () => {
  const skills = [{ id: 's', name: 'S', description: 'Does S' }];
  const options = { publicUrl: 'https://agents.test/team/', rpcPath: '/rpc' };
  const { card } = await cardOf(await startServer({ ...echo, name: 'Echo', skills }, options));
  expect(card).toMatchObject({
    name: 'Echo',
    description: 'Echoes',
    skills: [{ id: 's', tags: ['s'] }],
  });
  expect(card.supportedInterfaces[0]).toEqual({
    url: 'https://agents.test/team/rpc',
    protocolBinding: 'JSONRPC',
    protocolVersion: '1.0',
  });
  expect(card.capabilities.extensions[0].uri).toBe('urn:a2a-troupe:stream-replay:v1');
});

test("without a public URL the card uses the caller's name for loopback, never a foreign Host", async () => {
  const server = await startServer(echo);
  const urlFor = async (host) => (await cardOf(server, { host })).card.supportedInterfaces[0].url;
  expect(await urlFor('localhost:9')).toBe('http://localhost:9/a2a');
  expect(await urlFor('foreign.test')).toBe(`${server.url}/a2a`);
});

test('the card can be cached and revalidated', async () => {
  const server = await startServer(echo);
  const { headers } = await cardOf(server);
  expect(headers).toMatchObject({
    'cache-control': 'private, max-age=300',
    'last-modified': expect.any(String),
  });
  expect((await cardOf(server, { 'if-none-match': headers.etag })).statusCode).toBe(304);
});

test.each([
  [{ auth: undefined }, 'no credential'],
  [{ allowUnauthenticated: true }, 'not both'],
  [{ auth: { scheme: 'bearer', tokenEnv: 'A', tokenFile: 'b' } }, 'exactly one'],
  [
    { auth: { scheme: 'bearer', tokenEnv: 'NOT_SET_ANYWHERE' } },
    'NOT_SET_ANYWHERE is empty or not set',
  ],
  [{ auth: { scheme: 'digest' } }, 'auth.scheme must be'],
  [{ maxConcurency: 1 }, 'did you mean maxConcurrency?'],
  [{ maxTasks: 0 }, 'maxTasks must be a whole number from 1 up, not 0'],
  [{ publicUrl: 'https://me:pw@agents.test' }, /without a password, query or fragment$/],
])('the options %j are refused before any state is made', async (options: any, complaint) => {
  const stateDir = newStateDir();
  const error = await startServer(echo, { stateDir, ...options }).catch((thrown) => thrown);
  expect([error.name, error.message]).toEqual(['A2AConfigError', expect.stringMatching(complaint)]);
  expect(existsSync(stateDir)).toBe(false);
});

test.each([
  ['alone', (_ctx, next) => next()],
  ["behind the host's own body parser", koaBody()],
])("createApp serves inside a host's Koa app, %s", async (_, first) => {
  const app = await createApp(echo, {
    auth: { scheme: 'bearer', token: SECRET },
    logLevel: 'silent',
  });
  const host = new Koa().use(first).use(app.middleware);
  const http = host.use((ctx) => void (ctx.body = 'the host')).listen(0, '127.0.0.1');
  onTestFinished(() => void http.close());
  await once(http, 'listening');
  const url = `http://127.0.0.1:${(http.address() as any).port}`;
  const client = rpcClient(url);

  expect(resultText(await client.send('hi'))).toBe('hi');
  expect(brief((await (await client.stream('hi')).all()).at(-1))).toBe('completed');
  expect(await (await fetch(`${url}/other`)).text()).toBe('the host');
  await app.close();
  expect((await client.call('ListTasks', {})).status).toBe(503);
});
