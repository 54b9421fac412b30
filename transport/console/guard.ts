import { hash, timingSafeEqual } from 'node:crypto';
import type { Middleware } from 'koa';
import { quote } from '../../machines/errors.js';
import { ProtocolError } from '../../machines/protocol-error.js';
import { isLoopback } from '../loopback.js';

/** A page may load only what this listener serves, and no script can turn a string into markup. */
export const OWN_CONTENT_ONLY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  "img-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const HEADERS = {
  'Content-Security-Policy': OWN_CONTENT_ONLY,
  // The token is in the URL.
  'Referrer-Policy': 'no-referrer',
  'Cache-Control': 'no-store',
  'X-Content-Type-Options': 'nosniff',
};

const digestOf = (text: string): Buffer => hash('sha256', text, 'buffer');

function foreign(header: string, value: string): ProtocolError {
  return new ProtocolError('FOREIGN_ORIGIN', `the console refuses the ${header} ${quote(value)}`);
}

/**
 * The token travels in each URL and not in a cookie, which a browser would also send to every
 * other port of this machine.
 */
export function guard(token: string): Middleware {
  return async (ctx, next) => {
    ctx.set(HEADERS);
    const [host, origin] = [ctx.get('Host'), ctx.get('Origin')];
    if (!isLoopback(host.replace(/:\d+$/, ''))) throw foreign('Host', host);
    if (origin && origin !== `http://${host}`) throw foreign('Origin', origin);
    if (!timingSafeEqual(digestOf(String(ctx.query.token)), digestOf(token))) {
      const advice = 'open the URL that troupe printed; it has a new token at each start';
      throw new ProtocolError('UNAUTHENTICATED', `the token is missing or wrong: ${advice}`);
    }
    await next();
  };
}
