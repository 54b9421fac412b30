import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import type { Context } from 'koa';
import type { Backend, ExchangeContext } from '../http/exchange.js';
import { baseUrlOf } from '../card/interfaces.js';
import { activatedExtensions, invocationOf, type Request } from './invocation.js';
import type { Method } from './methods.js';
import { type Framing, sendEvents } from '../http/sse.js';
import { LEGACY_VERSION } from './version.js';

/** A method that an HTTP binding has found, and how that binding wraps what comes of it. */
export interface HttpCall extends Pick<Request, 'binding' | 'version' | 'params'>, Framing {
  method: Method;
}

const signals = new WeakMap<Socket, AbortSignal>();

/** A caller leaves by closing its connection, so the requests on one share a signal: each is costly. */
function signalOf({ socket }: Context): AbortSignal {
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
  call: HttpCall,
): Promise<void> {
  const { method, binding, version, params } = call;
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
    return sendEvents(ctx, backend, await method.stream(invocation), signal, call);
  }
  // As text: given an object, Koa loads Node's whole `fetch` to see whether it is a `Response`.
  ctx.body = JSON.stringify(call.result(await method.answer(invocation)));
}
