/** Other people's servers, for our client to call: the official SDK's, and scripted ones. */
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import {
  type AddressInfo,
  connect,
  createServer as createTcpServer,
  type Server,
  type Socket,
} from 'node:net';
import { text } from 'node:stream/consumers';
import * as sdk from '@a2a-js/sdk';
import * as current from '@a2a-js/sdk/server';
import * as currentExpress from '@a2a-js/sdk/server/express';
import * as legacy from 'a2a-sdk-v03/server';
import * as legacyExpress from 'a2a-sdk-v03/server/express';
import express from 'express';
import { onTestFinished } from 'vitest';

export async function listen(server: Server) {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => (sockets.forEach((socket) => socket.destroy()), void server.close());
  onTestFinished(close);
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, close };
}

/** What a scripted agent can do, whichever SDK runs it. */
export interface SdkTurn {
  text: string;
  parts: any[];
  write(text: string): void;
  /** Sends the caller's own parts back as an artifact. */
  echo(): void;
  /** A `working` status with these words. */
  say(words: string): void;
  end(state: string, words?: string): void;
}

export interface SdkPeer {
  version: '1.0' | '0.3';
  binding: 'JSONRPC' | 'HTTP+JSON';
  streaming: boolean;
}

function executorOf(isLegacy: boolean, run: (turn: SdkTurn) => unknown) {
  const part = (text: string) => (isLegacy ? { kind: 'text', text } : sdk.Part.fromJSON({ text }));
  const contexts = new Map<string, string>();
  function publisher(bus, taskId: string, contextId: string) {
    const publish = (kind: string, name: string, event: object) =>
      bus.publish(isLegacy ? { kind, ...event } : current.AgentEvent[name](event));
    const statusOf = (state: string, words?: string) => ({
      state: isLegacy
        ? state
        : sdk.TaskState[`TASK_STATE_${state.toUpperCase().replace('-', '_')}`],
      timestamp: new Date().toISOString(),
      message: words && {
        ...(isLegacy ? { kind: 'message', role: 'agent' } : { role: sdk.Role.ROLE_AGENT }),
        messageId: crypto.randomUUID(),
        parts: [part(words)],
      },
    });
    const artifact = (artifactId: string, parts: unknown[], append: boolean) =>
      publish('artifact-update', 'artifactUpdate', {
        taskId,
        contextId,
        artifact: { artifactId, parts },
        append,
      });
    const end = (state: string, words?: string) =>
      publish('status-update', 'statusUpdate', {
        taskId,
        contextId,
        status: statusOf(state, words),
        final: state !== 'working',
      });
    return { publish, statusOf, artifact, end };
  }
  return {
    async execute({ taskId, contextId, userMessage, task }: any, bus) {
      contexts.set(taskId, contextId);
      const { publish, statusOf, artifact, end } = publisher(bus, taskId, contextId);
      // As the SDK's samples do, it shows a paused task as it finds it.
      const fresh = {
        id: taskId,
        contextId,
        status: statusOf('working'),
        history: [userMessage],
        artifacts: [],
      };
      publish('task', 'task', task ?? fresh);
      const parts = userMessage.parts;
      let pieces = 0;
      await run({
        text: parts[0].text ?? parts[0].content?.value,
        parts,
        write: (text) => artifact(userMessage.messageId, [part(text)], pieces++ > 0),
        echo: () => artifact('echo', parts, false),
        say: (words) => end('working', words),
        end,
      });
      bus.finished();
    },
    async cancelTask(taskId: string, bus) {
      publisher(bus, taskId, contexts.get(taskId)!).end('canceled');
      bus.finished();
    },
  };
}

