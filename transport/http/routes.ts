import { Router } from '@koa/router';
import type { Middleware } from 'koa';
import { AGENT_CARD_PATH, CARD_KEYS_PATH } from '../../machines/protocol/agent-card.js';
import { serveCard } from '../card/card.js';
import { listCards } from '../card/listing.js';
import { type CalledBack, CALLBACKS_PATH, takeCallback } from './callbacks.js';
import { allowOrigins } from './cors.js';
import {
  answerErrors,
  authenticate,
  awaitStart,
  type Backend,
  type ExchangeMiddleware,
  type Front,
} from './exchange.js';
import { pathOf, publicPath, REST_PATH } from '../card/interfaces.js';
import { jsonBody } from './json-body.js';
import { jsonRpc, renderRpcError } from '../bindings/json-rpc.js';
import { LEGACY_CARD_PATH } from '../bindings/legacy/card.js';
import type { Exposition } from '../metrics/metrics.js';
import { renderRestError, rest, REST_ROUTES } from '../bindings/rest.js';
import { dropUnfinished } from './stalls.js';

type Agent = Backend & CalledBack;

type AddRoute = (
  verb: 'get' | 'post' | 'delete',
  path: string,
  ...middleware: ExchangeMiddleware[]
) => void;

/** The routes under one path. Those added by `crossOrigin` are for pages of an allowed origin too. */
interface Branch {
  route: AddRoute;
  crossOrigin: AddRoute;
}

function branchOf(router: Router, { settings }: Front, prefix: string): Branch {
  // To the router, characters such as : and * would make a pattern.
  const literal = prefix.replace(/[^\w/%.~-]/g, String.raw`\$&`);
  const whole = (path: string): string => (literal + path).replace(/(?<=.)\/$/, '');
  const route: AddRoute = (verb, path, ...middleware) => router[verb](whole(path), ...middleware);
  if (!settings.corsOrigin) return { route, crossOrigin: route };
  const cors = allowOrigins(settings);
  return {
    route,
    crossOrigin(verb, path, ...middleware) {
      route(verb, path, cors, ...middleware);
      router.options(whole(path), cors);
    },
  };
}

function cardGuardsOf(front: Front): ExchangeMiddleware[] {
  const { publicCard, allowUnauthenticated } = front.settings;
  const guards = publicCard && !allowUnauthenticated ? [] : [authenticate(front)];
  return [...guards, awaitStart(front)];
}

function addCallbacks({ route }: Branch, front: Front, agents: Agent[]): void {
  const errors = answerErrors(front, renderRestError);
  route('post', `${CALLBACKS_PATH}/:token`, errors, awaitStart(front), takeCallback(front, agents));
}

function addOperations({ route }: Branch, front: Front, metrics: () => Promise<Exposition>): void {
  route('get', '/healthz', (ctx) => {
    const reason = front.refusal();
    ctx.status = reason ? 503 : 200;
    ctx.set('Cache-Control', 'no-store');
    ctx.body = reason ? { status: 'unavailable', reason } : { status: 'ok' };
  });
  if (!front.settings.metrics) return;
  const errors = answerErrors(front, renderRestError);
  route('get', '/metrics', errors, authenticate(front), awaitStart(front), async (ctx) => {
    const { contentType, text } = await metrics();
    ctx.set({ 'Content-Type': contentType, 'Cache-Control': 'no-store' });
    ctx.body = text;
  });
}

function addAgent(branch: Branch, backend: Agent): void {
  const { route, crossOrigin } = branch;
  const { settings, signer } = backend;
  const rpcErrors = answerErrors(backend, renderRpcError);
  const restErrors = answerErrors(backend, renderRestError);
  const guard = authenticate(backend);
  const body = jsonBody(settings);

  const card = serveCard(backend);
  for (const path of [AGENT_CARD_PATH, ...(settings.legacy ? [LEGACY_CARD_PATH] : [])]) {
    crossOrigin('get', path, rpcErrors, ...cardGuardsOf(backend), card);
  }
  if (signer) {
    crossOrigin('get', CARD_KEYS_PATH, (ctx) => void (ctx.body = { keys: [signer.publicKey] }));
  }

  addCallbacks(branch, backend, [backend]);

  crossOrigin('post', settings.rpcPath, rpcErrors, guard, body, jsonRpc(backend));
  route('get', settings.rpcPath, (ctx) => {
    ctx.status = 405;
    ctx.set('Allow', 'POST');
  });

  // The path has chosen the agent, so a tenant is ignored.
  for (const prefix of settings.rest ? [REST_PATH, `${REST_PATH}/:tenant`] : []) {
    for (const [verb, path, name] of REST_ROUTES) {
      const reading = verb === 'post' ? [body] : [];
      crossOrigin(verb, prefix + path, restErrors, guard, ...reading, rest(backend, name));
    }
  }
}

function addSet(branch: Branch, front: Front, agents: Agent[]): void {
  const errors = answerErrors(front, renderRestError);
  branch.crossOrigin('get', '/', errors, ...cardGuardsOf(front), listCards(front, agents));
  // For the URLs that an agent gave out while it was served alone.
  addCallbacks(branch, front, agents);
}

/**
 * Every route, as one middleware. Other requests pass on to the next. Each is served with and
 * without the path of the public URL, since a proxy or the host may or may not have removed that.
 */
export function routesOf(
  front: Front,
  agents: Agent[],
  metrics: () => Promise<Exposition>,
): Middleware {
  const router = new Router().use(dropUnfinished(front.settings.stallTimeoutMs));
  const root = publicPath(front);
  for (const prefix of new Set([root, ''])) {
    const branch = branchOf(router, front, prefix);
    addOperations(branch, front, metrics);
    for (const agent of agents) addAgent(branchOf(router, front, prefix + pathOf(agent)), agent);
    if (agents.some(({ name }) => name)) addSet(branch, front, agents);
  }
  // The router's type asks for the fields that it adds to the context itself.
  const routes = router.routes() as Middleware;
  return (ctx, next) => {
    const isHostsHomePage = root && !front.listening.url && /^\/(\?|$)/.test(ctx.originalUrl);
    return isHostsHomePage ? next() : routes(ctx, next);
  };
}
