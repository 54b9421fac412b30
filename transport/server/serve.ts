import { createServer, type RequestListener, type Server as HttpServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import Koa from 'koa';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { withPeers } from '../../runtime/optional-peer.js';
import type { Served } from './create-app.js';
import { REQUEST_TIMEOUT_MS } from '../http/json-body.js';
import { Listener } from './listener.js';
import { authorityOf, isLoopback, originOf } from '../http/loopback.js';
import { dropUnfinished } from '../http/stalls.js';
import type { Servable } from './servable.js';
import { Service } from './service.js';
import { type ServeOptions, type Settings, settingsOf } from './settings.js';
import { type Tls, tlsOf } from './tls.js';

export interface Server extends Served {
  /** The base URL that it listens on, such as `http://127.0.0.1:8000`. */
  readonly url: string;
  /** With `grpcPort`, the gRPC target that it listens on, such as `127.0.0.1:50051`. */
  readonly grpcAddress?: string;
}

/**
 * Longer than clients and proxies keep an idle connection. Were the server to hang up first, a
 * send could cross that close, and its caller could not know whether it had arrived.
 */
const KEEP_ALIVE_MS = 75_000;

export function checkReach({ host, publicUrl, allowUnauthenticated }: Settings): void {
  if (isLoopback(host)) return;
  if (allowUnauthenticated) {
    throw new A2AConfigError(
      `--allow-unauthenticated is for loopback only, and --host is ${host}; give a credential`,
    );
  }
  if (publicUrl === undefined) {
    throw new A2AConfigError(
      `--host ${host} is beyond loopback, so --public-url must say where clients reach this server`,
    );
  }
}

function httpServerOf(
  { middleware, settings, log, secrets }: Service,
  tls: Tls | undefined,
): HttpServer {
  const app = new Koa().use(middleware).use(dropUnfinished(settings.stallTimeoutMs));
  app.on('error', (error: unknown, ctx?: Koa.Context) => {
    // Koa reports a client's broken connection here too, which is no fault of the server's.
    if (ctx?.writable !== false) log.error({ stack: secrets.stackOf(error) }, 'request failed');
  });
  const options = {
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: REQUEST_TIMEOUT_MS,
    headersTimeout: Math.min(Math.ceil(settings.stallTimeoutMs), REQUEST_TIMEOUT_MS),
    connectionsCheckingInterval: 1000,
  };
  const handle = app.callback();
  const onRequest: RequestListener = (request, response) => void handle(request, response);
  if (!tls) return createServer(options, onRequest);
  // A caller without a good certificate still connects: to read /healthz, or why it is refused.
  const asking = { requestCert: tls.ca !== undefined, rejectUnauthorized: false };
  const handshakeTimeout = options.headersTimeout || undefined;
  return createTlsServer({ ...options, ...tls, ...asking, handshakeTimeout }, onRequest);
}

async function bindGrpc(
  service: Service,
  tls: Tls | undefined,
  listeners: Listener[],
): Promise<string | undefined> {
  const { host, grpcPort, grpcPublicAddress } = service.settings;
  if (grpcPort === undefined) {
    if (grpcPublicAddress) throw new A2AConfigError('--grpc-public-address needs --grpc-port');
    return undefined;
  }
  const peers = ['@grpc/grpc-js', '@bufbuild/protobuf'];
  const { grpcListenerOf } = await withPeers(
    '--grpc-port',
    peers,
    () => import('../bindings/grpc/server.js'),
  );
  const listener = grpcListenerOf(service, tls);
  listeners.push(listener);
  const { address, port } = await listener.bind(host, grpcPort, '--grpc-port');
  service.listening.grpcPort = port;
  return authorityOf(address, port);
}

async function bindHttp(
  service: Service,
  tls: Tls | undefined,
  listeners: Listener[],
): Promise<string> {
  const http = httpServerOf(service, tls);
  const listener = new Listener(http, () => http.closeIdleConnections());
  listeners.push(listener);
  const { address, port } = await listener.bind(
    service.settings.host,
    service.settings.port,
    '--port',
  );
  return (service.listening.url = originOf(tls ? 'https' : 'http', address, port));
}

/** Binds the ports of a prepared service, and then starts it. */
export async function serveService(service: Service): Promise<Server> {
  const listeners: Listener[] = [];
  const hangUp = (): Promise<unknown> => Promise.all(listeners.map((one) => one.hangUp()));
  try {
    const tls = await tlsOf(service.settings);
    // First, because the card names its port.
    const grpcAddress = await bindGrpc(service, tls, listeners);
    const url = await bindHttp(service, tls, listeners);
    await service.start();
    return {
      url,
      grpcAddress,
      resume: (taskId, message) => service.resume(taskId, message),
      signal: (taskId, name, value) => service.signal(taskId, name, value),
      close: (how) => service.close(how?.graceMs).finally(hangUp),
    };
  } catch (error) {
    service.abandon();
    await hangUp();
    throw error;
  }
}

/**
 * Serves an agent over A2A. Resolves once stored tasks are recovered and requests are accepted.
 *
 * @example
 * const server = await serve(agent, {
 *   stateDir: './state',
 *   auth: { scheme: 'bearer', tokenEnv: 'AGENT_TOKEN' },
 * });
 * process.once('SIGTERM', () => server.close());
 */
export async function serve(agent: Servable, options: ServeOptions = {}): Promise<Server> {
  const settings = settingsOf(options);
  checkReach(settings);
  return serveService(await Service.prepare(agent, settings));
}
