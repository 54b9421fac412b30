import cors from '@koa/cors';
import type { Middleware } from 'koa';
import type { Settings } from '../server/settings.js';

/** Whether pages from the origin in a request's `Origin` header may call. */
export function isAllowedOrigin({ corsOrigin = [] }: Settings, origin: string): boolean {
  return corsOrigin.some((allowed) => allowed === '*' || new URL(allowed).origin === origin);
}

export function allowOrigins(settings: Settings): Middleware {
  const anyOrigin = settings.corsOrigin?.includes('*');
  return cors({
    origin(ctx) {
      const origin = ctx.get('Origin');
      return anyOrigin ? '*' : isAllowedOrigin(settings, origin) ? origin : '';
    },
    // A browser presents a client certificate by itself, so only a named page may have it do so.
    credentials: settings.tlsClientCa !== undefined && !anyOrigin,
    allowMethods: ['GET', 'POST', 'DELETE'],
    exposeHeaders: [
      'A2A-Extensions',
      'X-A2A-Extensions',
      'ETag',
      'Retry-After',
      'WWW-Authenticate',
    ],
    maxAge: 600,
  });
}
