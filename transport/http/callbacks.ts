/** The route that outside systems call. The token in its path is its only credential. */
import type { Json } from '../../machines/protocol/a2a.js';
import { copyJson } from '../../runtime/json.js';
import { MAX_SIGNAL_BYTES, type Signals } from '../../runtime/steps/signals.js';
import { type ExchangeContext, type ExchangeMiddleware, type Front, signalOf } from './exchange.js';
import { bodyReader, checkJson, JSON_TYPES, parseBody } from './json-body.js';
import { Passage } from './passage.js';
import { whoeverHasIt } from './whoever-has-it.js';

export const CALLBACKS_PATH = '/callbacks';

export interface CalledBack {
  signals(): Signals;
}

export function callbackUrlUnder(baseUrl: string | undefined): (token: string) => string {
  return (token) => {
    if (baseUrl !== undefined) return `${baseUrl}${CALLBACKS_PATH}/${token}`;
    throw new Error('this server does not know its own address; give it publicUrl');
  };
}

function valueOf(ctx: ExchangeContext, body: unknown): Json {
  const isText = Buffer.isBuffer(body) && (body.length === 0 || !ctx.is(JSON_TYPES));
  if (isText) return new TextDecoder().decode(body);
  const value = ctx.is(JSON_TYPES) ? parseBody(body) : body;
  checkJson(value, 'the body');
  return value === undefined ? '' : copyJson(value, 'the body');
}

export function takeCallback(front: Front, agents: CalledBack[]): ExchangeMiddleware {
  const terms = { types: ['*/*'], maxBytes: MAX_SIGNAL_BYTES, limit: '1 MiB' };
  const read = bodyReader(terms, front.settings.stallTimeoutMs);
  return async (ctx) => {
    const token = String(ctx.params.token);
    // First, so that nobody without a token has a body read.
    const agent = await whoeverHasIt(agents, async (one) => {
      await one.signals().check(token);
      return one;
    });
    // The reader passes over a body that has no type.
    ctx.req.headers['content-type'] ||= 'text/plain';
    // Those who call back share one principal's part.
    const passage = new Passage(front.inFlight, CALLBACKS_PATH, signalOf(ctx));
    try {
      await agent.signals().post(token, valueOf(ctx, await read(ctx, passage)));
    } finally {
      passage.taken();
    }
    ctx.set('Cache-Control', 'no-store');
    ctx.body = { status: 'received' };
  };
}
