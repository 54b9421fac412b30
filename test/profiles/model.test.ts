import { once } from 'node:events';
import { createServer } from 'node:http';
import { createAnthropic } from '@ai-sdk/anthropic';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { defineProfile } from '../../index.js';
import { call, notingTool, serveProfile, startModel } from '../support/model.js';
import { brief, message, resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

afterEach(() => void vi.unstubAllEnvs());

const PIXEL =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

async function produce(server, schema: object) {
  const extensions = ['https://docs.kedi-lang.org/a2a/extensions/structured-output/v1/'];
  const metadata = { kediStructuredOutput: { version: 1, schema } };
  return (await server.result('SendMessage', { message: message('go', { extensions }), metadata }))
    .task;
}

/** A provider that is only a socket, for what a well-behaved one cannot show. */
async function rawProvider(respond) {
  const provider = createServer(respond).listen(0, '127.0.0.1');
  await once(provider, 'listening');
  onTestFinished(() => provider.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${(provider.address() as any).port}`;
  return startServer(defineProfile({ description: 'd', model: 'openai-compatible:m', baseUrl }));
}
const chunk = (content: string) =>
  `data: ${JSON.stringify({ choices: [{ delta: { content } }] })}\n\n`;

describe.each([
  ['openai:gpt-4o', '/v1/responses'],
  ['anthropic:claude-sonnet-4-5', '/v1/messages'],
  ['openai-compatible:qwen3:8b', '/v1/chat/completions'],
])('%s', (name, path) => {
  const serveOn = (fields, replies) => {
    vi.stubEnv('MY_CODE', 'sk-very-private');
    return serveProfile({ model: name, apiKeyEnv: 'MY_CODE', ...fields }, replies);
  };

  test('calls a tool, streams the answer, and is sent the whole conversation next time', async () => {
    const { tool, ran } = notingTool(({ a }) => ({ twice: a * 2 }));
    const fields = { instructions: 'Be exact.', history: true, tools: { double: tool } };
    const server = await serveOn(fields, [call('double', { a: 21 }), 'It is forty-two.', 'Yes.']);
    const events = await (await server.stream('Double 21', { contextId: 'c' })).all();
    const pieces = events.map(brief).filter((event) => /^[+=]/.test(event));
    expect(pieces).toEqual(['=It is fo', '+rty-two.', '=It is forty-two.']);
    expect(ran).toEqual([{ a: 21 }]);

    await server.send('Sure?', { contextId: 'c' });
    expect(server.model.sent()).toEqual([
      'system: Be exact.',
      'user: Double 21',
      'assistant: double({"a":21})',
      'tool: {"twice":42}',
      'assistant: It is forty-two.',
      'user: Sure?',
    ]);
    expect(server.model.mock.getLastRequest()!.path).toBe(path);
    expect(server.model.requests[0].model).toBe(name.replace(/^.*?:/, ''));
  });

  test('is told of a denial', async () => {
    const fields = { tools: { drop: notingTool().tool }, approve: ['drop'] };
    const server = await serveOn(fields, [call('drop'), 'Fine.']);
    await server.send('no', { taskId: (await server.send('go')).id });
    expect(server.model.sent().at(-1)).toMatch(/^tool: The caller denied/);
  });

  test("fails the task with the provider's words, less the key", async () => {
    const error = { message: 'Incorrect key sk-very-private', type: 'authentication_error' };
    const server = await serveOn({}, [{ error, status: 401 }]);
    const task = await server.send('hi');
    expect([stateOf(task), statusText(task)]).toEqual([
      'failed',
      `the model ${name} failed: HTTP 401: Incorrect key [redacted]`,
    ]);
    expect(JSON.stringify(server.logged)).not.toContain('sk-very-private');
  });

  test('gives structured output', async () => {
    const task = await produce(await serveOn({}, ['{"n":3}']), { type: 'object' });
    expect(task.artifacts.map(({ parts }) => parts[0].data)).toEqual([{ n: 3 }]);
  });
});

test('any model object of the AI SDK will do', async () => {
  const { baseUrl: baseURL } = await startModel(['Hello']);
  const model = createAnthropic({ baseURL, apiKey: 'k' })('claude-sonnet-4-5');
  const server = await startServer(defineProfile({ description: 'd', model }));
  expect(resultText(await server.send('hi'))).toBe('Hello');
});

test('a history is private to its principal and context, and there is none unless asked for', async () => {
  const kept = await serveProfile({ history: true }, ['1', '2', '3'], { auth: TWO_CALLERS });
  await kept.send('secret', { contextId: 'c' });
  await kept.bob.send('bob', { contextId: 'c' });
  await kept.send('other', { contextId: 'd' });
  expect([kept.model.sent(1), kept.model.sent(2)]).toEqual([['user: bob'], ['user: other']]);

  const forgetful = await serveProfile({}, ['1', '2']);
  await forgetful.send('first', { contextId: 'c' });
  await forgetful.send('second', { contextId: 'c' });
  expect(forgetful.model.sent()).toEqual(['user: second']);
  expect(forgetful.model.toolNames()).toEqual([]);
});

test('images, files and data reach the model, also from the history, and no URL is fetched', async () => {
  const server = await serveProfile({ history: true }, ['Seen.', 'Again.']);
  const url = `${server.model.baseUrl}/cat.png`;
  const parts = [
    { raw: PIXEL, mediaType: 'image/png' },
    { raw: btoa('%PDF-1.4'), mediaType: 'application/pdf', filename: 'a.pdf' },
    { raw: btoa('a,b'), mediaType: 'text/csv; charset=utf-8', filename: 'a.csv' },
    { url, mediaType: 'image/png' },
    { data: { n: 1 } },
  ];
  await server.send('', { parts, contextId: 'c' });
  await server.send('And now?', { contextId: 'c' });
  expect(server.model.requests[1].messages[0].content).toEqual([
    { type: 'image_url', image_url: { url: `data:image/png;base64,${PIXEL}` } },
    {
      type: 'file',
      file: { filename: 'a.pdf', file_data: `data:application/pdf;base64,${btoa('%PDF-1.4')}` },
    },
    { type: 'text', text: expect.stringMatching(/a\.csv.*\na,b$/) },
    { type: 'image_url', image_url: { url } },
    { type: 'text', text: '{"n":1}' },
  ]);
  expect(server.model.mock.getRequests().map(({ method }) => method)).toEqual(['POST', 'POST']);

  const zip = await server.send('', { parts: [{ raw: 'UEs=', mediaType: 'application/zip' }] });
  expect(statusText(zip)).toContain('application/zip');
});

test("the caller's schema is the model's response format, and a list is asked for inside an object", async () => {
  const server = await serveProfile({}, ['{"n":1}', '{"value":["a"]}', 'Sorry', '{"n":"x"}']);
  const count = { type: 'object', properties: { n: { type: 'integer' } } };
  const formatSent = () => server.model.requests.at(-1).response_format.json_schema.schema;
  await produce(server, count);
  expect(formatSent()).toEqual(count);
  const list = { type: 'array', items: { $ref: '#/$defs/w' }, $defs: { w: { type: 'string' } } };
  expect((await produce(server, list)).artifacts[0].parts[0].data).toEqual(['a']);
  expect(formatSent()).toMatchObject({ type: 'object', $defs: list.$defs });
  expect(statusText(await produce(server, count))).toContain(
    'asked for JSON, and answered "Sorry"',
  );
  expect(stateOf(await produce(server, count))).toBe('failed');
});

test('data that a model puts in a code fence is still data', async () => {
  const server = await serveProfile({}, ['```json\n{"n":1}\n```\n']);
  expect((await produce(server, { type: 'object' })).artifacts[0].parts[0].data).toEqual({ n: 1 });
});

test('token usage is summed over the steps and turns of a task', async () => {
  const usage = { prompt_tokens: 10, completion_tokens: 3, total_tokens: 13 };
  const fields = { tools: { act: notingTool().tool }, approve: ['act'] };
  const server = await serveProfile(fields, [
    { ...call('act'), usage },
    { content: 'ok', usage },
  ]);
  const done = await server.send('yes', { taskId: (await server.send('go')).id });
  expect(done.metadata.usage).toEqual({ inputTokens: 20, outputTokens: 6, totalTokens: 26 });
});

test('text reaches the caller while the model is still at work, and cancel hangs up on it', async () => {
  let hungUp = false;
  const server = await rawProvider((_request, response) =>
    response.on('close', () => (hungUp = true)).write(chunk('Thinking')),
  );
  const { result } = await (await server.stream('hi')).until('=Thinking');
  expect(hungUp).toBe(false);
  await server.cancel(result.artifactUpdate.taskId);
  await expect.poll(() => hungUp).toBe(true);
});

test('an answer that breaks off fails the task', async () => {
  const task = await (
    await rawProvider((_request, response) => response.end(chunk('Half')))
  ).send('hi');
  expect([stateOf(task), statusText(task)]).toEqual([
    'failed',
    expect.stringContaining('the model'),
  ]);
});

test('an answer that reaches the token limit says so', async () => {
  const server = await serveProfile({ maxOutputTokens: 5 }, [
    { content: 'Once upon', finishReason: 'length' },
  ]);
  const task = await server.send('A story');
  expect(server.model.requests[0].max_tokens).toBe(5);
  expect([resultText(task), statusText(task)]).toEqual([
    'Once upon',
    expect.stringContaining('cut off'),
  ]);
});

test('a failed task leaves nothing in the history', async () => {
  const fields = { history: true, maxRetries: 0, tools: { act: notingTool().tool } };
  const overloaded = { error: { message: 'overloaded' }, status: 503 };
  const server = await serveProfile(fields, [call('act'), overloaded, 'ok']);
  expect(statusText(await server.send('first', { contextId: 'c' }))).toContain('503: overloaded');
  await server.send('second', { contextId: 'c' });
  expect(server.model.sent()).toEqual(['user: second']);
});

test('what is wrong with a profile in code is found before it is served', async () => {
  vi.stubEnv('TROUPE_MODEL', '').stubEnv('OPENAI_API_KEY', '');
  const { profile } = await startModel();
  const { tool } = notingTool();
  const looped: any = profile({ name: 'a' });
  looped.subagents = { b: profile({ subagents: [looped] }) };
  for (const [given, complaint] of [
    [profile({ model: undefined }), 'it has no model'],
    [profile({ model: 'gpt-5' }), '"gpt-5" is none of openai:NAME'],
    [profile({ model: 'openai:gpt-5' }), 'set the environment variable OPENAI_API_KEY'],
    [profile({ baseUrl: undefined }), 'needs base_url'],
    [profile({ max_steps: 3 }), 'max_steps is an unknown key; did you mean maxSteps?'],
    [profile({ tools: { write_file: tool }, approve: ['writefile'] }), 'did you mean write_file?'],
    [profile({ tools: { half: { inputSchema: {} } } }), 'tool half: a tool needs'],
    [profile({ tools: { read_artifact: tool } }), 'are called read_artifact'],
    [profile({ tools: { 'a b': tool } }), 'cannot name a tool'],
    [looped, 'cycle: a -> b -> a'],
    [
      defineProfile({ description: 'd', a2a: { endpoint: 'http://127.0.0.1:1' } }),
      'cannot be the entry',
    ],
  ]) {
    await expect(startServer(given)).rejects.toMatchObject({
      name: 'A2AConfigError',
      message: expect.stringContaining(complaint),
    });
  }
});
