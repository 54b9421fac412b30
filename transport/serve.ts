import { once } from 'node:events';
import { createServer, type Server as HttpServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import Koa from 'koa';
import { A2AConfigError, messageOf, propertyOf } from '../machines/errors.js';
import { systemClock, within } from '../runtime/clock.js';
import type { Served } from './create-app.js';
import { isLoopback, originOf } from './loopback.js';
import type { Servable } from './servable.js';
import { Service } from './service.js';
import { type ServeOptions, type Settings, settingsOf } from './settings.js';

export interface Server extends Served {
  /** The base URL that it listens on, such as `http://127.0.0.1:8000`. */
  readonly url: string;
}

/**
 * Longer than clients and proxies keep an idle connection. Were the server to hang up first, a
 * send could cross that close, and its caller could not know whether it had arrived.
 */
const KEEP_ALIVE_MS = 75_000;

/** The whole of a request, however steadily it trickles in. */
const REQUEST_TIMEOUT_MS = 300_000;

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

function httpServerOf({ middleware, settings, log, secrets }: Service): HttpServer {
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
  return createServer(options, (request, response) => void handle(request, response));
}

async function listen(http: HttpServer, { host, port }: Settings): Promise<string> {
  try {
    await once(http.listen({ host: host.replace(/^\[(.*)\]$/, '$1'), port }), 'listening');
  } catch (error) {
    const message =
      propertyOf(error, 'code') === 'EADDRINUSE'
        ? `port ${port} on ${host} is already in use; stop what uses it or choose another --port`
        : `cannot listen on ${host}, port ${port}: ${messageOf(error)}`;
    throw new A2AConfigError(message, { cause: error });
  }
  const { address, port: bound } = http.address() as AddressInfo;
  const reachable = address === '0.0.0.0' ? '127.0.0.1' : address === '::' ? '::1' : address;
  return originOf('http', reachable, bound);
}

async function hangUp(http: HttpServer): Promise<void> {
  const closed = new Promise((resolve) => http.close(resolve));
  const closeIdle = setInterval(() => http.closeIdleConnections(), 10);
  await within(systemClock, HANG_UP_MS, closed);
  clearInterval(closeIdle);
  http.closeAllConnections();
  await closed;
}

/** Binds the port of a prepared service, and then starts it. */
export async function serveService(service: Service): Promise<Server> {
  const http = httpServerOf(service);
  try {
    const url = await listen(http, service.settings);
    await service.start();
    return {
      url,
      resume: (taskId, message) => service.resume(taskId, message),
      close: (how) => service.close(how?.graceMs).finally(() => hangUp(http)),
    };
  } catch (error) {
    service.abandon();
    await hangUp(http);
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
