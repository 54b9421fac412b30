import type { Middleware } from 'koa';
import { AGENT_CARD_PATH } from '../../machines/protocol/agent-card.js';
import type { Backend, Front } from '../http/exchange.js';
import { baseUrlOf } from './interfaces.js';

/** The root of a set: where each of its agents, and its card, can be found. */
export function listCards({ settings }: Front, backends: Backend[]): Middleware {
  return (ctx) => {
    const agents = backends.map((backend) => {
      const url = baseUrlOf(ctx, backend);
      const { description } = backend.agent;
      return { name: backend.name, description, url, cardUrl: url + AGENT_CARD_PATH };
    });
    ctx.set('Cache-Control', `${settings.publicCard ? 'public' : 'private'}, no-cache`);
    ctx.body = { agents };
  };
}
