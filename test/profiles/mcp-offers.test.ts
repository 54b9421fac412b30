import { afterEach, expect, test, vi } from 'vitest';
import { McpTools } from '../../runtime/agents/profile/mcp.js';
import { Secrets } from '../../runtime/services/secrets.js';
import { giving, overHttp, overStdio, pngOf } from '../support/mcp.js';
import { call, serveProfile } from '../support/model.js';
import { stateOf } from '../support/rpc.js';

afterEach(() => void vi.unstubAllEnvs());

const text = (said: string) => ({ type: 'text', text: said });
const image = (bytes: number) => ({ type: 'image', data: pngOf(bytes), mimeType: 'image/png' });
const resource = (fields: object) => ({ type: 'resource', resource: { uri: 'a:b', ...fields } });
const link = { name: 'b', uri: 'a:b', type: 'resource_link' };
const structuredContent = { balance: 42 };

async function sentAfter(result: object) {
  const server = await serveProfile({ mcp: (await giving(result)).mcp }, [call('give'), 'ok']);
  await server.send('go');
  return { lines: server.model.sent().slice(2), json: JSON.stringify(server.model.requests[1]) };
}

test.each([
  ['data alone', { content: [], structuredContent }, '{"balance":42}'],
  ['data beside text', { content: [text('Here')], structuredContent }, 'Here\n{"balance":42}'],
  ['data once', { content: [text('{ "balance": 42 }')], structuredContent }, '{ "balance": 42 }'],
  ['a wrapped value once', { content: [text('a')], structuredContent: { result: 'a' } }, 'a'],
  ["an error's data", { content: [], structuredContent, isError: true }, '{"balance":42}'],
  [
    'a note of audio',
    { content: [text('Hear'), { type: 'audio', data: 'AAAA', mimeType: 'audio/wav' }] },
    'Hear\n[audio: audio/wav, 3 bytes, which cannot be shown to you]',
  ],
  ['a link', { content: [link] }, JSON.stringify(link)],
  ['a resource of text', { content: [resource({ text: 'words' })] }, 'a:b:\nwords'],
  ['text in a blob', { content: [resource({ blob: btoa('x,y') })] }, 'a:b:\nx,y'],
  [
    'a note of other bytes',
    { content: [resource({ blob: '/wD/', mimeType: 'application/zip' })] },
    '[a:b: application/zip, 3 bytes, which cannot be shown to you]',
  ],
  [
    'a drawing as text',
    { content: [{ type: 'image', data: btoa('<svg/>'), mimeType: 'image/svg+xml' }] },
    'image:\n<svg/>',
  ],
])('the model gets %s', async (_name, result, told) => {
  expect((await sentAfter(result)).lines).toEqual([`tool: ${told}`]);
});

test.each([
  ['in a resource', { content: [resource({ blob: pngOf(100) })] }, 'image/png'],
  ['of another type than it says', { content: [{ ...image(100), mimeType: 'image/gif' }] }, 'png'],
  ['in an error', { content: [image(100)], isError: true }, 'The tool failed.'],
  ['beside text that is stored', { content: [text('x'.repeat(200_000)), image(100)] }, 'artifact'],
])('an image %s reaches the model', async (_name, result, told) => {
  const { lines, json } = await sentAfter(result);
  expect(lines[0]).toContain(told);
  expect(json).toContain(`data:image/png;base64,${pngOf(100)}`);
});

test('an image that is too large for a provider is stored instead', async () => {
  const { lines, json } = await sentAfter({ content: [image(3_000_000)] });
  expect(lines).toEqual([expect.stringContaining('The result is stored')]);
  expect(json.length).toBeLessThan(20_000);
});

const LONG = ['a'.repeat(69) + '1', 'a'.repeat(69) + '2'];

function named(...names: string[]) {
  const tools = (server) =>
    names.forEach((name) => server.registerTool(name, {}, () => ({ content: [text(name)] })));
  return overHttp({ tools });
}

test('names that are too long, or alike once made plain, are offered apart, always the same', async () => {
  const names = [...LONG, 'a.b', 'a_b'];
  const { mcp } = await named(...names);
  const server = await serveProfile({ mcp: { test: { ...mcp.test, tools: names } } }, []);
  const offered = [
    `${'a'.repeat(55)}_56bc3652`,
    `${'a'.repeat(55)}_1e73aa09`,
    'a_b_2e7336dc',
    'a_b',
  ];
  server.model.replies.push(...offered.map((name) => call(name)), 'ok');
  await server.send('go');
  expect(server.model.toolNames().slice(0, 4)).toEqual(offered);
  const results = server.model.sent().filter((line) => line.startsWith('tool'));
  expect(results).toEqual(names.map((name) => `tool: ${name}`));
});

test.each([
  [LONG[0]!, [LONG[0]!]],
  ['a.b', ['a.b']],
  ['a_b', ['a.b']],
  ['a_b', ['a.b', 'a_b']],
])('approve: %s holds back the first of %j', async (name, tools) => {
  const mcp = { test: { ...(await named(...tools)).mcp.test, tools } };
  const first = (request) => call(request.tools[0].function.name);
  const server = await serveProfile({ mcp, approve: [name] }, [first]);
  expect(stateOf(await server.send('go'))).toBe('input_required');
});

test.each([
  [undefined, []],
  [false, []],
  [
    ['env.names', 'put'],
    ['env_names', 'put'],
  ],
  [true, ['get', 'put']],
])('idempotent: %j marks %j', async (idempotent, marked) => {
  const hints = { get: { readOnlyHint: true }, put: { idempotentHint: true }, post: {} };
  const tools = (server) =>
    Object.entries(hints).forEach(([name, annotations]) =>
      server.registerTool(name, { annotations }, () => ({})),
    );
  const { mcp } = await overHttp({ tools });
  const offers = await new McpTools('test', { ...mcp.test, idempotent }, new Secrets()).offers();
  expect(offers.filter(([, offer]) => offer.idempotent).map(([name]) => name)).toEqual(marked);
});

test.each([
  [['shuot'], /MCP server test: idempotent: it has no tool "shuot", only shout/],
  ['all', /idempotent must list tools, or be true/],
])('idempotent: %j stops the start', async (idempotent, complaint) => {
  await expect(serveProfile({ mcp: overStdio({ idempotent }).mcp }, [])).rejects.toThrow(complaint);
});
