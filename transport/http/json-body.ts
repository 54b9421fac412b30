import type { Context } from 'koa';
import { koaBody } from 'koa-body';
import { messageOf, propertyOf, quote } from '../../machines/protocol/errors.js';
import { invalidParams, ProtocolError } from '../../machines/protocol/protocol-error.js';
import { deferred } from '../../runtime/deferred.js';
import { SMALL_BYTES } from '../../runtime/memory/bytes-in-flight.js';
import { weightOf } from '../../runtime/memory/weight.js';
import { type ExchangeContext, type ExchangeMiddleware, passageOf } from './exchange.js';
import { countValues } from './json-values.js';
import type { Passage } from './passage.js';
import { watchForStall } from './stalls.js';
import type { Settings } from '../server/settings.js';

export const JSON_TYPES = ['application/json', 'application/*+json'];
const MAX_DEPTH = 64;

/** The whole of a request, however steadily it trickles in. */
export const REQUEST_TIMEOUT_MS = 300_000;

/** How long the rest of a refused body is read and thrown away, so the refusal gets through. */
const LINGER_MS = 5000;

const utf8 = new TextDecoder('utf-8', { fatal: true });

function parse(body: Buffer | string): unknown {
  if (body.length === 0) return undefined;
  try {
    return JSON.parse(typeof body === 'string' ? body : utf8.decode(body));
  } catch (error) {
    if (!(error instanceof SyntaxError)) {
      throw new ProtocolError('PARSE_ERROR', 'the request body is not UTF-8');
    }
    // V8 quotes the text around the fault, which may be a secret of the caller's.
    const [where = ''] = / at position \d+/.exec(messageOf(error)) ?? [];
    throw new ProtocolError('PARSE_ERROR', `the request body is not valid JSON${where}`);
  }
}

/** Refuses what could not be stored as it was sent. */
export function checkJson(value: unknown, field: string, depth = 0): void {
  if (typeof value === 'number' && !Number.isFinite(value)) {
    throw invalidParams(field, 'holds a number that is too large for a double');
  }
  if (typeof value !== 'object' || value === null) return;
  if (depth >= MAX_DEPTH) throw invalidParams(field, `is nested more than ${MAX_DEPTH} deep`);
  for (const item of Object.values(value)) checkJson(item, field, depth + 1);
}

function discardRest({ req }: Context): void {
  req.unpipe().resume();
  setTimeout(() => req.complete || req.socket.destroy(), LINGER_MS).unref();
}

/** Takes the body out of the exchange, which lasts for as long as the caller waits. */
export function takeBody({ state: { troupe } }: ExchangeContext): unknown {
  const { body } = troupe;
  troupe.body = undefined;
  return body;
}

/**
 * Lets a body in only once there is room for it. One of unknown length is given room for the
 * largest, but only when it has outgrown a small one.
 */
async function admit(ctx: Context, passage: Passage, maxBytes: number): Promise<void> {
  const { req } = ctx;
  const declared: number | undefined = ctx.request.length;
  if (!/^(identity)?$/.test(ctx.get('Content-Encoding'))) return passage.expect(maxBytes);
  // One that is declared too large is refused unread.
  if (declared !== undefined) return declared > maxBytes ? undefined : passage.expect(declared);
  let received = 0;
  const count = ({ length }: Buffer): void => {
    if ((received += length) <= SMALL_BYTES) return;
    req.off('data', count).pause();
    passage.expect(maxBytes).then(
      () => req.resume(),
      () => {},
    );
  };
  // Any sooner, and listening would start the flow before the body's reader is there.
  req.once('resume', () => req.on('data', count));
}

function readByHost(ctx: Context): unknown {
  const body: unknown = ctx.request.body;
  if (body !== undefined || !(ctx.request.length || ctx.get('Transfer-Encoding'))) return body;
  throw new Error(
    "the host has read the request's body and has not left it in req.body; " +
      'put it there, or hand the request to Troupe before it is parsed',
  );
}

/**
 * Makes the function that reads a body of these types: as bytes or, if the host's own parser has read
 * it already, as that left it. `limit` is how a refusal names `maxBytes`.
 */
export function bodyReader(
  { types, maxBytes, limit }: { types: string[]; maxBytes: number; limit: string },
  stallTimeoutMs: number,
): (ctx: Context, passage: Passage) => Promise<unknown> {
  // Read as bytes: koa-body's own JSON mode refuses a `__proto__` key, which is fair data here.
  const readBytes = koaBody({
    json: false,
    urlencoded: false,
    text: true,
    encoding: '',
    textTypes: types,
    textLimit: maxBytes,
  });

  async function read(ctx: Context, passage: Passage): Promise<void> {
    const { socket } = ctx.req;
    const stalled = deferred();
    const giveUp = (): void => {
      if (ctx.req.complete) return;
      ctx.set('Connection', 'close');
      stalled.reject(new ProtocolError('REQUEST_STALLED', 'the request body stopped arriving'));
    };
    const stop = watchForStall(stallTimeoutMs, giveUp, () =>
      passage.isWaiting ? performance.now() : socket.bytesRead,
    );
    try {
      await Promise.race([readBytes(ctx, async () => {}), stalled.promise]);
    } catch (error) {
      if (error instanceof ProtocolError) throw error;
      discardRest(ctx);
      if (propertyOf(error, 'status') !== 413) {
        throw new ProtocolError(
          'PARSE_ERROR',
          `the request body is unreadable: ${messageOf(error)}`,
        );
      }
      throw new ProtocolError('REQUEST_TOO_LARGE', `the request body exceeds ${limit}`);
    } finally {
      stop();
    }
  }

  return async (ctx, passage) => {
    if (ctx.req.readableEnded) return readByHost(ctx);
    await admit(ctx, passage, maxBytes);
    await read(ctx, passage);
    const body: unknown = ctx.request.body;
    // `ctx` may not keep the bytes while the caller waits.
    ctx.request.body = undefined;
    return body;
  };
}

export function parseBody(body: unknown): unknown {
  return typeof body === 'string' || Buffer.isBuffer(body) ? parse(body) : body;
}

/** Leaves the parsed body in the exchange, or nothing if the request has none. */
export function jsonBody({
  maxRequestBytes: maxBytes,
  maxRequestValues,
  stallTimeoutMs,
}: Settings): ExchangeMiddleware {
  const limit = `--max-request-bytes (${maxBytes})`;
  const read = bodyReader({ types: JSON_TYPES, maxBytes, limit }, stallTimeoutMs);
  return async (ctx, next) => {
    if (ctx.request.length !== 0 && ctx.is(JSON_TYPES) === false) {
      const message = `Content-Type must be application/json, not ${quote(ctx.request.type)}`;
      throw new ProtocolError('UNSUPPORTED_MEDIA_TYPE', message);
    }
    const passage = passageOf(ctx);
    const body = await read(ctx, passage);
    if (Buffer.isBuffer(body))
      await passage.expect(weightOf(body.length, countValues(body, maxRequestValues)));
    ctx.state.troupe.body = parseBody(body);
    // Not awaited, or this function would keep the body while the caller waits.
    return next();
  };
}
