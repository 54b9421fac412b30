/** The real client, on connections in memory. */
import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { buffer } from 'node:stream/consumers';
import type { TaskView } from '../machines/client-view.js';
import type { Identity } from '../runtime/operations/caller.js';
import type { Plan } from '../transport/client/call-io.js';
import { Caller } from '../transport/client/caller.js';
import { Discovery } from '../transport/client/discovery.js';
import { Http, type HttpRequest, type HttpResponse } from '../transport/client/http.js';
import { type ClientSettings, clientSettingsOf } from '../transport/client/options.js';
import type { CallEvent, WatchOptions } from '../transport/client/remote.js';
import { SSE_TYPE } from '../transport/http/sse.js';
import { type Life, ORIGIN, CALLER_HEADER } from './life.js';
import type { Rig } from './rig.js';

/** In real time. A test that waits for what never comes should not take ten minutes to say so. */
const CALL_TIMEOUT_MS = 30_000;

type Request = Pick<HttpRequest, 'method' | 'url' | 'headers'> & {
  body?: string;
  signal?: AbortSignal;
};

interface Exchange {
  life: Life;
  response: IncomingMessage;
  /** Of an answer that is not a stream. */
  body?: Buffer;
}

/** A request that a crash cuts off is made again. A message keeps its id, so it runs once. */
export async function exchange(rig: Rig, request: Request): Promise<Exchange> {
  const { method, url, headers, signal } = request;
  for (;;) {
    const life = await rig.life();
    const connection = life.connect();
    try {
      const path = url.pathname + url.search;
      const options = { method, path, headers, signal, createConnection: () => connection };
      const sent = httpRequest(options).on('error', () => {});
      const [response] = (await once(sent.end(request.body), 'response')) as [IncomingMessage];
      response.once('close', () => connection.destroy());
      const isStream = response.headers['content-type'] === SSE_TYPE;
      return { life, response, body: isStream ? undefined : await buffer(response) };
    } catch (error) {
      if (!life.death.aborted) throw error;
    }
  }
}

/** A stream that a crash cuts off goes on from the next server, with no event told twice. */
async function* eventsOf(rig: Rig, request: Request, first: Exchange): AsyncGenerator<Buffer> {
  let told = 0;
  for (let { life, response, body } = first; !body;) {
    const known = told;
    let rest = '';
    try {
      for await (const chunk of response.setEncoding('utf8')) {
        const frames = (rest + String(chunk)).split('\n\n');
        rest = frames.pop() ?? '';
        for (const frame of frames) {
          const id = Number(/^id: (\d+)/.exec(frame)?.[1]);
          if (id <= known) continue;
          told = id || told;
          yield Buffer.from(`${frame}\n\n`);
        }
      }
      return;
    } catch (error) {
      if (!life.death.aborted) throw error;
    }
    const headers = { ...request.headers, ...(told > 0 && { 'Last-Event-ID': String(told) }) };
    ({ life, response, body } = await exchange(rig, { ...request, headers }));
  }
}

class RigHttp extends Http {
  readonly #rig: Rig;
  readonly #identity: Identity;

  constructor(settings: ClientSettings, rig: Rig, identity: Identity) {
    super(settings);
    this.#rig = rig;
    this.#identity = identity;
  }

  override async request(given: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    const headers = {
      ...given.headers,
      'Content-Type': 'application/json',
      [CALLER_HEADER]: encodeURIComponent(JSON.stringify(this.#identity)),
    };
    const request = { ...given, headers, body: JSON.stringify(given.body), signal };
    const rig = this.#rig;
    const first = await exchange(rig, request);
    const { statusCode: status = 0, headers: answered } = first.response;
    async function* chunks(): AsyncGenerator<Buffer> {
      yield* first.body ? [first.body] : eventsOf(rig, request, first);
    }
    return {
      url: given.url,
      status,
      header: (name) => [answered[name]].flat()[0],
      redact: this.redact,
      // Nothing in memory can stall, so there is no timeout for a stream to extend.
      deadline: setTimeout(() => {}).unref(),
      chunks: chunks(),
    };
  }
}

export class RigCaller extends Caller {
  override readonly http: Http;
  override readonly discovery: Discovery;
  readonly #rig: Rig;

  constructor(rig: Rig, identity: Identity) {
    const settings = clientSettingsOf({ endpoint: ORIGIN, taskTimeoutMs: CALL_TIMEOUT_MS });
    super(settings);
    this.http = new RigHttp(settings, rig, identity);
    this.discovery = new Discovery(this.http, settings);
    this.#rig = rig;
  }

  /** A call that waits for a task has its sleeps skipped, or it could never end. */
  override async run(plan: Plan, options: Omit<WatchOptions, 'schema'>): Promise<TaskView> {
    if (plan.goal === 'start' || plan.goal === 'request') {
      return this.#rig.act(() => super.run(plan, options));
    }
    const done = new AbortController();
    let hurrying: Promise<void> | undefined;
    const onEvent = (event: CallEvent): unknown => {
      // It fails only once the kit is closed, which ends the call too.
      if (event.taskId) hurrying ??= this.#rig.hurry(event.taskId, done.signal).catch(() => {});
      return options.onEvent?.(event);
    };
    return super.run(plan, { ...options, onEvent }).finally(() => done.abort());
  }
}