export function sdkPeer({ version, binding, streaming }: SdkPeer, run: (turn: SdkTurn) => unknown) {
  const isLegacy = version === '0.3';
  const [server, http]: any[] = isLegacy ? [legacy, legacyExpress] : [current, currentExpress];
  const about = {
    name: 'official',
    description: '',
    version: '1',
    capabilities: { streaming },
    skills: [],
  };
  const cardAt = (url: string) =>
    isLegacy
      ? {
          ...about,
          url,
          preferredTransport: binding,
          protocolVersion: '0.3.0',
          securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
          security: [{ token: [] }],
        }
      : sdk.AgentCard.fromJSON({
          ...about,
          supportedInterfaces: [{ url, protocolBinding: binding, protocolVersion: version }],
          securitySchemes: { token: { httpAuthSecurityScheme: { scheme: 'Bearer' } } },
          securityRequirements: [{ schemes: { token: {} } }],
        });
  const store = new server.InMemoryTaskStore();
  const requestHandler = new server.DefaultRequestHandler(
    cardAt('/a2a'),
    store,
    executorOf(isLegacy, run),
  );
  const handler = binding === 'JSONRPC' ? http.jsonRpcHandler : http.restHandler;
  const app = express()
    .get(
      '/.well-known/agent-card.json',
      ({ headers }, response) => void response.json(cardAt(`http://${headers.host}/a2a`)),
    )
    .use('/a2a', handler({ requestHandler, userBuilder: http.UserBuilder.noAuthentication }));
  return listen(createServer(app));
}

export interface Asked {
  method: string;
  params: any;
  path: string;
  headers: IncomingHttpHeaders;
  response: ServerResponse;
  /** Answers with a JSON-RPC result, or an error. */
  result(result: unknown): void;
  error(error: object, status?: number, headers?: Record<string, string>): void;
  /** Sends results as events, and leaves the stream open. */
  events(...results: unknown[]): void;
}

/** A JSON-RPC peer that does just what the test says. `card` is merged into a minimal one. */
export async function scriptedPeer(answer: (asked: Asked) => unknown, card: object = {}) {
  const asked: Asked[] = [];
  const cardRequests: { path: string; headers: IncomingHttpHeaders }[] = [];
  const server = createServer((request, response) => {
    const { url: path = '', headers } = request;
    const json = (body: object, status = 200, more = {}) =>
      void response
        .writeHead(status, { 'content-type': 'application/json', ...more })
        .end(JSON.stringify(body));
    if (path.endsWith('.json')) {
      cardRequests.push({ path, headers });
      const supportedInterfaces = [
        { url: '/rpc', protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
      ];
      return json({ name: 'scripted', supportedInterfaces, ...card });
    }
    void text(request).then((body) => {
      const one: Asked = {
        ...JSON.parse(body || '{}'),
        path,
        headers,
        response,
        result: (result) => json({ jsonrpc: '2.0', id: 1, result }),
        error: (error, status, more) => json({ jsonrpc: '2.0', id: 1, error }, status, more),
        events(...results) {
          if (!response.headersSent)
            response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
          for (const result of results) response.write(`data: ${JSON.stringify({ result })}\n\n`);
        },
      };
      asked.push(one);
      answer(one);
    });
  });
  return {
    ...(await listen(server)),
    asked,
    cardRequests,
    methods: () => asked.map(({ method }) => method),
  };
}

export const STREAMS = { capabilities: { streaming: true } };

export const taskIn = (state: string, text?: string) => ({
  id: 't1',
  contextId: 'c1',
  status: { state: `TASK_STATE_${state.toUpperCase()}` },
  ...(text !== undefined && { artifacts: [{ artifactId: 'a', parts: [{ text }] }] }),
});

/**
 * Passes bytes on in both directions, and cuts the connection that carries byte number `at`.
 * A function finds that number in the traffic so far.
 */
export async function cuttingProxy(target: string, at: number | ((traffic: string) => number)) {
  const seen = { traffic: '', wasCut: false };
  const server = createTcpServer({ noDelay: true }, (near) => {
    const far = connect({ port: Number(new URL(target).port), host: '127.0.0.1', noDelay: true });
    let isCut = false;
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      from.on('error', () => {}).on('close', () => to.end());
      from.on('data', (chunk) => {
        if (isCut) return;
        const passed = seen.traffic.length;
        seen.traffic += chunk.toString('latin1');
        const point = typeof at === 'number' ? at : at(seen.traffic);
        const room = seen.wasCut ? Infinity : Math.max(point - passed, 0);
        if (chunk.length < room) return void to.write(chunk);
        seen.wasCut = isCut = true;
        to.end(chunk.subarray(0, room));
        from.destroy();
      });
    }
  });
  return { ...(await listen(server)), seen };
}
