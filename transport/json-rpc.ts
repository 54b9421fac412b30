import { propertyOf, quote } from '../machines/errors.js';
import { ProtocolError } from '../machines/protocol-error.js';
import { isObject } from '../runtime/json.js';
import { MAX_ID_LENGTH } from '../runtime/requests.js';
import { type Backend, callerOf, type ExchangeContext, type Step } from './exchange.js';
import { checkJson } from './json-body.js';
import { type Method, METHODS } from './methods.js';
import { sendEvents } from './sse.js';
import { checkVersion } from './version.js';

type RequestId = string | number | null;

const methods = new Map<string, Method>(Object.entries(METHODS));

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

function errorResponse(id: RequestId, { codes, message, details }: ProtocolError): object {
  return { jsonrpc: '2.0', id, error: { code: codes.jsonRpc, message, data: details } };
}

export function renderRpcError(ctx: ExchangeContext, refusal: ProtocolError): void {
  const id = propertyOf(propertyOf(ctx.state.troupe, 'body'), 'id');
  ctx.status = refusal.codes.atHttpLevel ? refusal.codes.http : 200;
  ctx.body = errorResponse(isRequestId(id) ? id : null, refusal);
}

export function jsonRpc(backend: Backend): Step {
  return async (ctx) => {
    const { id, method: name, params } = envelopeOf(ctx.state.troupe.body);
    checkVersion(ctx);
    const method = methods.get(name);
    if (!method)
      throw new ProtocolError('METHOD_NOT_FOUND', `A2A 1.0 has no method ${quote(name)}`);
    checkJson(params, 'params');

    const caller = callerOf(ctx);
    const lastEventId = ctx.get('Last-Event-ID') || undefined;
    const invocation = { operations: backend.operations(), caller, params, lastEventId };
    const respond = (result: object): object => ({ jsonrpc: '2.0', id, result });
    if ('answer' in method) {
      ctx.body = respond(await method.answer(invocation));
      return;
    }
    await sendEvents(ctx, backend, await method.stream(invocation), caller.signal, {
      event: respond,
      error: (refusal) => errorResponse(id, refusal),
    });
  };
}
