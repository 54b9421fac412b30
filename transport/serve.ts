import { once } from 'node:events';
import { createServer, type RequestListener, type Server as HttpServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo, Server as Listener } from 'node:net';
import Koa from 'koa';
import { A2AConfigError, messageOf, propertyOf } from '../machines/errors.js';
import { systemClock, within } from '../runtime/clock.js';
import { withPeers } from '../runtime/optional-peer.js';
import type { Served } from './create-app.js';
import type { GrpcServer } from './grpc/server.js';
import { REQUEST_TIMEOUT_MS } from './json-body.js';
import { authorityOf, isLoopback, originOf } from './loopback.js';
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

/** At shutdown, how long the last responses get to leave. */
const HANG_UP_MS = 1000;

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
  const app = new Koa().use(middleware);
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

async function grpcOf(service: Service, tls: Tls | undefined): Promise<GrpcServer | undefined> {
  const { grpcPort, grpcPublicAddress } = service.settings;
  if (grpcPort === undefined) {
    if (grpcPublicAddress) throw new A2AConfigError('--grpc-public-address needs --grpc-port');
    return undefined;
  }
  const peers = ['@grpc/grpc-js', '@bufbuild/protobuf'];
  const { grpcServerOf } = await withPeers('--grpc-port', peers, () => import('./grpc/server.js'));
  return grpcServerOf(service, tls);
}

/** Resolves with an address that this machine can dial. */
async function listen(
  listener: Listener,
  { host, port, flag }: { host: string; port?: number; flag: string },
): Promise<{ address: string; port: number }> {
  try {
    await once(listener.listen({ host: host.replace(/^\[(.*)\]$/, '$1'), port }), 'listening');
  } catch (error) {
    const message =
      propertyOf(error, 'code') === 'EADDRINUSE'
        ? `port ${port} on ${host} is already in use; stop what uses it or choose another ${flag}`
        : `cannot listen on ${host}, port ${port}: ${messageOf(error)}`;
    throw new A2AConfigError(message, { cause: error });
  }
  const { address, port: bound } = listener.address() as AddressInfo;
  const reachable = address === '0.0.0.0' ? '127.0.0.1' : address === '::' ? '::1' : address;
  return { address: reachable, port: bound };
}

async function hangUp(http: HttpServer): Promise<void> {
  const closed = new Promise((resolve) => http.close(resolve));
  const closeIdle = setInterval(() => http.closeIdleConnections(), 10);
  await within(systemClock, HANG_UP_MS, closed);
  clearInterval(closeIdle);
  http.closeAllConnections();
  await closed;
}

/** Binds the ports of a prepared service, and then starts it. */
export async function serveService(service: Service): Promise<Server> {
  const { settings, listening } = service;
  const { host, port, grpcPort } = settings;
  let http: HttpServer | undefined;
  let grpc: GrpcServer | undefined;
  const hangUpAll = (): Promise<unknown> =>
    Promise.all([http && hangUp(http), grpc?.hangUp(HANG_UP_MS)]);
  try {
    const tls = await tlsOf(settings);
    [http, grpc] = [httpServerOf(service, tls), await grpcOf(service, tls)];
    // First, because the card names it.
    const target =
      grpc && (await listen(grpc.listener, { host, port: grpcPort, flag: '--grpc-port' }));
    listening.grpcPort = target?.port;
    const bound = await listen(http, { host, port, flag: '--port' });
    listening.url = originOf(tls ? 'https' : 'http', bound.address, bound.port);
    await service.start();
    return {
      url: listening.url,
      grpcAddress: target && authorityOf(target.address, target.port),
      resume: (taskId, message) => service.resume(taskId, message),
      close: (how) => service.close(how?.graceMs).finally(hangUpAll),
    };
  } catch (error) {
    service.abandon();
    await hangUpAll();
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
