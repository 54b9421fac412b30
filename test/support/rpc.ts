import { randomUUID } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';

export const SECRET = 'correct-horse-battery';

export function message(text: string, fields = {}) {
  return { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }], ...fields };
}

export const stateOf = (task): string => task.status.state.replace('TASK_STATE_', '').toLowerCase();
export const statusText = (task): string => task.status.message?.parts[0].text;
export const resultText = (task): string =>
  (task.artifacts ?? []).flatMap(({ parts }) => parts.map(({ text }) => text)).join('|');

/** A stream event in a word or two: `task submitted`, `working`, `+chunk`, `=whole text`. */
export function brief({ result, error }: any): string {
  if (error) return `error ${error.data[0].reason}`;
  if (result.task) return `task ${stateOf(result.task)}`;
  if (result.statusUpdate) return stateOf(result.statusUpdate);
  const { append, artifact } = result.artifactUpdate;
  return (append ? '+' : '=') + artifact.parts[0].text;
}

/** Reads server-sent events by hand, so that ids, comments and sizes can be seen. */
export class Events {
  seen: any[] = [];
  comments = 0;
  #reader: ReadableStreamDefaultReader<string>;
  #buffer = '';

  constructor(response: Response) {
    this.#reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
    onTestFinished(() => this.close());
  }

  /** The next event or comment; nothing at the end. */
  async frame(): Promise<string | undefined> {
    const pieces = [this.#buffer];
    while (!(pieces.at(-2)?.slice(-1) + pieces.at(-1)!).includes('\n\n')) {
      const { value } = await this.#reader.read();
      if (value === undefined) return undefined;
      pieces.push(value);
    }
    const text = pieces.join('');
    const end = text.indexOf('\n\n');
    this.#buffer = text.slice(end + 2);
    return text.slice(0, end);
  }

  async next() {
    for (let frame = await this.frame(); frame !== undefined; frame = await this.frame()) {
      if (frame.startsWith(':')) {
        this.comments++;
        continue;
      }
      const event = JSON.parse(frame.slice(frame.indexOf('data: ') + 6));
      this.seen.push({ ...event, eventId: /^id: (\d+)$/m.exec(frame)?.[1], size: frame.length });
      return this.seen.at(-1);
    }
    return undefined;
  }

  async until(wanted: string) {
    for (let event = await this.next(); event; event = await this.next()) {
      if (brief(event) === wanted) return event;
    }
    throw new Error(`the stream ended without ${wanted}: ${this.seen.map(brief).join(', ')}`);
  }

  /** Every event from the first to the end of the stream. */
  async all() {
    while (await this.next());
    return this.seen;
  }

  close() {
    return this.#reader.cancel().catch(() => {});
  }
}

/** A JSON-RPC client with nothing between it and the wire. */
export function rpcClient(url: string, credential: object = { authorization: `Bearer ${SECRET}` }) {
  const headers = { 'content-type': 'application/json', 'a2a-version': '1.0', ...credential };
  const post = (body, more = {}) =>
    fetch(`${url}/a2a`, { method: 'POST', body, headers: { ...headers, ...more } });
  const request = (method: string, params: unknown, more = {}) =>
    post(JSON.stringify({ jsonrpc: '2.0', id: 7, method, params }), more);

  async function call(method: string, params: unknown, more = {}) {
    const response = await request(method, params, more);
    const body: any = await response.json();
    const { status } = response;
    return { ...body, status, headers: response.headers, reason: body.error?.data[0].reason };
  }
  async function result(method: string, params: unknown) {
    const answer = await call(method, params);
    if (answer.error) throw new Error(`${method}: ${JSON.stringify(answer.error)}`);
    return answer.result;
  }
  async function events(method: string, params: unknown, more = {}) {
    const response = await request(method, params, more);
    if (response.headers.get('content-type') === 'text/event-stream') return new Events(response);
    throw new Error(`${method}: ${await response.text()}`);
  }
  const sendWith = (configuration) => async (text: string, fields?: object) =>
    (await result('SendMessage', { message: message(text, fields), configuration })).task;
  const get = (id: string, more = {}) => result('GetTask', { id, ...more });

  return {
    headers,
    post,
    call,
    result,
    events,
    get,
    send: sendWith({}),
    start: sendWith({ returnImmediately: true }),
    trySend: (text: string, fields = {}) => call('SendMessage', { message: message(text, fields) }),
    list: (params = {}) => result('ListTasks', params),
    cancel: (id: string) => result('CancelTask', { id }),
    stream: (text: string, fields = {}) =>
      events('SendStreamingMessage', { message: message(text, fields) }),
    subscribe: (id: string, lastEventId?: string) =>
      events('SubscribeToTask', { id }, lastEventId ? { 'last-event-id': lastEventId } : {}),
    async reaches(id: string, state: string) {
      await expect.poll(async () => stateOf(await get(id))).toBe(state);
      return get(id);
    },
  };
}
