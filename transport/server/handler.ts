import type { IncomingMessage, ServerResponse } from 'node:http';
import Koa from 'koa';
import { propertyOf } from '../../machines/protocol/errors.js';
import { dropUnfinished } from '../http/stalls.js';
import type { ServiceSet } from './service-set.js';

/** It resolves when the request has been answered or passed on, and never rejects. */
export type Handler = (
  request: IncomingMessage,
  response: ServerResponse,
  next?: () => void,
) => Promise<void>;

/** What Express, and those that follow it, have noted on a request. */
function takeHostsWord(ctx: Koa.Context, next: Koa.Next): Promise<unknown> {
  const originalUrl = propertyOf(ctx.req, 'originalUrl');
  if (typeof originalUrl === 'string') ctx.originalUrl = originalUrl;
  if (ctx.req.readableEnded) Object.assign(ctx.request, { body: propertyOf(ctx.req, 'body') });
  return next();
}

/** The routes for any Node server. A request for none of them goes to `next`, or else gets 404. */
export function handlerOf(set: ServiceSet): Handler {
  const { settings, log, secrets } = set;
  const ways = new WeakMap<IncomingMessage, () => void>();
  const notFound = dropUnfinished(settings.stallTimeoutMs);
  const app = new Koa()
    .use(takeHostsWord)
    .use(set.routes())
    .use((ctx, next) => {
      const passOn = ways.get(ctx.req);
      if (!passOn) return notFound(ctx, next);
      ctx.respond = false;
      return passOn();
    });
  app.on('error', (error: unknown, ctx?: Koa.Context) => {
    // Koa reports a client's broken connection here too, which is no fault of the server's.
    if (ctx?.writable !== false) log.error({ stack: secrets.stackOf(error) }, 'request failed');
  });
  const handle = app.callback();
  return (request, response, next) => {
    const { statusCode } = response;
    if (next) {
      ways.set(request, () => {
        response.statusCode = statusCode; // Koa has made it 404
        next();
      });
    }
    return handle(request, response);
  };
}
