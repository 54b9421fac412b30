/**
 * MCP's Streamable HTTP. The AI SDK's transport does not notice a stream that ends without its
 * answer, and cannot say whether a request that failed may have arrived.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { type JSONRPCMessage, type MCPTransport, validateJSONRPCMessage } from '@ai-sdk/mcp';
import { createParser } from 'eventsource-parser';
import type { Dispatcher } from 'undici';
import { messageOf, propertyOf } from '../../../machines/protocol/errors.js';
import { connectionsTo, watchedBody } from '../../services/outbound.js';
import { UnknownOutcome } from '../subagents/subagent.js';

const RESUME_TRIES = 3;
const RESUME_DELAY_MS = 1000;
const GOODBYE_TIMEOUT_MS = 2000;
const QUOTED_CHARS = 1000;

type Response = Dispatcher.ResponseData;

/** How far the stream that answers one request has been read. */
interface Reading {
  requestId?: unknown;
  answered?: boolean;
  lastEventId?: string;
  retryMs?: number;
}

/** The server turned a request away, so nothing ran. */
class Refusal extends Error {}

/** The server no longer knows our session, as after its restart. */
export class SessionLost extends Refusal {}

const isStream = ({ headers }: Response): boolean =>
  /^text\/event-stream/i.test(String(headers['content-type']));

async function checkStatus({ statusCode: status, body }: Response): Promise<void> {
  if (status < 300) return;
  const words = (await body.text().catch(() => '')).slice(0, QUOTED_CHARS).toWellFormed();
  const problem = `HTTP ${status}${words && `: ${words}`}`;
  // The specification says 404. Many servers say 400.
  if (status === 404 || status === 400) throw new SessionLost(problem);
  // A gateway gives these for a request that it did pass on.
  throw status >= 500 || status === 408 ? new Error(problem) : new Refusal(problem);
}

export class HttpTransport implements MCPTransport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  protocolVersion?: string;
  readonly #url: URL;
  readonly #headers: Record<string, string>;
  readonly #closed = new AbortController();
  #connections?: Dispatcher;
  #sessionId?: string;

  constructor(url: URL, headers: Record<string, string>) {
    this.#url = url;
    this.#headers = Object.fromEntries(new Headers(headers));
  }

  async start(): Promise<void> {
    // A connection for each request: a call that is written to a kept one, which had died
    // unnoticed, could not be told from a call that arrived.
    this.#connections = await connectionsTo(this.#url, { pipelining: 0 });
  }

  /** Waits for a request's answer. If it may have arrived and has none, throws `UnknownOutcome`. */
  async send(message: JSONRPCMessage, { signal }: { signal?: AbortSignal } = {}): Promise<void> {
    const bytes = Buffer.from(JSON.stringify(message));
    const headers = { 'content-type': 'application/json', 'content-length': `${bytes.length}` };
    let wasSent = false;
    try {
      const body = watchedBody(bytes, () => (wasSent = true));
      const response = await this.#request('POST', { headers, body, signal });
      if ('method' in message && 'id' in message) await this.#answer(response, message.id, signal);
      else await response.body.dump();
    } catch (error) {
      if (!wasSent || error instanceof Refusal) throw error;
      throw new UnknownOutcome(messageOf(error), { cause: error });
    }
    if (propertyOf(message, 'method') === 'notifications/initialized') this.#listen();
  }

  async close(): Promise<void> {
    if (this.#closed.signal.aborted) return;
    this.#closed.abort();
    this.onclose?.();
    if (this.#sessionId) {
      const signal = AbortSignal.timeout(GOODBYE_TIMEOUT_MS);
      await this.#request('DELETE', { signal }).catch(() => {});
    }
    await this.#connections?.destroy();
  }

  async #request(
    method: string,
    request: { headers?: Record<string, string>; body?: Buffer; signal?: AbortSignal },
  ): Promise<Response> {
    if (!this.#connections) throw new Error('it is not connected');
    const { origin, pathname, search } = this.#url;
    const headers = {
      'user-agent': 'a2a-troupe',
      ...this.#headers,
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': this.protocolVersion,
      'mcp-session-id': this.#sessionId,
      ...request.headers,
    };
    const path = pathname + search;
    const response = await this.#connections.request({ ...request, origin, path, method, headers });
    response.body.on('error', () => {});
    await checkStatus(response);
    this.#sessionId ??= [response.headers['mcp-session-id']].flat()[0];
    return response;
  }

  /** A server may offer a stream for requests of its own, such as pings. */
  #listen(): void {
    this.#request('GET', {})
      .then((response) => this.#read(response, {}))
      .catch(() => {});
  }

  async #answer(first: Response, requestId: unknown, signal?: AbortSignal): Promise<void> {
    const reading: Reading = { requestId };
    for (let response = first; ; response = await this.#resume(reading, signal)) {
      const cause = await this.#read(response, reading).catch((error: unknown) => error);
      if (reading.answered) return;
      // Without a session, a server that was restarted could keep us waiting for ever.
      if (!reading.lastEventId || !this.#sessionId) {
        throw new Error(`its response ended with no answer${cause ? `: ${messageOf(cause)}` : ''}`);
      }
    }
  }

  /** Asks for the rest of a stream. The request itself is never sent again. */
  async #resume(reading: Reading, signal?: AbortSignal): Promise<Response> {
    const { lastEventId = '', retryMs = RESUME_DELAY_MS } = reading;
    const headers = { 'last-event-id': lastEventId };
    for (let tries = 1; ; tries++) {
      await sleep(retryMs, undefined, { signal, ref: false });
      try {
        const response = await this.#request('GET', { headers, signal });
        if (isStream(response)) return response;
        await response.body.dump();
        throw new Refusal('it sent no stream');
      } catch (error) {
        if (tries < RESUME_TRIES && !(error instanceof Refusal)) continue;
        throw new Error(`its response could not be resumed: ${messageOf(error)}`, { cause: error });
      }
    }
  }

  async #read(response: Response, reading: Reading): Promise<void> {
    if (!isStream(response)) return this.#receive(await response.body.text(), reading);
    const parser = createParser({
      onRetry: (ms) => (reading.retryMs = ms),
      onEvent: ({ id, event = 'message', data }) => {
        reading.lastEventId = id ?? reading.lastEventId;
        if (event === 'message') this.#receive(data, reading);
      },
    });
    const decoder = new TextDecoder();
    for await (const chunk of response.body as AsyncIterable<Buffer>) {
      parser.feed(decoder.decode(chunk, { stream: true }));
      if (reading.answered) return;
    }
  }

  #receive(text: string, reading: Reading): void {
    for (const message of messagesIn(text)) {
      const isResponse = !('method' in message);
      if (isResponse && message.id !== reading.requestId) continue;
      reading.answered ||= isResponse;
      this.onmessage?.(message);
    }
  }
}

/** What is no message is passed over, such as the empty event that only gives a stream its id. */
function messagesIn(text: string): JSONRPCMessage[] {
  try {
    return [JSON.parse(text) as unknown].flat().map(validateJSONRPCMessage);
  } catch {
    return [];
  }
}
