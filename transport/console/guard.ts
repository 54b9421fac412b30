import { hash, randomBytes, timingSafeEqual } from 'node:crypto';
import type { Middleware } from 'koa';
import { quote } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { isLoopback } from '../http/loopback.js';

/** A page may load only what this listener serves, and no script can turn a string into markup. */
export const OWN_CONTENT_ONLY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  // The page makes `data:` URLs of a task's raster images.
  "img-src 'self' data:",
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

const WRONG =
  'the token is missing or wrong: open the URL that troupe printed; it has a new token at each start';
const SPENT =
  "this URL works once, and has been opened: use the address that it led to, which is in that browser's history, or start troupe again for a new one";

export const newToken = (): string => randomBytes(24).toString('hex');

const digestOf = (text: string): Buffer => hash('sha256', text, 'buffer');
const isSame = (a: string, b: string): boolean => timingSafeEqual(digestOf(a), digestOf(b));

function foreign(header: string, value: string): ProtocolError {
  return new ProtocolError('FOREIGN_ORIGIN', `the console refuses the ${header} ${quote(value)}`);
}

/**
 * The first to open the printed URL is sent on to one with a new token, so what is left in a
 * terminal or a log opens nothing. A token travels in each URL and not in a cookie, which a
 * browser would also send to every other port of this machine.
 */
export function guard(printed: string): Middleware {
  let token = printed;
  return async (ctx, next) => {
    ctx.set(HEADERS);
    const [host, origin] = [ctx.get('Host'), ctx.get('Origin')];
    if (!isLoopback(host.replace(/:\d+$/, ''))) throw foreign('Host', host);
    if (origin && origin !== `http://${host}`) throw foreign('Origin', origin);
    const given = String(ctx.query.token);
    if (!isSame(given, token)) {
      throw new ProtocolError('UNAUTHENTICATED', isSame(given, printed) ? SPENT : WRONG);
    }
    if (token === printed && ctx.method === 'GET' && ctx.path === '/') {
      token = newToken();
      return ctx.redirect(`/?token=${token}`);
    }
    await next();
  };
}
