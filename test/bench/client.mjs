/** The load. Every response is checked, so a server cannot win by answering wrongly. */
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { createParser } from 'eventsource-parser';
import { Pool } from 'undici';

export const SECRET = randomUUID();

const HEADERS = {
  authorization: `Bearer ${SECRET}`,
  'content-type': 'application/json',
  'a2a-version': '1.0',
};

const send = (text, contextId) => ({
  message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }], contextId },
});

export class Client {
  /** How many streams of `hold` are open now. */
  held = 0;
  #pool;

  constructor(url) {
    this.#pool = new Pool(url);
  }

  async #post(method, params) {
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
    const response = await this.#pool.request({
      path: '/a2a',
      method: 'POST',
      headers: HEADERS,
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

  async pause() {
    const { task } = await this.call('SendMessage', send('pause'));
    assert.equal(task.status.state, 'TASK_STATE_INPUT_REQUIRED');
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
