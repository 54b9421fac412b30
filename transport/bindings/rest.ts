/** The HTTP+JSON binding. */
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { isObject } from '../../runtime/json.js';
import type { Backend, ExchangeContext, ExchangeMiddleware } from '../http/exchange.js';
import { takeBody } from '../http/json-body.js';
import type { Framing } from '../http/sse.js';
import { respond } from './invocation.js';
import { straightened } from './lenient.js';
import { METHODS } from './methods.js';
import { askedVersion, checkVersion, PROTOCOL_VERSION } from './version.js';

const A2A_JSON = 'application/a2a+json';
const CONFIGS = '/tasks/:taskId/pushNotificationConfigs';

/** The first that matches wins. A path's parameters are named as the request's fields are. */
export const REST_ROUTES: [verb: 'get' | 'post' | 'delete', path: string, keyof typeof METHODS][] =
  [
    ['post', '/message\\:send', 'SendMessage'],
    ['post', '/message\\:stream', 'SendStreamingMessage'],
    ['post', '/tasks/:id\\:cancel', 'CancelTask'],
    // The specification's text says POST, and its protobuf definition GET.
    ['post', '/tasks/:id\\:subscribe', 'SubscribeToTask'],
    ['get', '/tasks/:id\\:subscribe', 'SubscribeToTask'],
    ['get', '/tasks/:id', 'GetTask'],
    ['get', '/tasks', 'ListTasks'],
    ['post', '/data\\:erase', 'EraseData'],
    ['get', '/usage', 'ListUsage'],
    ['post', CONFIGS, 'CreateTaskPushNotificationConfig'],
    ['get', CONFIGS, 'ListTaskPushNotificationConfigs'],
    ['get', `${CONFIGS}/:id`, 'GetTaskPushNotificationConfig'],
    ['delete', `${CONFIGS}/:id`, 'DeleteTaskPushNotificationConfig'],
    ['get', '/extendedAgentCard', 'GetExtendedAgentCard'],
    ['get', '/approvals', 'ListApprovals'],
    ['post', '/approvals/:id\\:answer', 'AnswerApproval'],
  ];

/** Clients that have never heard of A2A's own media type check for plain JSON. */
function setMediaType(ctx: ExchangeContext): void {
  const named = `${ctx.get('Accept')},${ctx.get('Content-Type')}`.toLowerCase();
  ctx.set('Content-Type', named.includes(A2A_JSON) ? A2A_JSON : 'application/json');
  ctx.set('Cache-Control', 'no-store');
}

function errorBody({ codes, message, details }: ProtocolError): object {
  return { error: { code: codes.http, status: codes.grpc, message, details } };
}

const FRAMING: Framing = { result: (result) => result, error: errorBody };

export function renderRestError(ctx: ExchangeContext, refusal: ProtocolError): void {
  ctx.status = refusal.codes.http;
  setMediaType(ctx);
  ctx.body = errorBody(refusal);
}

/** A query has only text. The parsers read numbers from it, but take no text for a boolean. */
function queryOf({ query }: ExchangeContext): object {
  const given = query.includeArtifacts ?? query.include_artifacts;
  const isBoolean = typeof given === 'string' && /^(true|false)$/i.test(given);
  return isBoolean ? { ...query, includeArtifacts: /^t/i.test(given) } : query;
}

function paramsOf(ctx: ExchangeContext): object {
  const fields = ctx.method === 'POST' ? (takeBody(ctx) ?? {}) : queryOf(ctx);
  if (isObject(fields)) return { ...fields, ...ctx.params };
  throw new ProtocolError('INVALID_REQUEST', 'the request body must be a JSON object');
}

export function rest(backend: Backend, name: keyof typeof METHODS): ExchangeMiddleware {
  // Not async, or it would keep the request while the caller waits.
  return (ctx) => {
    const { lenient } = backend.settings;
    checkVersion(askedVersion(ctx), PROTOCOL_VERSION, 'HTTP+JSON', lenient);
    setMediaType(ctx);
    const method = METHODS[name];
    const asked = { method, params: straightened(method, paramsOf(ctx), lenient) };
    return respond(
      ctx,
      backend,
      { ...asked, binding: 'HTTP+JSON', version: PROTOCOL_VERSION },
      FRAMING,
    );
  };
}
