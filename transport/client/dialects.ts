/** How each operation is spelled on each binding, in each version. */
import type { Message, Part, SendMessageRequest } from '../../machines/protocol/a2a.js';
import { isObject } from '../../runtime/json.js';
import { legacyPart } from '../bindings/legacy/responses.js';
import type { HttpRequest } from './http.js';

export interface Dialect {
  url: string;
  binding: 'JSONRPC' | 'HTTP+JSON';
  version: '1.0' | '0.3';
  tenant?: string;
}

/** The JSON-RPC method in 1.0 and in 0.3, and the HTTP+JSON route. */
const OPERATIONS = {
  approvals: ['ListApprovals', 'ListApprovals', 'GET', '/approvals'],
  answer: ['AnswerApproval', 'AnswerApproval', 'POST', '/approvals/{id}:answer'],
  erase: ['EraseData', 'EraseData', 'POST', '/data:erase'],
  usage: ['ListUsage', 'ListUsage', 'GET', '/usage'],
  send: ['SendMessage', 'message/send', 'POST', '/message:send'],
  stream: ['SendStreamingMessage', 'message/stream', 'POST', '/message:stream'],
  subscribe: ['SubscribeToTask', 'tasks/resubscribe', 'POST', '/tasks/{id}:subscribe'],
  get: ['GetTask', 'tasks/get', 'GET', '/tasks/{id}'],
  cancel: ['CancelTask', 'tasks/cancel', 'POST', '/tasks/{id}:cancel'],
  list: ['ListTasks', 'tasks/list', 'GET', '/tasks'],
  extendedCard: [
    'GetExtendedAgentCard',
    'agent/getAuthenticatedExtendedCard',
    'GET',
    '/extendedAgentCard',
  ],
} as const;

export type Operation = keyof typeof OPERATIONS;

/** HTTP+JSON in 0.3 follows the protobuf definition, where a part has no kind, name or metadata. */
function protoPart({ text, raw, url, data, mediaType: mimeType }: Part): object {
  if (text !== undefined) return { text };
  if (data === undefined) return { file: { fileWithBytes: raw, fileWithUri: url, mimeType } };
  return { data: { data: isObject(data) ? data : { value: data } } };
}

function legacyMessage({ parts, ...message }: Message, isProto: boolean): object {
  return isProto
    ? { ...message, content: parts.map(protoPart) }
    : { ...message, kind: 'message', role: 'user', parts: parts.map(legacyPart) };
}

/** A send's parameters as this dialect has them. One that is not streamed is answered at once. */
export function sendParams(
  { binding, version }: Dialect,
  request: SendMessageRequest,
  streams: boolean,
): object {
  const { configuration } = request;
  if (version === '1.0') {
    return streams
      ? request
      : { ...request, configuration: { ...configuration, returnImmediately: true } };
  }
  return {
    ...request,
    message: legacyMessage(request.message, binding === 'HTTP+JSON'),
    // Before 0.3 a configuration had to have the list, and some servers insist. Empty, it means any.
    configuration: { acceptedOutputModes: [], ...configuration, blocking: streams },
  };
}

export function routeOf(
  { url: base, binding, version, tenant }: Dialect,
  operation: Operation,
  params: object,
): Pick<HttpRequest, 'method' | 'url' | 'body'> {
  const [name, legacyName, verb, route] = OPERATIONS[operation];
  const isLegacy = version === '0.3';
  const url = new URL(base);
  if (binding === 'JSONRPC') {
    const rpc = { method: isLegacy ? legacyName : name, params: { tenant, ...params } };
    return { method: 'POST', url, body: { jsonrpc: '2.0', id: 1, ...rpc } };
  }
  const { id = '', ...rest }: { id?: string } = params;
  const prefix = isLegacy ? '/v1' : tenant ? `/${encodeURIComponent(tenant)}` : '';
  const path = isLegacy && operation === 'extendedCard' ? '/card' : route;
  url.pathname =
    url.pathname.replace(/\/+$/, '') + prefix + path.replace('{id}', encodeURIComponent(id));
  if (verb === 'POST' && !(isLegacy && operation === 'subscribe')) {
    return { method: 'POST', url, body: rest };
  }
  for (const [key, value] of Object.entries<string | number | boolean | undefined>(rest)) {
    if (value !== undefined) url.searchParams.set(key, String(value));
  }
  return { method: 'GET', url };
}
