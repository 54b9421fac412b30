import { createServer, request as forward } from 'node:http';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { Agent, fetch } from 'undici';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { defineProfile } from '../../index.js';
import { giving, pngOf } from '../support/mcp.js';
import { call, notingTool, startModel } from '../support/model.js';
import { listen } from '../support/peers.js';
import { resultText, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

beforeEach(() => void vi.stubEnv('MY_CODE', 'sk-very-private'));
afterEach(() => void vi.unstubAllEnvs());

const serveWith = (fields: object) => startServer(defineProfile({ description: 'd', ...fields }));

/** The mock, behind a relay that keeps each request as the provider's package wrote it. */
async function recorded(model: string, replies: (string | object)[]) {
  // Gemini ends a call of a tool with STOP. The mock has a word of its own for that.
  const ending = model.startsWith('google') ? { finishReason: 'stop' } : {};
  const { baseUrl } = await startModel(
    replies.map((one) => (typeof one === 'string' ? one : { ...one, ...ending })),
  );
  const requests: any[] = [];
  const relay = createServer((request, response) => {
    const { method, url, headers } = request;
    const chunks: Buffer[] = [];
    request.on('data', (chunk) => chunks.push(chunk));
    request.on('end', () =>
      requests.push({ url, headers, body: JSON.parse(Buffer.concat(chunks).toString()) }),
    );
    request.pipe(
      forward(new URL(url!, baseUrl), { method, headers }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
      ),
    );
  });
  const { url } = await listen(relay);
  const version = model.startsWith('google') ? 'v1beta' : 'v1';
  return { requests, fields: { model, baseUrl: `${url}/${version}` } };
}

test('google: calls a tool, answers, and is sent the conversation next time', async () => {
  const replies = [call('double', { a: 21 }), 'It is forty-two.', 'Yes.'];
  const { requests, fields } = await recorded('google:gemini-2.5-flash', replies);
  const { tool, ran } = notingTool(({ a }) => a * 2);
  vi.stubEnv('GOOGLE_GENERATIVE_AI_API_KEY', undefined);
  await expect(serveWith(fields)).rejects.toThrow('GOOGLE_GENERATIVE_AI_API_KEY');
  vi.stubEnv('GOOGLE_GENERATIVE_AI_API_KEY', 'of-google');
  const server = await serveWith({ ...fields, history: true, tools: { double: tool } });
  expect(resultText(await server.send('Double 21', { contextId: 'c' }))).toBe('It is forty-two.');
  expect(ran).toEqual([{ a: 21 }]);
  await server.send('Sure?', { contextId: 'c' });
  const { url, headers, body } = requests.at(-1);
  expect(url).toBe('/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse');
  expect(headers['x-goog-api-key']).toBe('of-google');
  expect(body.contents.map(({ role }) => role).join()).toBe('user,model,user,model,user');
  expect(body.contents[2].parts[0].functionResponse.response.content).toBe(42);
});

const PNG = pngOf(80_000);
const PNG_URL = `data:image/png;base64,${PNG}`;

test.each([
  ['openai:gpt-4o', (body) => body.input[2].output[0].image_url, PNG_URL],
  ['anthropic:claude-sonnet-4-5', (b) => b.messages[2].content[0].content[0].source.data, PNG],
  [
    'google:gemini-3-pro-preview',
    (body) => body.contents[2].parts[0].functionResponse.parts[0].inlineData.data,
    PNG,
  ],
  [
    'google:gemini-2.5-flash',
    (b) => b.contents[2].parts.find((p) => p.inlineData).inlineData.data,
    PNG,
  ],
  ['openai-compatible:m', (body) => body.messages[3].content[1].image_url.url, PNG_URL],
])(
  "%s gets a tool's 80 KB image once, as an image, also from the history",
  async (model, at, sent) => {
    const { mcp } = await giving({
      content: [{ type: 'image', data: PNG, mimeType: 'image/png' }],
    });
    const { requests, fields } = await recorded(model, [call('give'), 'Seen.', 'Still.']);
    const server = await serveWith({ ...fields, apiKeyEnv: 'MY_CODE', mcp, history: true });
    await server.send('Look', { contextId: 'c' });
    await server.send('Again', { contextId: 'c' });
    for (const { body } of [requests[1], requests[2]]) {
      expect(at(body) === sent).toBe(true);
      expect(JSON.stringify(body).split(PNG).length).toBe(2);
    }
  },
);

async function provider(respond: (response) => unknown) {
  const seen = { requests: 0 };
  const { url } = await listen(createServer((_, response) => (seen.requests++, respond(response))));
  return { baseUrl: url, seen };
}

const STREAM = { 'content-type': 'text/event-stream' };
const SILENCES = {
  'before its headers': () => {},
  'after its headers': (response) => response.writeHead(200, STREAM).write(': open\n\n'),
};

test.for(
  ['openai:m', 'anthropic:m', 'google:m', 'openai-compatible:m'].flatMap((model) =>
    Object.keys(SILENCES).map((when) => [model, when] as const),
  ),
)('%s, silent %s, fails the task at request_timeout and is asked once', async ([model, when]) => {
  const { baseUrl, seen } = await provider(SILENCES[when]);
  const server = await serveWith({ model, baseUrl, apiKeyEnv: 'MY_CODE', requestTimeout: '500ms' });
  expect(statusText(await server.send('go'))).toMatch(/not sent again; .*0.5 s, raise request_t/);
  expect(seen.requests).toBe(1);
});

test("a gateway's timeout is not tried again, though another server error is", async () => {
  const statuses = [503, 504];
  const { baseUrl, seen } = await provider((response) =>
    response.writeHead(statuses.shift() ?? 500, { 'retry-after-ms': '1' }).end(),
  );
  const server = await serveWith({ model: 'openai-compatible:m', baseUrl, maxRetries: 5 });
  expect(statusText(await server.send('go'))).toContain('HTTP 504');
  expect(seen.requests).toBe(2);
});

test('a model object keeps its own timeout, which is final too', async () => {
  const { baseUrl: baseURL, seen } = await provider(() => {});
  const dispatcher = new Agent({ headersTimeout: 500 });
  const impatient: any = (url, init) => fetch(url, { ...init, dispatcher });
  const model = createOpenAICompatible({ name: 'own', baseURL, fetch: impatient })('m');
  await expect(serveWith({ model, requestTimeout: 1 })).rejects.toThrow('a model object');
  expect(statusText(await (await serveWith({ model })).send('go'))).toContain('not sent again');
  expect(seen.requests).toBe(1);
});
