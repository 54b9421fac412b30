import { createServer, type RequestListener, type Server as HttpServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { withPeers } from '../../runtime/optional-peer.js';
import { type Served, servedBy } from './create-app.js';
import { handlerOf } from './handler.js';
import { REQUEST_TIMEOUT_MS } from '../http/json-body.js';
import { Listener } from './listener.js';
import { authorityOf, isLoopback, originOf } from '../http/loopback.js';
import type { Servable } from './servable.js';
import { ServiceSet } from './service-set.js';
import { membersOf, type ServableSet } from './set-members.js';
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

function httpServerOf(set: ServiceSet, tls: Tls | undefined): HttpServer {
  const { settings } = set;
  const options = {
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: REQUEST_TIMEOUT_MS,
    headersTimeout: Math.min(Math.ceil(settings.stallTimeoutMs), REQUEST_TIMEOUT_MS),
    connectionsCheckingInterval: 1000,
  };
  const handle = handlerOf(set);
  const onRequest: RequestListener = (request, response) => void handle(request, response);
  if (!tls) return createServer(options, onRequest);
  // A caller without a good certificate still connects: to read /healthz, or why it is refused.
  const asking = { requestCert: tls.ca !== undefined, rejectUnauthorized: false };
  const handshakeTimeout = options.headersTimeout || undefined;
  return createTlsServer({ ...options, ...tls, ...asking, handshakeTimeout }, onRequest);
}

async function bindGrpc(
  set: ServiceSet,
  tls: Tls | undefined,
  listeners: Listener[],
): Promise<string | undefined> {
  const { host, grpcPort, grpcPublicAddress } = set.settings;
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
  const listener = grpcListenerOf(set, tls);
  listeners.push(listener);
  const { address, port } = await listener.bind(host, grpcPort, '--grpc-port');
  set.listening.grpcPort = port;
  return authorityOf(address, port);
}

async function bindHttp(
  set: ServiceSet,
  tls: Tls | undefined,
  listeners: Listener[],
): Promise<string> {
  const http = httpServerOf(set, tls);
  const listener = new Listener(http, () => http.closeIdleConnections());
  listeners.push(listener);
  const { address, port } = await listener.bind(set.settings.host, set.settings.port, '--port');
  return (set.listening.url = originOf(tls ? 'https' : 'http', address, port));
}

/** Binds the ports of a prepared set, and then starts it. */
export async function serveSet(set: ServiceSet): Promise<Server> {
  const listeners: Listener[] = [];
  const hangUp = (): Promise<unknown> => Promise.all(listeners.map((one) => one.hangUp()));
  try {
    const tls = await tlsOf(set.settings);
    // First, because the card names its port.
    const grpcAddress = await bindGrpc(set, tls, listeners);
    const url = await bindHttp(set, tls, listeners);
    await set.start();
    return {
      url,
      grpcAddress,
      ...servedBy(set),
      close: (how) => set.close(how?.graceMs).finally(hangUp),
    };
  } catch (error) {
    await set.abandon();
    await hangUp();
    throw error;
  }
}

/**
 * Serves an agent over A2A, or several, as `{ one, two }`, each under its name.
 * Resolves once stored tasks are recovered and requests are accepted.
 *
 * @example
 * const server = await serve(agent, {
 *   stateDir: './state',
 *   auth: { scheme: 'bearer', tokenEnv: 'AGENT_TOKEN' },
 * });
 * process.once('SIGTERM', () => server.close());
 */
export async function serve(
  agent: Servable | ServableSet,
  options: ServeOptions = {},
): Promise<Server> {
  const settings = settingsOf(options);
  checkReach(settings);
  return serveSet(await ServiceSet.prepare(membersOf(agent), settings));
}
