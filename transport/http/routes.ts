import { Router } from '@koa/router';
import type { Middleware } from 'koa';
import { AGENT_CARD_PATH, CARD_KEYS_PATH } from '../../machines/protocol/agent-card.js';
import { serveCard } from '../card/card.js';
import type { Signals } from '../../runtime/steps/signals.js';
import { CALLBACKS_PATH, takeCallback } from './callbacks.js';
import { allowOrigins } from './cors.js';
import {
  answerErrors,
  authenticate,
  awaitStart,
  type Backend,
  type ExchangeMiddleware,
} from './exchange.js';
import { REST_PATH } from '../card/interfaces.js';
import { jsonBody } from './json-body.js';
import { jsonRpc, renderRpcError } from '../bindings/json-rpc.js';
import { LEGACY_CARD_PATH } from '../bindings/legacy/card.js';
import type { Exposition } from '../metrics/metrics.js';
import { renderRestError, rest, REST_ROUTES } from '../bindings/rest.js';
import { dropUnfinished } from './stalls.js';

/** Every route, as one middleware. Other requests pass on to the next. */
export function routesOf(
  backend: Backend,
  { metrics, signals }: { metrics: () => Promise<Exposition>; signals: () => Signals },
): Middleware {
  const { settings, signer } = backend;
  const router = new Router().use(dropUnfinished(settings.stallTimeoutMs));
  const rpcErrors = answerErrors(backend, renderRpcError);
  const restErrors = answerErrors(backend, renderRestError);
  const guard = authenticate(backend);
  const started = awaitStart(backend);
  const body = jsonBody(settings);
  const cors = settings.corsOrigin ? [allowOrigins(settings)] : [];

  /** A route that a page from an allowed origin may call too. */
  function route(
    verb: 'get' | 'post' | 'delete',
    path: string,
    ...middleware: ExchangeMiddleware[]
  ): void {
    router[verb](path, ...cors, ...middleware);
    if (settings.corsOrigin) router.options(path, ...cors);
  }

  router.get('/healthz', (ctx) => {
    const reason = backend.refusal();
    ctx.status = reason ? 503 : 200;
    ctx.set('Cache-Control', 'no-store');
    ctx.body = reason ? { status: 'unavailable', reason } : { status: 'ok' };
  });

  if (settings.metrics) {
    router.get('/metrics', restErrors, guard, started, async (ctx) => {
      const { contentType, text } = await metrics();
      ctx.set({ 'Content-Type': contentType, 'Cache-Control': 'no-store' });
      ctx.body = text;
    });
  }

  const cardGuards = settings.publicCard && !settings.allowUnauthenticated ? [] : [guard];
  const card = serveCard(backend);
  for (const path of [AGENT_CARD_PATH, ...(settings.legacy ? [LEGACY_CARD_PATH] : [])]) {
    route('get', path, rpcErrors, ...cardGuards, started, card);
  }
  if (signer) route('get', CARD_KEYS_PATH, (ctx) => void (ctx.body = { keys: [signer.publicKey] }));

  router.post(`${CALLBACKS_PATH}/:token`, restErrors, started, takeCallback(backend, signals));

  const rpcPath = settings.rpcPath.replace(/(?<=.)\/$/, '');
  route('post', rpcPath, rpcErrors, guard, body, jsonRpc(backend));
  router.get(rpcPath, (ctx) => {
    ctx.status = 405;
    ctx.set('Allow', 'POST');
  });

  // A server has one agent, so every binding ignores a tenant.
  for (const prefix of settings.rest ? [REST_PATH, `${REST_PATH}/:tenant`] : []) {
    for (const [verb, path, name] of REST_ROUTES) {
      const reading = verb === 'post' ? [body] : [];
      route(verb, prefix + path, restErrors, guard, ...reading, rest(backend, name));
    }
  }

  // The router's type asks for the fields that it adds to the context itself.
  return router.routes() as Middleware;
}
