/** What every HTTP binding does around an operation, one middleware for each concern. */
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { Context, Middleware, ParameterizedContext } from 'koa';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { BytesInFlight } from '../../runtime/memory/bytes-in-flight.js';
import type { CardFields } from '../../runtime/turn/agent-values.js';
import type { Identity } from '../../runtime/operations/caller.js';
import type { Operations } from '../../runtime/operations/operations.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import type { Logger } from '../../runtime/services/services.js';
import type { Arrival, Authenticator } from '../auth/authenticator.js';
import type { CardSigner } from '../card/card-signer.js';
import type { Settings } from '../server/settings.js';
import type { Version } from '../bindings/version.js';
import { Passage } from './passage.js';

/** What all the agents of a server share. */
export interface Front {
  settings: Settings;
  authenticator: Authenticator;
  signer?: CardSigner;
  /** What `serve` has bound, which with port 0 the settings cannot say. */
  listening: { url?: string; grpcPort?: number };
  /** One limit for every agent and binding, since it is on the process's memory. */
  inFlight: BytesInFlight;
  log: Logger;
  secrets: Secrets;
  /**
   * Resolves once the server has started. Rejects with the 503 if that fails or takes too long, and
   * with the reason of `signal` if the caller leaves first.
   */
  started(signal: AbortSignal): Promise<void>;
  /** Why new work is refused, if it is. */
  refusal(): string | undefined;
}

/** What one agent's bindings are given. */
export interface Backend extends Front {
  /** Its name in a set. */
  name?: string;
  agent: CardFields;
  /** Throws a `ProtocolError` before recovery has finished and after the store has closed. */
  operations(): Operations;
}

/**
 * What is known of one HTTP request while it is answered. It is kept under one key of `ctx.state`,
 * which is shared with the host's own middleware.
 */
export interface Exchange {
  identity: Identity;
  passage?: Passage;
  /** The parsed body, until a binding takes it. */
  body?: unknown;
  /** What a JSON-RPC error needs of the body. */
  rpc?: { id: string | number | null; method: unknown };
  /** Once JSON-RPC has settled which it speaks. */
  version?: Version;
}

export type ExchangeContext = ParameterizedContext<{ troupe: Exchange }>;
export type ExchangeMiddleware = Middleware<{ troupe: Exchange }>;

/** In seconds. */
export function retryAfterOf({ retryAfterMs = 1000 }: ProtocolError): string {
  return String(Math.ceil(retryAfterMs / 1000));
}

/** Only a `ProtocolError` is meant for the caller. Anything else is logged and stays here. */
export function refusalOf(error: unknown, { log, secrets }: Front): ProtocolError {
  if (error instanceof ProtocolError) return error;
  log.error({ stack: secrets.stackOf(error) }, 'request failed');
  return new ProtocolError('INTERNAL', "internal error; the server's log has the cause");
}

export function answerErrors(
  front: Front,
  render: (ctx: ExchangeContext, refusal: ProtocolError) => void,
): ExchangeMiddleware {
  return async (ctx, next) => {
    try {
      await next();
    } catch (error) {
      if (!ctx.writable) return;
      const refusal = refusalOf(error, front);
      const { http } = refusal.codes;
      const { challenge } = front.authenticator;
      if (http === 401 && challenge) ctx.set('WWW-Authenticate', challenge);
      if (http === 429 || http === 503) ctx.set('Retry-After', retryAfterOf(refusal));
      render(ctx, refusal);
    }
  };
}

const signals = new WeakMap<Socket, AbortSignal>();

/**
 * A caller leaves by closing its connection, so the requests on one share a signal. A response's own
 * `close` would not do: one that is pipelined behind another never hears it.
 */
export function signalOf({ socket }: ExchangeContext): AbortSignal {
  const known = signals.get(socket);
  if (known) return known;
  const gone = new AbortController();
  setMaxListeners(0, gone.signal);
  if (socket.destroyed) gone.abort();
  socket.once('close', () => gone.abort());
  signals.set(socket, gone.signal);
  return gone.signal;
}

/** An exchange that `authenticate` did not begin is the operator's, who waits for no caller. */
export function passageOf(ctx: ExchangeContext): Passage {
  const { troupe } = ctx.state;
  troupe.passage ??= new Passage(
    new BytesInFlight(Infinity, false),
    troupe.identity.principal,
    signalOf(ctx),
  );
  return troupe.passage;
}

/** Holds a request until the server has started. The methods of a binding wait without it. */
export function awaitStart(front: Front): ExchangeMiddleware {
  return async (ctx, next) => {
    await front.started(signalOf(ctx));
    await next();
  };
}

function arrivalOf(ctx: Context): Arrival {
  const { socket } = ctx;
  return {
    header: (name) => ctx.get(name),
    headers: () => ctx.headers,
    raw: ctx.req,
    socket,
    certificate: () =>
      socket instanceof TLSSocket && socket.authorized
        ? socket.getPeerX509Certificate()
        : undefined,
  };
}

export function authenticate(front: Front): ExchangeMiddleware {
  return async (ctx, next) => {
    const identity = await front.authenticator.authenticate(arrivalOf(ctx));
    const passage = new Passage(front.inFlight, identity.principal, signalOf(ctx));
    ctx.state.troupe = { identity, passage };
    await next().finally(() => passage.taken());
  };
}
