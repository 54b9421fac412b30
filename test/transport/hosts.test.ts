/** `createApp` inside the real packages, each mounted as docs/serving.md shows. */
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import Koa from 'koa';
import { describe, expect, onTestFinished, test } from 'vitest';
import { type App, createApp } from '../../index.js';
import { puppet } from '../support/puppet.js';
import { resumable } from '../support/resumable.js';
import { brief, message, resultText, rpcClient, SECRET } from '../support/rpc.js';
import { recordingLogger } from '../support/server.js';

type Host = (app: App) => RequestListener | Promise<RequestListener>;

const home = (_, response) => void response.end('the host');

async function fastifyWith(mount: (fastify: ReturnType<typeof Fastify>) => unknown) {
  const fastify = Fastify().get('/', () => 'the host');
  mount(fastify);
  await fastify.ready();
  return (request, response) => fastify.routing(request, response);
}

const HOSTS: Record<string, Host> = {
  'node:http': (app) => (request, response) =>
    void app.handler(request, response, () => home(request, response)),
  Express: (app) => express().use('/agents', app.handler).use(home),
  'Express, at its root': (app) => express().use(app.handler).use(home),
  'Express, after its parsers': (app) =>
    express().use(express.json(), express.urlencoded()).use('/agents', app.handler).use(home),
  'Express, after express.raw()': (app) =>
    express()
      .use(express.raw({ type: '*/*' }))
      .use('/agents', app.handler)
      .use(home),
  Fastify: (app) =>
    fastifyWith((fastify) =>
      fastify.addHook('onRequest', (request, reply, done) => {
        void app.handler(request.raw, reply.raw, done);
      }),
    ),
  Hono(app) {
    const hono = new Hono<{ Bindings: HttpBindings }>().get('/', (c) => c.text('the host'));
    hono.all('/agents/*', async (c) => {
      await app.handler(c.env.incoming, c.env.outgoing);
      return RESPONSE_ALREADY_SENT;
    });
    const listener = getRequestListener(hono.fetch, { overrideGlobalObjects: false });
    return (request, response) => void listener(request, response);
  },
  Koa(app) {
    const koa = new Koa().use(app.middleware).use((ctx) => void (ctx.body = 'the host'));
    const listener = koa.callback();
    return (request, response) => void listener(request, response);
  },
};

/** The host listens first, since the public URL has its port. */
async function hosted(host: Host, agents, { isPublic = true } = {}) {
  const http = createServer().listen(0, '127.0.0.1');
  await once(http, 'listening');
  const origin = `http://127.0.0.1:${(http.address() as any).port}`;
  const [url, logger] = [`${origin}/agents`, recordingLogger()];
  const auth = { scheme: 'bearer' as const, secret: SECRET };
  const app = await createApp(agents, { auth, logger, publicUrl: isPublic ? url : undefined });
  http.on('request', await host(app));
  onTestFinished(async () => {
    await app.close({ graceMs: 0 });
    http.close().closeAllConnections();
  });
  const client = rpcClient(url);
  const read = async (path: string): Promise<any> =>
    (await fetch(url + path, { headers: client.headers })).json();
  return { ...client, origin, url, read, logged: logger.lines };
}

const echo = { description: 'Echoes', run: (turn) => turn.text };

describe.each(Object.entries(HOSTS))('in %s, under a path', (_, host) => {
  test('the card leads to both bindings, and a stranger is refused', async () => {
    const { url, read, send, headers } = await hosted(host, echo);
    const [rpc, rest] = (await read('/.well-known/agent-card.json')).supportedInterfaces;
    expect(rpc.url).toBe(`${url}/a2a`);
    expect(resultText(await send('hï'))).toBe('hï');
    const body = JSON.stringify({ message: message('rest') });
    const answer: any = await (
      await fetch(`${rest.url}/message:send`, { method: 'POST', headers, body })
    ).json();
    expect(resultText(answer.task)).toBe('rest');
    expect((await rpcClient(url, {}).trySend('hi')).status).toBe(401);
  });

  test('a stream arrives while its turn runs', async () => {
    const agent = puppet();
    const events = await (await hosted(host, agent)).stream('go');
    await events.until('working');
    (await agent.turn('go')).end();
    expect(brief((await events.all()).at(-1))).toBe('completed');
  });

  test("a set's callback arrives, and the host keeps its home page", async () => {
    const pay = resumable(async (turn) => {
      const { url, wait } = await turn.callback('paid');
      const headers = { 'content-type': 'application/json' };
      await turn.step(
        'post',
        async () => (await fetch(url, { method: 'POST', headers, body: '{"ok":1}' })).status,
      );
      return JSON.stringify(await wait());
    });
    const { origin, url, read } = await hosted(host, { echo, pay });
    expect((await read('')).agents[1].url).toBe(`${url}/pay`);
    expect(resultText(await rpcClient(`${url}/pay`).send('go'))).toBe('{"ok":1}');
    const page = await fetch(origin);
    expect([page.status, await page.text()]).toEqual([200, 'the host']);
  });
});

test('without a public URL, a card has the path at which Express mounted the handler', async () => {
  const { url, read } = await hosted(HOSTS.Express!, { echo }, { isPublic: false });
  const card = await read('/echo/.well-known/agent-card.json');
  expect(card.supportedInterfaces[0].url).toBe(`${url}/echo/a2a`);
  for (const root of ['', '/']) expect((await read(root)).agents[0].url).toBe(`${url}/echo`);
});

test('without next, another path gets 404', async () => {
  const { origin } = await hosted((app) => (req, res) => void app.handler(req, res), echo);
  expect((await fetch(`${origin}/other`)).status).toBe(404);
});

test('a body that the host has read and kept is reported as that, not as empty', async () => {
  const keeping: Host = (app) =>
    fastifyWith((fastify) =>
      fastify.all('/agents/*', (request, reply) => app.handler(request.raw, reply.hijack().raw)),
    );
  const { trySend, logged } = await hosted(keeping, echo);
  expect((await trySend('hi')).reason).toBe('INTERNAL');
  expect(logged[0].stack).toContain('has not left it in req.body');
});
