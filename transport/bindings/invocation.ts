import { propertyOf } from '../../machines/protocol/errors.js';
import { traceOf } from '../../runtime/services/tracing.js';
import type { Arrival } from './arrival.js';
import { extendedCardOf, extensionsOf } from '../card/card.js';
import type { Backend } from '../http/exchange.js';
import { interfaceOf, type ProtocolBinding } from '../card/interfaces.js';
import { checkJson } from '../http/json-body.js';
import type { Invocation } from './methods.js';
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
