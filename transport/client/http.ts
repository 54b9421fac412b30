import { once } from 'node:events';
import { Setback } from '../../machines/client.js';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { watchedBody } from '../../runtime/services/outbound.js';
import { traceHeaders } from '../../runtime/services/tracing.js';
import { DEFAULT_API_KEY_HEADER } from '../auth/credential.js';
import { type Connections, openConnections } from './connections.js';
import type { ClientSettings } from './options.js';
import { type ErrorAnswer, networkSetback, tooLarge } from './setbacks.js';

export interface HttpRequest {
  method: 'GET' | 'POST';
  url: URL;
  headers: Record<string, string>;
  body?: unknown;
  /** It carries a message, which must not be sent twice. */
  isSend?: boolean;
  /** Once it has been sent, only its caller ends the wait for an answer. */
  isPatient?: boolean;
  /** The header that the card names for an API key. */
  apiKeyHeader?: string;
}

export interface HttpResponse extends ErrorAnswer {
  /** Rejects with a `Setback`. Leaving it early closes the connection. */
  chunks: AsyncGenerator<Buffer>;
  /** The request timeout, for a stream to extend or stop. */
  deadline: NodeJS.Timeout;
}

/** Enough for the requests that were in flight during a rotation. */
const SECRETS_KEPT_FOR_REDACTION = 8;

const MAX_REDIRECTS = 5;
const MAX_REDIRECT_BYTES = 64 * 1024;

/** Where a redirect leads, if the same request is to be made there and the origin is the same. */
function redirectOf({ method, url }: HttpRequest, response: HttpResponse): URL | undefined {
  const location = response.header('location');
  const keepingTheMethod = method === 'GET' ? [301, 302, 303, 307, 308] : [307, 308];
  if (!keepingTheMethod.includes(response.status) || !location) return undefined;
  const target = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
  return target?.origin === url.origin ? target : undefined;
}

/** One origin's HTTP: credential, TLS, proxy, redirects and the request timeout. */
export class Http {
  readonly #settings: ClientSettings;
  #connections?: Promise<Connections>;
  #secrets: string[] = [];

  constructor(settings: ClientSettings) {
    this.#settings = settings;
  }

  readonly redact = (text: string): string =>
    this.#secrets.reduce((clean, secret) => clean.replaceAll(secret, '[redacted]'), text);

  /** Resolves once the response's headers are in, whatever its status. */
  async request(first: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    for (let request = first, redirects = 0; ; redirects++) {
      const response = await this.#exchange(request, signal);
      const url = redirects < MAX_REDIRECTS && redirectOf(request, response);
      if (!url) return response;
      await bodyOf(response, MAX_REDIRECT_BYTES).catch(() => {});
      request = { ...request, url };
    }
  }

  async #exchange(request: HttpRequest, callSignal: AbortSignal): Promise<HttpResponse> {
    const { method, url, isSend, isPatient } = request;
    const { requestTimeoutMs } = this.#settings;
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const connections = await this.#open();

    const ended = new AbortController();
    const { signal } = ended;
    let wasSent = false;
    let hasFailed = false;
    const timeOut = (): void => {
      if (isPatient && wasSent && !hasFailed) return;
      ended.abort(new Error(`no answer in ${requestTimeoutMs} ms`));
    };
    const deadline = setTimeout(timeOut, requestTimeoutMs);
    const end = (): void => {
      clearTimeout(deadline);
      ended.abort();
    };
    callSignal.addEventListener('abort', end, { signal });
    if (callSignal.aborted) end();

    const respond = async (): ReturnType<Connections['fresh']['request']> => {
      const headers = await this.#headersFor(request, body);
      signal.throwIfAborted();
      return connections[isSend ? 'fresh' : 'pooled'].request({
        origin: url.origin,
        path: url.pathname + url.search,
        method,
        headers,
        body: body && watchedBody(body, () => (wasSent = true)),
        signal,
      });
    };
    try {
      // Neither a credential provider nor a connection attempt heeds the signal.
      const aborted = once(signal, 'abort').then(() => Promise.reject(signal.reason));
      const response = await Promise.race([respond(), aborted]);
      response.body.on('error', () => {});
      hasFailed = response.statusCode >= 300;
      if (hasFailed) deadline.refresh();
      async function* chunks(): AsyncGenerator<Buffer> {
        try {
          yield* response.body;
        } catch (error) {
          throw networkSetback(url.origin, error, true);
        } finally {
          end();
        }
      }
      const header = (name: string): string | undefined => [response.headers[name]].flat()[0];
      const { redact } = this;
      return { url, status: response.statusCode, header, redact, deadline, chunks: chunks() };
    } catch (error) {
      end();
      throw error instanceof Setback ? error : networkSetback(url.origin, error, wasSent);
    }
  }

  async close(): Promise<void> {
    const connections = await this.#connections?.catch(() => undefined);
    await Promise.all([connections?.pooled.destroy(), connections?.fresh.destroy()]);
  }

  #open(): Promise<Connections> {
    return (this.#connections ??= openConnections(this.#settings).catch((error: unknown) => {
      this.#connections = undefined;
      throw error;
    }));
  }

  /** The headers of every outbound request are made here. */
  async #headersFor(request: HttpRequest, body?: Buffer): Promise<Record<string, string>> {
    return {
      'User-Agent': 'a2a-troupe',
      ...traceHeaders(),
      ...request.headers,
      ...(body && { 'Content-Type': 'application/json', 'Content-Length': String(body.length) }),
      ...(await this.#credentialHeader(request)),
    };
  }

  async #credentialHeader({ apiKeyHeader }: HttpRequest): Promise<Record<string, string>> {
    const { credential } = this.#settings;
    if (!credential) return {};
    const secret = await credential.read().catch((cause: unknown) => {
      const error =
        cause instanceof A2AConfigError
          ? cause
          : new A2AConfigError(`the credential provider failed: ${this.redact(messageOf(cause))}`);
      // A source that has worked before may be in the middle of a rotation.
      const retry = this.#secrets.length > 0 ? 'briefly' : 'never';
      throw new Setback(error, { mayHaveArrived: false, retry });
    });
    const { scheme, username, header = apiKeyHeader ?? DEFAULT_API_KEY_HEADER } = credential;
    const basic = Buffer.from(`${username}:${secret}`).toString('base64');
    const forms = scheme === 'basic' ? [basic, secret] : [secret];
    this.#secrets = [...new Set([...forms, ...this.#secrets])].slice(0, SECRETS_KEPT_FOR_REDACTION);
    if (scheme === 'basic') return { Authorization: `Basic ${basic}` };
    // A header is written as Latin-1, one byte for each character.
    const value = Buffer.from(secret).toString('latin1');
    return scheme === 'bearer' ? { Authorization: `Bearer ${value}` } : { [header]: value };
  }
}

/** JSON, or the text itself if it is not. */
export function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export async function bodyOf(
  { chunks, url }: HttpResponse,
  maxBytes: number,
  advice?: string,
): Promise<unknown> {
  const received: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw tooLarge(`the response of ${url.origin}`, maxBytes, advice);
    received.push(chunk);
  }
  return jsonOrText(new TextDecoder().decode(Buffer.concat(received)));
}
