import {
  type GetTaskRequest,
  type ListTasksRequest,
  type ListTasksResponse,
  type Message,
  type SendMessageRequest,
  type StreamResponse,
  type Task,
  textOf,
} from '../../machines/protocol/a2a.js';
import {
  type AgentCard,
  type AgentExtension,
  STREAM_REPLAY_URI,
} from '../../machines/protocol/agent-card.js';
import type {
  AnswerApprovalRequest,
  ApprovalAnswer,
  ListApprovalsRequest,
  ListApprovalsResponse,
} from '../../machines/protocol/approvals.js';
import { A2AConfigError, propertyOf } from '../../machines/protocol/errors.js';
import { APPROVER_URI, IDEMPOTENT_SEND_URI } from '../../machines/protocol/extensions.js';
import type { TaskLocator } from '../../machines/protocol/lineage.js';
import type { EraseRequest, EraseResponse } from '../../runtime/operations/own-data.js';
import type { UsageReport } from '../../runtime/operations/usage.js';
import type { UsageQuery } from '../../storage/usage.js';
import { isObject } from '../../runtime/json.js';
import { AnswerReader } from './answers.js';
import { approvalAnswerIn, approvalsIn } from './approvals.js';
import { type Dialect, type Operation, routeOf, sendParams } from './dialects.js';
import { eventsOf, STREAM_TYPE } from './event-stream.js';
import { bodyOf, type Http, type HttpResponse, jsonOrText } from './http.js';
import { erasureIn, usageIn } from './own-data.js';
import { afterWorkBegan, asOutage, isBareNotFound, peerSetback, unusable } from './setbacks.js';

export interface PeerEvent {
  response: StreamResponse;
  id?: string;
  /** The length of its JSON. */
  size: number;
}

/** `undefined` is a sign of life that holds no event. */
export type PeerStream = AsyncGenerator<PeerEvent | undefined>;

export interface PeerTerms {
  card: AgentCard;
  dialect: Dialect;
  apiKeyHeader?: string;
  maxResponseBytes: number;
  streaming: boolean;
}

/** The A2A operations on one interface of one agent. Each is one request, never repeated here. */
export class Peer {
  readonly #http: Http;
  readonly #terms: PeerTerms;
  readonly #reader: AnswerReader;
  #hasAnswered = false;

  constructor(http: Http, terms: PeerTerms) {
    const { binding, version } = terms.dialect;
    this.#http = http;
    this.#terms = terms;
    this.#reader = new AnswerReader(binding === 'HTTP+JSON' && version === '0.3');
  }

  get card(): AgentCard {
    return this.#terms.card;
  }

  get streams(): boolean {
    return this.#terms.streaming && this.card.capabilities.streaming === true;
  }

  get dedupes(): boolean {
    return this.extension(IDEMPOTENT_SEND_URI) !== undefined;
  }

  /** Every Troupe card declares this extension of our own. */
  get isTroupe(): boolean {
    return this.extension(STREAM_REPLAY_URI) !== undefined;
  }

  extension(uri: string): AgentExtension | undefined {
    return this.card.capabilities.extensions?.find((extension) => extension.uri === uri);
  }

  locatorOf(taskId: string): TaskLocator {
    const { url, binding: protocolBinding, version: protocolVersion, tenant } = this.#terms.dialect;
    const agentInterface = new URL(url).href;
    return { agentInterface, protocolBinding, protocolVersion, ...(tenant && { tenant }), taskId };
  }

  /** An answer that is not streamed comes as a stream of one event. */
  async send(
    request: SendMessageRequest,
    streams: boolean,
    signal: AbortSignal,
  ): Promise<PeerStream> {
    const { dialect } = this.#terms;
    const { extensions, taskId } = request.message;
    const name = dialect.version === '0.3' ? 'X-A2A-Extensions' : 'A2A-Extensions';
    const headers = extensions ? { [name]: extensions.join(', ') } : {};
    const params = sendParams(dialect, request, streams);
    const response = await this.#request(streams ? 'stream' : 'send', params, signal, headers);
    return this.#streamOf(response, taskId, request.message);
  }

  async subscribe(
    id: string,
    lastEventId: string | undefined,
    signal: AbortSignal,
  ): Promise<PeerStream> {
    const headers: Record<string, string> = lastEventId ? { 'Last-Event-ID': lastEventId } : {};
    const response = await this.#request('subscribe', { id }, signal, headers);
    if (isEventStream(response)) clearTimeout(response.deadline);
    return this.#streamOf(response, id);
  }

  async getTask(request: GetTaskRequest, signal: AbortSignal): Promise<Task> {
    // No length means the whole history, but to the 0.3 SDK it means none.
    const whole = this.#terms.dialect.version === '0.3' ? 1_000_000 : undefined;
    const { id, historyLength = whole } = request;
    return this.#reader.task(await this.#ask('get', { id, historyLength }, signal));
  }

