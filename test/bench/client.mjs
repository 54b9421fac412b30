/** The load. Every response is checked, so a server cannot win by answering wrongly. */
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { createParser } from 'eventsource-parser';
import { Pool } from 'undici';

export const SECRET = randomUUID();

const HEADERS = {
  authorization: `Bearer ${SECRET}`,
  'content-type': 'application/json',
  'a2a-version': '1.0',
};

const send = (text, contextId, taskId) => ({
  message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }], contextId, taskId },
});

export class Client {
  /** How many streams of `hold` are open now. */
  held = 0;
  #pool;
  #path;
  #headersFor;

  constructor(url, { path = '/a2a', headersFor } = {}) {
    this.#pool = new Pool(url);
    this.#path = path;
    this.#headersFor = headersFor;
  }

  async #post(method, params) {
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
    const response = await this.#pool.request({
      path: this.#path,
      method: 'POST',
      headers: { ...HEADERS, ...this.#headersFor?.(params) },
      body,
    });
    if (response.statusCode !== 200) assert.fail(await response.body.text());
    return response.body;
  }

  async call(method, params) {
    const { result, error } = await (await this.#post(method, params)).json();
    assert.ifError(error);
    return result;
  }

  /** A blocking send, which must complete with `expected`. */
  async ask(text, expected = text, contextId) {
    const { task } = await this.call('SendMessage', send(text, contextId));
    assert.equal(task.status.state, 'TASK_STATE_COMPLETED');
    assert.equal(task.artifacts[0].parts[0].text, expected);
    return task;
  }

  echo() {
    return this.ask(`echo ${Math.random()}`);
  }

  /** A blocking send of a file in base64, which must come back as an artifact. */
  async returnFile(raw) {
    const request = send('return');
    request.message.parts.push({ raw });
    const { task } = await this.call('SendMessage', request);
    assert.equal(task.status.state, 'TASK_STATE_COMPLETED');
    assert.ok(task.artifacts[0].parts[0].raw === raw, 'another file came back');
  }

  /** A blocking send, which must pause with `question`. With `taskId`, it answers that task. */
  async pause(text = 'pause', question = 'Go on?', taskId) {
    const { task } = await this.call('SendMessage', send(text, undefined, taskId));
    assert.equal(task.status.state, 'TASK_STATE_INPUT_REQUIRED');
    assert.equal(task.status.message.parts[0].text, question);
    return task;
  }

  /** Resolves once a new task is asleep until `time`. */
  async sleep(time) {
    let { id, status } = await this.start(`sleep ${time}`);
    while (!status.message) {
      await setTimeout(5);
      ({ status } = await this.call('GetTask', { id }));
    }
    assert.equal(status.message.parts[0].text, `Waiting until ${new Date(time).toISOString()}.`);
  }

  async start(text) {
    const request = { ...send(text), configuration: { returnImmediately: true } };
    return (await this.call('SendMessage', request)).task;
  }

  async stateOf(id) {
    return (await this.call('GetTask', { id })).status.state;
  }

  /** How long after it was written the next chunk of a ticking task arrives. */
  async lagOf(id) {
    let lag;
    const parser = createParser({
      onEvent({ data }) {
        const written = JSON.parse(data).result.artifactUpdate?.artifact.parts[0].text;
        if (written) lag ??= performance.timeOrigin + performance.now() - Number(written);
      },
    });
    for await (const piece of await this.#post('SubscribeToTask', { id })) {
      parser.feed(piece.toString('latin1'));
      if (lag !== undefined) return lag;
    }
    return assert.fail('the task wrote nothing');
  }

  async count(status) {
    return (await this.call('ListTasks', { status, pageSize: 1 })).totalSize;
  }

  /** What steps-agent.mjs has seen of its steps. */
  async report() {
    return (await this.call('SendMessage', send('report'))).task.artifacts[0].parts[0].data;
  }

  async #listen(text, onResult) {
    const body = await this.#post('SendStreamingMessage', send(text));
    const parser = createParser({ onEvent: ({ data }) => onResult(JSON.parse(data).result) });
    for await (const piece of body) parser.feed(piece.toString('latin1'));
  }

  /**
   * Reads a stream to its end. Each chunk must arrive as an event of its own, in order, and only
   * the whole text may follow them.
   */
  async stream(chunks) {
    let [heard, whole, state] = [0, '', undefined];
    await this.#listen(`stream ${chunks}`, ({ artifactUpdate, statusUpdate }) => {
      state = statusUpdate?.status.state;
      if (!artifactUpdate) return;
      const text = artifactUpdate.artifact.parts.map((part) => part.text).join('');
      if (heard < chunks) assert.equal(text, `chunk ${heard++} `);
      else assert.equal(text, artifactUpdate.append ? '' : whole);
      whole += text;
    });
    assert.deepEqual([heard, state], [chunks, 'TASK_STATE_COMPLETED']);
  }

  /** Resolves once the task is working, and leaves its stream open. */
  hold() {
    return new Promise((resolve, reject) => {
      const onResult = ({ statusUpdate }) =>
        statusUpdate?.status.state === 'TASK_STATE_WORKING' && resolve();
      this.held++;
      this.#listen('hold', onResult)
        .finally(() => this.held--)
        .then(() => reject(new Error('the stream ended')), reject);
    });
  }

  close() {
    return this.#pool.destroy();
  }
}
