/** From a request that a binding has read to the method that it asks for, and over HTTP back again. */
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import { propertyOf } from '../../machines/protocol/errors.js';
import { traceOf } from '../../runtime/services/tracing.js';
import type { Arrival } from '../auth/authenticator.js';
import { extendedCardOf, extensionsOf } from '../card/card.js';
import { baseUrlOf, interfaceOf, type ProtocolBinding } from '../card/interfaces.js';
import type { Backend, ExchangeContext } from '../http/exchange.js';
import { checkJson } from '../http/json-body.js';
import { type Framing, sendEvents } from '../http/sse.js';
import type { Invocation, Method } from './methods.js';
import { LEGACY_VERSION, type Version } from './version.js';

/** What a binding has made of an authenticated request. */
export interface Request {
  binding: ProtocolBinding;
  version: Version;
  baseUrl: string;
  principal: string;
  /** In A2A 1.0 JSON. */
  params: unknown;
  /** The text of its `A2A-Extensions`. */
  extensions: string;
  lastEventId?: string;
  header: Arrival['header'];
  signal: AbortSignal;
}

export function invocationOf(backend: Backend, request: Request): Invocation {
  const { binding, version, baseUrl, principal, params, lastEventId, signal } = request;
  checkJson(params, 'params');
  return {
    operations: backend.operations(),
    caller: {
      principal,
      extensions: request.extensions.match(/[^\s,]+/g) ?? [],
      signal,
      via: interfaceOf(backend, baseUrl, binding, version),
      dialect: version === LEGACY_VERSION ? version : undefined,
      trace: traceOf(request.header),
    },
    params,
    lastEventId,
    extendedCard: () => extendedCardOf(backend, baseUrl),
  };
}

/** The response's `A2A-Extensions`: what the card declares and the caller named, in either place. */
export function activatedExtensions(backend: Backend, { caller, params }: Invocation): string {
  const inMessage = propertyOf(propertyOf(params, 'message'), 'extensions');
  const named: unknown[] = caller.extensions.concat(Array.isArray(inMessage) ? inMessage : []);
  if (named.length === 0) return '';
  return extensionsOf(backend)
    .flatMap(({ uri }) => (named.includes(uri) && /^[!-~]+$/.test(uri) ? uri : []))
    .join(', ');
}

/** A method that an HTTP binding has found, and how that binding wraps what comes of it. */
export interface HttpRequest extends Pick<Request, 'binding' | 'version' | 'params'>, Framing {
  method: Method;
}

const signals = new WeakMap<Socket, AbortSignal>();

/** A caller leaves by closing its connection, so the requests on one share a signal: each is costly. */
function signalOf({ socket }: ExchangeContext): AbortSignal {
  const known = signals.get(socket);
  if (known) return known;
  const gone = new AbortController();
  setMaxListeners(0, gone.signal);
  if (socket.destroyed) gone.abort();
  socket.once('close', () => gone.abort());
  signals.set(socket, gone.signal);
  return gone.signal;
}

/** The binding has set the `Content-Type` of an answer. */
export async function respond(
  ctx: ExchangeContext,
  backend: Backend,
  request: HttpRequest,
): Promise<void> {
  const { method, binding, version, params } = request;
  const headers = ['A2A-Extensions', ...(version === LEGACY_VERSION ? ['X-A2A-Extensions'] : [])];
  const signal = signalOf(ctx);
  const invocation = invocationOf(backend, {
    binding,
    version,
    params,
    signal,
    baseUrl: baseUrlOf(ctx, backend),
    principal: ctx.state.troupe.principal,
    extensions: headers.map((name) => ctx.get(name)).join(),
    lastEventId: ctx.get('Last-Event-ID') || undefined,
    header: (name) => ctx.get(name),
  });
  const activated = activatedExtensions(backend, invocation);
  if (activated) for (const name of headers) ctx.set(name, activated);
  if ('stream' in method) {
    return sendEvents(ctx, backend, await method.stream(invocation), signal, request);
  }
  // As text: given an object, Koa loads Node's whole `fetch` to see whether it is a `Response`.
  ctx.body = JSON.stringify(request.result(await method.answer(invocation)));
}