  async erase(request: EraseRequest, signal: AbortSignal): Promise<EraseResponse> {
    return erasureIn(await this.#ask('erase', request, signal));
  }

  async listUsage(query: UsageQuery, signal: AbortSignal): Promise<UsageReport> {
    return usageIn(await this.#ask('usage', query, signal));
  }

  async cancelTask(id: string, signal: AbortSignal): Promise<Task> {
    return this.#reader.task(await this.#ask('cancel', { id }, signal));
  }

  async listTasks(request: ListTasksRequest, signal: AbortSignal): Promise<ListTasksResponse> {
    return this.#reader.page(await this.#ask('list', request, signal));
  }

  async listApprovals(
    request: ListApprovalsRequest,
    signal: AbortSignal,
  ): Promise<ListApprovalsResponse> {
    return approvalsIn(await this.#askAsApprover('approvals', request, signal));
  }

  async answerApproval(
    request: AnswerApprovalRequest,
    signal: AbortSignal,
  ): Promise<ApprovalAnswer> {
    return approvalAnswerIn(await this.#askAsApprover('answer', request, signal));
  }

  extendedCard(signal: AbortSignal): Promise<unknown> {
    return this.#ask('extendedCard', {}, signal);
  }

  #askAsApprover(operation: Operation, params: object, signal: AbortSignal): Promise<unknown> {
    if (this.extension(APPROVER_URI)) return this.#ask(operation, params, signal);
    throw new A2AConfigError(
      `this agent has no approvals: its card does not declare ${APPROVER_URI}`,
    );
  }

  async #ask(operation: Operation, params: object, signal: AbortSignal): Promise<unknown> {
    return this.#answerOf(await this.#request(operation, params, signal));
  }

  async #request(
    operation: Operation,
    params: object,
    signal: AbortSignal,
    extra: Record<string, string> = {},
  ): Promise<HttpResponse> {
    const { dialect, apiKeyHeader } = this.#terms;
    const streams = operation === 'stream' || operation === 'subscribe';
    const headers = {
      Accept: streams ? 'text/event-stream' : 'application/json',
      'A2A-Version': dialect.version,
      ...extra,
    };
    const isSend = operation === 'send' || operation === 'stream';
    const route = routeOf(dialect, operation, params);
    // An agent that replies without a task says nothing until its work is done. To give up on it
    // would lose the reply, unless the message can be sent again.
    // An erasure takes as long as there is much to erase.
    const isPatient = (isSend && !this.dedupes) || operation === 'erase';
    const request = { ...route, headers, apiKeyHeader, isSend, isPatient };
    const response = await this.#http.request(request, signal);
    this.#hasAnswered ||= response.status < 300;
    return response;
  }

  async #answerOf(response: HttpResponse): Promise<unknown> {
    const reading = bodyOf(response, this.#terms.maxResponseBytes);
    if (response.status < 300) return resultOf(response, await reading);
    // The status says enough, even if the body that explains it is cut short.
    const body = await reading.catch(() => undefined);
    const setback = peerSetback(response, body);
    // Only HTTP+JSON has a 404 of its own: in JSON, for a task or a route that it never had.
    const isRest = this.#terms.dialect.binding === 'HTTP+JSON';
    const mayBeOwn = isRest && isObject(body) && !this.#hasAnswered;
    if (mayBeOwn || !isBareNotFound(setback, body)) throw setback;
    throw asOutage(setback, { isUnsupported: isRest });
  }

  async #streamOf(response: HttpResponse, taskId?: string, sent?: Message): Promise<PeerStream> {
    if (isEventStream(response)) return this.#events(response, taskId, sent);
    const only = this.#reader.response(await this.#answerOf(response), taskId) ?? notAnEvent();
    return (async function* (): PeerStream {
      yield { response: only, size: 0 };
    })();
  }

  async *#events(source: HttpResponse, knownTaskId?: string, sent?: Message): PeerStream {
    let taskId = knownTaskId;
    let hasPassedOver = false;
    for await (const event of eventsOf(source.chunks, this.#terms.maxResponseBytes)) {
      if (event?.data.trim() === '[DONE]') return;
      if (!event || /^(ping|keep-?alive|\{\}|)$/i.test(event.data.trim())) {
        source.deadline.refresh();
        yield undefined;
        continue;
      }
      const { data, id, event: name = 'message' } = event;
      const body = jsonOrText(data);
      if (name === 'error' || isError(body)) {
        const setback = peerSetback(source, body);
        throw sent && hasPassedOver ? afterWorkBegan(setback) : setback;
      }
      const isOwnKind = name !== 'message' && !isObject(body);
      const response = isOwnKind
        ? undefined
        : this.#reader.response(resultOf(source, body), taskId);
      if (response ? isEcho(response, sent) : name !== 'message') {
        hasPassedOver = true;
        continue;
      }
      if (response && 'task' in response) taskId ??= response.task.id;
      // From the first event on, the chart watches for silence.
      clearTimeout(source.deadline);
      yield { response: response ?? notAnEvent(), id, size: data.length };
    }
  }
}

function isEventStream(response: HttpResponse): boolean {
  return response.status < 300 && STREAM_TYPE.test(response.header('content-type') ?? '');
}

/** Some peers stream the caller's message back. Others give their own the caller's role. */
function isEcho(response: StreamResponse, sent?: Message): boolean {
  if (!('message' in response) || response.message.role !== 'ROLE_USER') return false;
  const { messageId, parts } = response.message;
  return !sent || messageId === sent.messageId || textOf(parts) === textOf(sent.parts);
}

function isError(body: unknown): boolean {
  return Boolean(propertyOf(body, 'error')) || typeof propertyOf(body, 'code') === 'number';
}

function notAnEvent(): never {
  throw unusable("the agent's answer is not A2A: it holds no task, message or update");
}

/** What is inside the envelope, if the binding has one. An error in it is thrown. */
function resultOf(response: HttpResponse, body: unknown): unknown {
  if (typeof body === 'string') throw unusable(`the answer of ${response.url.origin} is not JSON`);
  if (isError(body)) throw peerSetback(response, body);
  return isObject(body) && ('jsonrpc' in body || 'result' in body) ? body.result : body;
}
