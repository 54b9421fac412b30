import { propertyOf, quote } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { isObject } from '../../runtime/json.js';
import { MAX_ID_LENGTH } from '../../runtime/operations/requests.js';
import type { Backend, ExchangeContext, ExchangeMiddleware } from '../http/exchange.js';
import { takeBody } from '../http/json-body.js';
import { respond } from './invocation.js';
import { LEGACY_METHODS, type Translation } from './legacy/methods.js';
import { straightened } from './lenient.js';
import { type Method, METHODS } from './methods.js';
import { errorFrame, type Framing, SSE_TYPE } from '../http/sse.js';
import {
  askedVersion,
  checkVersion,
  LEGACY_VERSION,
  PROTOCOL_VERSION,
  type Version,
  versionOf,
} from './version.js';

type RequestId = string | number | null;

const methods = new Map<string, Method>(Object.entries(METHODS));
const legacyMethods = new Map(Object.entries(LEGACY_METHODS));
const LEGACY_STREAMS: unknown[] = ['message/stream', 'tasks/resubscribe'];

function isRequestId(id: unknown): id is RequestId {
  return (
    id === null || Number.isFinite(id) || (typeof id === 'string' && id.length <= MAX_ID_LENGTH)
  );
}

function envelopeOf(body: unknown): { id: RequestId; method: string; params: unknown } {
  const invalid = (problem: string): never => {
    throw new ProtocolError('INVALID_REQUEST', `not a JSON-RPC request: ${problem}`);
  };
  if (body === undefined) throw new ProtocolError('PARSE_ERROR', 'the request body is empty');
  if (!isObject(body)) return invalid('the body must be one object; there are no batches');
  const { jsonrpc, id, method, params } = body;
  if (jsonrpc !== '2.0') return invalid('jsonrpc must be "2.0"');
  if (typeof method !== 'string') return invalid('method must be a string');
  // A notification would start work that its sender could never hear of.
  if (!isRequestId(id)) return invalid(`id must be a number or up to ${MAX_ID_LENGTH} characters`);
  return { id, method, params: params ?? {} };
}

function errorResponse(id: RequestId, refusal: ProtocolError, version: Version): object {
  const { codes, message, details } = refusal;
  // Some 0.3 clients can read only an object here.
  const data = version === LEGACY_VERSION ? details[0] : details;
  return { jsonrpc: '2.0', id, error: { code: codes.jsonRpc, message, data } };
}

export function renderRpcError(ctx: ExchangeContext, refusal: ProtocolError): void {
  const { rpc, version = PROTOCOL_VERSION } = ctx.state.troupe ?? {};
  const response = errorResponse(rpc?.id ?? null, refusal, version);
  const { atHttpLevel, http } = refusal.codes;
  ctx.status = atHttpLevel ? http : 200;
  // A 0.3 client that asked for a stream looks for its error only inside one.
  if (version === LEGACY_VERSION && !atHttpLevel && LEGACY_STREAMS.includes(rpc?.method)) {
    ctx.set('Content-Type', SSE_TYPE);
    ctx.body = errorFrame(Number(ctx.get('Last-Event-ID')) || 0, response);
  } else {
    ctx.body = response;
  }
}

/** The two versions share no method name, so a name says which version the caller must ask for. */
function versionFor(name: string, asked: string, { settings }: Backend): Version {
  const isLegacy =
    legacyMethods.has(name) || (!methods.has(name) && versionOf(asked) === LEGACY_VERSION);
  const version = settings.legacy && isLegacy ? LEGACY_VERSION : PROTOCOL_VERSION;
  checkVersion(asked, version, `the method ${quote(name)}`, settings.lenient);
  return version;
}

function translationOf(name: string, params: unknown, version: Version): Translation | undefined {
  if (version === LEGACY_VERSION) return legacyMethods.get(name)?.(params);
  const method = methods.get(name);
  return method && { method, params, result: (result) => result };
}

/** Apart from `jsonRpc`, where these closures could keep the request alive. */
function framingOf(id: RequestId, version: Version, translate: Translation['result']): Framing {
  return {
    result: (result) => ({ jsonrpc: '2.0', id, result: translate(result as never) }),
    error: (refusal) => errorResponse(id, refusal, version),
  };
}

export function jsonRpc(backend: Backend): ExchangeMiddleware {
  // Not async, or it would keep the request while the caller waits.
  return (ctx) => {
    const exchange = ctx.state.troupe;
    const body = takeBody(ctx);
    // Even the refusal of a flawed envelope names its id.
    const given = propertyOf(body, 'id');
    exchange.rpc = { id: isRequestId(given) ? given : null, method: propertyOf(body, 'method') };
    const { id, method: name, params } = envelopeOf(body);
    const version = (exchange.version = versionFor(name, askedVersion(ctx), backend));
    const found = translationOf(name, params, version);
    if (!found) {
      throw new ProtocolError('METHOD_NOT_FOUND', `A2A ${version} has no method ${quote(name)}`);
    }
    ctx.set('Content-Type', 'application/json; charset=utf-8');
    const { method, result } = found;
    const asked = { method, params: straightened(method, found.params, backend.settings.lenient) };
    const framing = framingOf(id, version, result);
    return respond(ctx, backend, { binding: 'JSONRPC', version, ...asked }, framing);
  };
}
