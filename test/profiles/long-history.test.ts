import { expect, test } from 'vitest';
import { newStateDir } from '../support/files.js';
import { call, lineOf, notingTool, serveProfile, startModel } from '../support/model.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';
import { chat, refusal, startWireModel } from '../support/wire-model.js';

const IN_C = { contextId: 'c' };

/** With a short answer, an exchange of about 280 tokens. */
const long = (word: string) => word.padEnd(1000, '.');
const short = (lines: string[]) => lines.map((line) => line.replace(/\.{3,}/, ''));

test('the model is sent the newest whole exchanges that fit, and the history stays whole', async () => {
  const stateDir = newStateDir();
  const model = await startModel(['A', call('act'), 'B', 'C', 'D', 'E']);
  const fields = { history: true, tools: { act: notingTool(() => long('result')).tool } };
  const server = await startServer(model.profile({ ...fields, maxHistoryTokens: 700 }), {
    stateDir,
  });
  for (const word of 'abc') await server.send(long(word), IN_C);
  expect(short(model.sent())).toEqual([
    'user: b',
    'assistant: act({})',
    'tool: result',
    'assistant: B',
    'user: c',
  ]);
  await server.send('d', IN_C);
  expect(short(model.sent())).toEqual(['user: c', 'assistant: C', 'user: d']);

  await server.close();
  await (await startServer(model.profile(fields), { stateDir })).send('e', IN_C);
  expect(model.sent()).toHaveLength(11);
});

test('the files that answer a question stay in its exchange', async () => {
  const replies = [call('ask_caller', { question: 'Which?' }), 'A', 'B'];
  const server = await serveProfile({ history: true, ask: true, maxHistoryTokens: 200 }, replies);
  const { id } = await server.send(long('a'), IN_C);
  await server.send('', { taskId: id, parts: [{ raw: btoa('x'), mediaType: 'text/plain' }] });
  await server.send('b', IN_C);
  expect(server.model.sent()).toEqual(['user: b']);
});

test('an image counts as an image, however many bytes it has', async () => {
  const server = await serveProfile({ history: true, maxHistoryTokens: 2000 }, ['A', 'B']);
  const parts = [{ raw: btoa('x'.repeat(300_000)), mediaType: 'image/png' }];
  await server.send('', { ...IN_C, parts });
  await server.send('b', IN_C);
  expect(server.model.sent()).toHaveLength(3);
});

test('a paused task goes on with the history that it began with', async () => {
  const fields = { history: true, tools: { act: notingTool().tool }, approve: ['act'] };
  const server = await serveProfile(fields, ['A', call('act'), 'C', 'B']);
  await server.send('a', IN_C);
  const { id } = await server.send('b', IN_C);
  await server.send('c', IN_C);
  await server.send('yes', { taskId: id });
  expect(server.model.sent()).toEqual([
    'user: a',
    'assistant: A',
    'user: b',
    'assistant: act({})',
    'tool: done',
  ]);
});

const SUMMARIZING = { history: true, maxHistoryTokens: 400, summarizeHistory: true };

test('what falls out of the budget is summarised once, and the summary outlasts a restart', async () => {
  const stateDir = newStateDir();
  const model = await startModel(['A', 'B', 'Of a', 'C', 'D', 'Of a and b', 'E']);
  const before = await startServer(model.profile(SUMMARIZING), { stateDir });
  for (const word of ['apple', 'berry']) await before.send(long(word), IN_C);
  expect(resultText(await before.send('c', IN_C))).toBe('C');
  expect(model.sent(-2).at(-1)).toMatch(/apple(?!.*berry)/s);
  await before.close();

  const after = await startServer(model.profile(SUMMARIZING), { stateDir });
  await after.send(long('d'), IN_C);
  expect(short(model.sent())).toEqual([
    expect.stringMatching(/^user: A summary.*Of a$/s),
    'assistant: Noted.',
    'user: berry',
    'assistant: B',
    'user: c',
    'assistant: C',
    'user: d',
  ]);
  await after.send('e', IN_C);
  expect(model.sent(-2).at(-1)).toMatch(/^(?!.*apple).*Of a.*berry/s);
  expect(model.sent()[0]).toContain('Of a and b');
});

test('a summary that fails is said to, fails no task, and is made by the next', async () => {
  const down = { error: { message: 'not now' }, status: 400 };
  const server = await serveProfile(SUMMARIZING, ['A', 'B', down, 'C', 'Of a', 'D']);
  for (const word of 'ab') await server.send(long(word), IN_C);
  const events = JSON.stringify(await (await server.stream('c', IN_C)).all());
  expect(events).toMatch(/without a new summary.*not now.*TASK_STATE_COMPLETED/);
  await server.send('d', IN_C);
  expect(server.model.sent()[0]).toContain('Of a');
});

test('a budget or a summary without a history is a mistake', async () => {
  await expect(serveProfile({ maxHistoryTokens: 5 }, [])).rejects.toThrow('needs history: true');
});

test.each([
  refusal({ error: { message: 'prompt is too long: 5100 tokens > 5000 maximum' } }),
  refusal({ message: "This model's maximum context length is 5000 tokens" }),
  refusal([{ error: { message: 'The input token count (5100) exceeds the maximum (5000)' } }]),
  refusal({ error: { message: 'the request exceeds the available context size' } }),
  refusal('', 413),
])('%j is met by sending less, and later tasks start from there', async (tooLong) => {
  const model = await startWireModel(({ messages }) =>
    messages.length > 9 ? tooLong : chat('ok'),
  );
  const server = await startServer(model.profile({ history: true }));
  for (const word of 'abcdefg') expect(resultText(await server.send(long(word), IN_C))).toBe('ok');
  expect(model.requests.map(({ messages }) => messages.length)).toEqual([1, 3, 5, 7, 9, 11, 5, 7]);
  expect(short(model.requests.at(-1).messages.map(lineOf))[0]).toBe('user: d');
});

test("a history many times too long is cut by the provider's own figures", async () => {
  let limit = Infinity;
  const model = await startWireModel(({ messages: { length } }) =>
    length > limit
      ? refusal({ message: `prompt is too long: ${length}000 > ${limit}000` })
      : chat('ok'),
  );
  const server = await startServer(model.profile({ history: true }));
  for (const word of 'abcdefghij') await server.send(long(word), IN_C);
  limit = 5;
  expect(stateOf(await server.send('k', IN_C))).toBe('completed');
});

test('less is sent only once, and then the task fails with advice', async () => {
  const tooLong = refusal({ message: 'prompt is too long' });
  const ok = chat('ok');
  const model = await startWireModel([tooLong, ok, ok, ok, tooLong, tooLong]);
  const server = await startServer(model.profile({ history: true }));
  expect(statusText(await server.send('a', IN_C))).toContain('too long. This task alone');
  for (const word of 'bcd') await server.send(long(word), IN_C);
  expect(statusText(await server.send('e', IN_C))).toContain('set or lower max_history_tokens');
  expect(model.requests).toHaveLength(6);
});
