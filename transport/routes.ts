import { Router } from '@koa/router';
import type { Middleware } from 'koa';
import { AGENT_CARD_PATH } from '../machines/agent-card.js';
import { serveCard } from './card.js';
import { answerErrors, authenticate, type Backend } from './exchange.js';
import { jsonBody } from './json-body.js';
import { jsonRpc, renderRpcError } from './json-rpc.js';

/** Every route, as one middleware. Other requests pass on to the next. */
export function routesOf(backend: Backend): Middleware {
  const { agent, settings, authenticator } = backend;
  const router = new Router();
  const rpcErrors = answerErrors(backend, renderRpcError);
  const guard = authenticate(backend);

  router.get('/healthz', (ctx) => {
    const reason = backend.refusal();
    ctx.status = reason ? 503 : 200;
    ctx.set('Cache-Control', 'no-store');
    ctx.body = reason ? { status: 'unavailable', reason } : { status: 'ok' };
  });

  const cardGuards = settings.publicCard && settings.auth ? [] : [guard];
  router.get(AGENT_CARD_PATH, rpcErrors, ...cardGuards, serveCard(agent, authenticator, settings));

  const rpcPath = settings.rpcPath.replace(/(?<=.)\/$/, '');
  router.post(rpcPath, rpcErrors, guard, jsonBody(settings), jsonRpc(backend));
  router.get(rpcPath, (ctx) => {
    ctx.status = 405;
    ctx.set('Allow', 'POST');
  });

  // The router's type asks for the fields that it adds to the context itself.
  return router.routes() as Middleware;
}
