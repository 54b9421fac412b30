import { hash } from 'node:crypto';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { describe, expect, test } from 'vitest';
import { newStateDir } from '../support/files.js';
import { lineOf, notingTool, serveProfile } from '../support/model.js';
import { message, resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';
import { chat, chatCall, claude, refusal, startWireModel } from '../support/wire-model.js';

const CLAUDE = { model: 'anthropic:claude-opus-5-5' };
const IN_C = { contextId: 'c' };

async function serveWire(script, fields = {}) {
  const model = await startWireModel(script);
  return { ...model, ...(await startServer(model.profile(fields))) };
}

async function produce(server, schema: object) {
  const extensions = ['https://docs.kedi-lang.org/a2a/extensions/structured-output/v1/'];
  const request = { message: message('go', { extensions }) };
  const metadata = { kediStructuredOutput: { version: 1, schema } };
  return (await server.result('SendMessage', { ...request, metadata })).task;
}

describe('why the model stopped', () => {
  async function endingOn(reason: string) {
    const task = await (await serveWire([chat('The answer is', reason)])).send('go');
    return [stateOf(task), statusText(task)];
  }

  test.each(['stop', 'eos'])('%s completes the task without remark', async (reason) => {
    expect(await endingOn(reason)).toEqual(['completed', undefined]);
  });

  test.each(['error', 'abort', 'insufficient_system_resource'])('%s fails it', async (reason) => {
    expect(await endingOn(reason)).toEqual(['failed', expect.stringContaining(`off (${reason})`)]);
  });

  test.each([
    ['model_length', 'cut off'],
    ['tool_calls', 'may be incomplete'],
    ['novel', 'may be incomplete: the model stopped with "novel"'],
  ])('%s completes it with a remark', async (reason, remark) => {
    expect(await endingOn(reason)).toEqual(['completed', expect.stringContaining(remark)]);
  });

  test('a reply that may be incomplete runs no tool and gives no data', async () => {
    const { tool, ran } = notingTool();
    const replies = [chat(chatCall('act'), 'novel'), chat('{}', 'novel')];
    const server = await serveWire(replies, { tools: { act: tool } });
    const tasks = [await server.send('go'), await produce(server, { type: 'object' })];
    expect([tasks.map(stateOf), ran]).toEqual([['failed', 'failed'], []]);
  });

  test('pause_turn goes on with the same answer, within max_steps', async () => {
    const server = await serveWire([claude(['It is'], 'pause_turn'), claude([' 42.'])], CLAUDE);
    const task = await server.send('go');
    expect([resultText(task), statusText(task)]).toEqual(['It is 42.', undefined]);
    expect(server.requests[1].messages.map(lineOf)).toEqual(['user: go', 'assistant: It is']);

    const endless = await serveWire(() => claude(['So'], 'pause_turn'), { ...CLAUDE, maxSteps: 3 });
    expect(statusText(await endless.send('go'))).toContain('had not finished after max_steps (3)');
  });
});

describe('blank output', () => {
  test.each([
    ['white space', chat('\n\n'), 'without an answer'],
    ['nothing', chat({}), 'without an answer'],
    ['only reasoning', chat({ reasoning_content: 'Hm' }), 'without an answer'],
    ['reasoning that is cut off', chat({ reasoning_content: 'Hm' }, 'length'), 'cut off'],
  ])('%s is neither a result nor history', async (_, reply, why) => {
    const server = await serveWire([reply, chat('Hi')], { history: true });
    const task = await server.send('one', IN_C);
    expect([stateOf(task), statusText(task), task.artifacts]).toEqual([
      'failed',
      expect.stringContaining(why),
      undefined,
    ]);
    await server.send('two', IN_C);
    expect(server.requests[1].messages.map(lineOf)).toEqual(['user: two']);
  });

  test('around a tool call it is dropped, and the task completes with a remark', async () => {
    const replies = [claude(['\n\n', { tool: 'act' }], 'tool_use'), claude([' ']), claude(['Hi'])];
    const server = await serveWire(replies, {
      ...CLAUDE,
      history: true,
      tools: { act: notingTool().tool },
    });
    const task = await server.send('one', IN_C);
    expect([stateOf(task), statusText(task), task.artifacts]).toEqual([
      'completed',
      'The model ended without an answer.',
      undefined,
    ]);
    await server.send('two', IN_C);
    const blocks = server.requests[2].messages.flatMap(({ content }) => content);
    expect(blocks.map(({ text, type }) => text ?? type)).toEqual([
      'one',
      'tool_use',
      'tool_result',
      '(no answer)',
      'two',
    ]);
  });

  test('that an earlier release stored is not sent', async () => {
    const stateDir = newStateDir();
    const old = await startServer(
      (turn) => {
        for (const type of ['text', 'reasoning']) {
          const blank = { role: 'assistant', content: [{ type, text: '\n\n' }] };
          turn.remember({ role: 'user', content: type }, blank);
        }
      },
      { stateDir },
    );
    await old.send('go', IN_C);
    await old.close();
    const model = await startWireModel([chat('Hi')]);
    await (await startServer(model.profile({ history: true }), { stateDir })).send('now', IN_C);
    expect(model.requests[0].messages.map(lineOf)).toEqual([
      'user: text',
      'assistant: (no answer)',
      'user: reasoning',
      'assistant: (no answer)',
      'user: now',
    ]);
  });
});

test.each([
  ['openai:gpt-5', [false, true]],
  ['openai-compatible:m', [undefined, true]],
])('on %s a tool is strict only if it asks', async (model, strict) => {
  const { tool } = notingTool();
  const server = await serveWire([refusal('')], {
    model,
    tools: { loose: tool, exact: { ...tool, strict: true } },
  });
  await server.send('go');
  const sent = server.requests[0].tools.slice(0, 2);
  expect(sent.map((one) => (one.function ?? one).strict)).toEqual(strict);
});

test("Gemini's signature of a tool call is sent back, after a pause and from the history", async () => {
  const extra_content = { google: { thought_signature: 'sig' } };
  const replies = [chat(chatCall('act', { extra_content }), 'tool_calls'), chat('ok'), chat('ok')];
  const fields = { history: true, tools: { act: notingTool().tool }, approve: ['act'] };
  const server = await serveWire(replies, fields);
  await server.send('yes', { taskId: (await server.send('go', IN_C)).id });
  await server.send('again', IN_C);
  const call = { id: 'c1', type: 'function', function: { name: 'act', arguments: '{}' } };
  for (const { messages } of server.requests.slice(1)) {
    expect(messages[1].tool_calls).toEqual([{ ...call, extra_content }]);
  }
});

describe("Claude's thinking, which is bound to all that came before it", () => {
  /** Signs its thinking with the request so far, and refuses a block whose signature does not fit. */
  async function startBindingModel() {
    const refused: unknown[] = [];
    const model = await startWireModel(({ system, tools, messages }) => {
      const signatureAt = (end: number) => {
        const blocks = messages.slice(0, end).flatMap(({ content }) => content);
        const said = blocks.filter(({ type }) => type !== 'thinking');
        return hash('sha256', JSON.stringify([system, tools, said]));
      };
      const isStale = ({ content: [first] }, at) =>
        first.type === 'thinking' && first.signature !== signatureAt(at);
      if (messages.some(isStale)) {
        refused.push(messages);
        const words = 'Invalid `signature`: the block is bound to a different conversation.';
        return refusal({ type: 'error', error: { type: 'invalid_request_error', message: words } });
      }
      const thinking = { signature: signatureAt(messages.length) };
      return messages.at(-1).content[0].text === 'act'
        ? claude([thinking, { tool: 'act' }], 'tool_use')
        : claude([thinking, 'Done.']);
    });
    const { tool, ran } = notingTool();
    const profile = (description = 'Acts', more = {}) =>
      model.profile({
        ...CLAUDE,
        history: true,
        tools: { act: { ...tool, description } },
        approve: ['act'],
        ...more,
      });
    const thoughtsSent = () =>
      JSON.stringify(model.requests.at(-1)).split('"signature"').length - 1;
    return { profile, refused, ran, thoughtsSent };
  }

  test('stays valid through a pause and another task, and later tasks go on too', async () => {
    const { profile, refused, thoughtsSent } = await startBindingModel();
    const server = await startServer(profile());
    const { id } = await server.send('act', IN_C);
    await server.send('meanwhile', IN_C);
    expect(resultText(await server.send('yes', { taskId: id }))).toBe('Done.');
    expect([refused.length, thoughtsSent()]).toEqual([0, 1]);

    for (const text of ['later', 'last'])
      expect(resultText(await server.send(text, IN_C))).toBe('Done.');
    expect([refused.length, thoughtsSent()]).toEqual([1, 1]);
  });

  test("is left out once a tool's description has changed", async () => {
    const { profile, ran } = await startBindingModel();
    const stateDir = newStateDir();
    const before = await startServer(profile(), { stateDir });
    const { id } = await before.send('act', IN_C);
    await before.close();
    const after = await startServer(profile('Acts, in other words'), { stateDir });
    expect([resultText(await after.send('yes', { taskId: id })), ran]).toEqual(['Done.', [{}]]);
  });

  test('is left out unasked when the budget moves the start of the history', async () => {
    const { profile, refused } = await startBindingModel();
    const server = await startServer(profile('Acts', { maxHistoryTokens: 100 }));
    for (const text of 'abcdef') expect(resultText(await server.send(text, IN_C))).toBe('Done.');
    expect(refused).toEqual([]);
  });
});

test.each([
  [
    { mediaType: 'application/csv', raw: btoa('a,b') },
    { type: 'text', text: 'notes:\na,b' },
  ],
  [{ mediaType: 'application/vnd.ms-excel', raw: btoa('a,b') }, { text: 'notes:\na,b' }],
  [{ raw: Buffer.from('café\n').toString('base64') }, { type: 'text', text: 'notes:\ncafé\n' }],
  [{ raw: btoa('%PDF-1.4') }, { type: 'file' }],
  [{ raw: btoa('\x89PNG\r\n\x1a\n') }, { type: 'image_url' }],
])('the model reads the file %o', async (file, sent) => {
  const server = await serveProfile({}, ['ok']);
  await server.send('', { parts: [{ text: 'Read' }, { ...file, filename: 'notes' }] });
  expect(server.model.requests[0].messages[0].content[1]).toMatchObject(sent);
});

test('bytes of no known type are not passed off as text', async () => {
  const task = await (await serveProfile({}, ['ok'])).send('', { parts: [{ raw: btoa('a\0b') }] });
  expect(statusText(task)).toContain('application/octet-stream');
});

test.each([
  [
    refusal({ object: 'error', message: 'No such sk-wire-private' }),
    'HTTP 400: No such [redacted]',
  ],
  [refusal([{ error: { code: 400, message: 'Bad part' } }]), 'HTTP 400: Bad part'],
  [refusal({ error: 'Not loaded' }), 'HTTP 400: Not loaded'],
  [refusal({ detail: [{ msg: 'One' }, { msg: 'Two' }] }, 422), 'HTTP 422: One; Two'],
  [refusal('Plain words'), 'HTTP 400: Plain words'],
  [refusal('<html>…</html>'), 'HTTP 400: Bad Request'],
  [{ events: [{ error: 'In the stream' }] }, 'In the stream'],
])("a failed task has the provider's words in %j", async (reply, words) => {
  const task = await (await serveWire([reply])).send('go');
  expect(statusText(task)).toBe(`the model openai-compatible:m failed: ${words}`);
});

test.each([
  [{ anyOf: [{ type: 'string' }, { type: 'object' }] }, 'word'],
  [{ type: 'object', oneOf: [{ required: ['a'] }, { required: ['b'] }] }, { a: 1 }],
  [{ enum: [1, 2] }, 2],
  [{ $ref: '#/$defs/n', $defs: { n: { type: 'integer' } } }, 3],
  [{ anyOf: [{ type: 'integer' }, { type: 'array', items: { $ref: '#/anyOf/0' } }] }, [1, 2]],
])('the output schema %j is asked for inside an object', async (schema, value) => {
  const server = await serveWire([chat(JSON.stringify({ value }))]);
  expect((await produce(server, schema)).artifacts[0].parts[0].data).toEqual(value);
  const sent = server.requests[0].response_format.json_schema.schema;
  expect(sent).toMatchObject({ type: 'object', required: ['value'] });
  expect(new Ajv2020({ strict: false }).validate(sent, { value })).toBe(true);
});
