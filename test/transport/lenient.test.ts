import { expect, test } from 'vitest';
import { brief, message, resultText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const echo = (turn) => JSON.stringify([turn.message.role, turn.message.parts]);
const ECHOED = JSON.stringify(['ROLE_USER', [{ text: 'go' }]]);

const BINDINGS = {
  'JSON-RPC': async (server, params, headers) => {
    const { result, error } = await server.call('SendMessage', params, headers);
    return error?.message ?? resultText(result.task);
  },
  'HTTP+JSON': async (server, params, headers) => {
    const response = await fetch(`${server.url}/rest/message:send`, {
      method: 'POST',
      headers: { ...server.headers, ...headers },
      body: JSON.stringify(params),
    });
    const { task, error }: any = await response.json();
    return error?.message ?? resultText(task);
  },
};

test.each([
  ['no version header', {}, { 'a2a-version': '' }],
  ['no messageId', { messageId: undefined }, {}],
  ['a null messageId', { messageId: null }, {}],
  ['the role of 0.3', { role: 'user' }, {}],
  ['data: null beside text', { parts: [{ text: 'go', data: null, url: null }] }, {}],
])('%s is taken with --lenient, and refused in its name without', async (_, fields, headers) => {
  const [strict, lenient] = [await startServer(echo), await startServer(echo, { lenient: true })];
  for (const send of Object.values(BINDINGS)) {
    const params = { message: message('go', fields) };
    expect(await send(strict, params, headers)).toContain('--lenient');
    expect(await send(lenient, params, headers)).toBe(ECHOED);
  }
  expect((await strict.list()).totalSize).toBe(0);
});

test.each([
  ['another version', {}, { 'a2a-version': '0.3' }, 'send the header A2A-Version: 1.0'],
  ['an unknown role', { role: 'system' }, {}, 'must be one of'],
  ['data beside text', { parts: [{ text: 'go', data: 0 }] }, {}, 'exactly one of'],
])('%s is refused either way, with no word of --lenient', async (_, fields, headers, words) => {
  for (const lenient of [false, true]) {
    const server = await startServer(echo, { lenient });
    const refusal = await BINDINGS['JSON-RPC'](server, { message: message('go', fields) }, headers);
    expect(refusal).toContain(words);
    expect(refusal).not.toContain('--lenient');
  }
});

test('with --lenient, an id in either spelling is deduped, and a missing one is not', async () => {
  const server = await startServer(echo, { lenient: true });
  for (const message_id of ['m1', 'm1', undefined, undefined]) {
    await server.send('go', { messageId: undefined, message_id });
  }
  expect((await server.list()).totalSize).toBe(3);
});

test('with --lenient, data: null alone is a value, and 0.3 is still served', async () => {
  const server = await startServer(echo, { lenient: true });
  expect(resultText(await server.send('', { parts: [{ data: null }] }))).toContain('{"data":null}');
  const legacy = { message: { role: 'user', parts: [{ kind: 'text', text: 'go' }] } };
  const { result } = await server.call('message/send', legacy, { 'a2a-version': '' });
  expect(result).toMatchObject({ kind: 'task', artifacts: [{ parts: [{ text: ECHOED }] }] });
});

test.each([
  [true, undefined, ['=one ', '+two', '=one two']],
  [false, undefined, ['=one ', '+two', '+']],
  [false, 'one two', ['=one ', '+two', '+']],
  [false, 'one two three', ['=one ', '+two', '+ three']],
  [false, 'other', ['=one ', '+two', '=other']],
])('with closingCopy %s, returning %j streams %j', async (closingCopy, returned, expected) => {
  const server = await startServer((turn) => (turn.write('one '), turn.write('two'), returned), {
    closingCopy,
  });
  const events = await (await server.stream('go')).all();
  const chunks = events.filter(({ result }) => result.artifactUpdate);
  expect(chunks.map(brief)).toEqual(expected);
  expect(chunks.at(-1).result.artifactUpdate.lastChunk).toBe(true);
  expect(resultText(await server.get(events[0].result.task.id))).toBe(returned ?? 'one two');
});
