import { expect, test } from 'vitest';
import { z } from 'zod';
import { parseExactJson } from '../../runtime/extensions/exact-json.js';
import { compileOutputSchema } from '../../runtime/extensions/output-schema.js';
import { newStateDir } from '../support/files.js';
import { message, resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const URI = 'https://docs.kedi-lang.org/a2a/extensions/structured-output/v1/';
const COUNT = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] };
const parrot = (turn) => JSON.parse(turn.text);

async function ask(server, text: string, request: object | undefined, extensions = [URI]) {
  const metadata = request && { kediStructuredOutput: { version: 1, ...request } };
  return (await server.result('SendMessage', { message: message(text, { extensions }), metadata }))
    .task;
}

test('the card declares the extension with its limits', async () => {
  const { url, headers } = await startServer(parrot, { maxSchemaBytes: 99 });
  const card: any = await (await fetch(`${url}/.well-known/agent-card.json`, { headers })).json();
  expect(card.capabilities.extensions.find(({ uri }) => uri === URI).params).toMatchObject({
    version: 1,
    mode: 'request-schema',
    maxSchemaBytes: 99,
    resultArtifactName: 'kedi-structured-output',
  });
});

test('the result is one artifact, as data or as bytes, and text never counts as it', async () => {
  const server = await startServer(async (turn) => {
    await turn.write('notes');
    return turn.outputSchema?.type === 'string' ? 'a string' : { n: 1 };
  });
  const resultOf = async (request) => (await ask(server, '', request)).artifacts[1];
  expect(await resultOf({ schema: COUNT })).toMatchObject({
    name: 'kedi-structured-output',
    extensions: [URI],
    parts: [{ data: { n: 1 }, mediaType: 'application/json' }],
  });
  const asBytes = { schema: COUNT, schemaJson: '{"type":"string"}', resultEncoding: 'json-utf8' };
  expect((await resultOf(asBytes)).parts).toEqual([
    { raw: btoa('"a string"'), mediaType: 'application/json' },
  ]);
});

test('an agent cannot add a second, unchecked result', async () => {
  const server = await startServer(async (turn) => {
    await turn.artifact({ name: 'kedi-structured-output', parts: [{ data: 'unchecked' }] });
    return { n: 1 };
  });
  const task = await ask(server, '', { schema: COUNT });
  expect([stateOf(task), task.artifacts]).toEqual(['failed', undefined]);
});

test('the header alone names the extension too', async () => {
  const params = {
    message: message('{"n":1}'),
    metadata: { kediStructuredOutput: { version: 1, schema: COUNT } },
  };
  const { result } = await (
    await startServer(parrot)
  ).call('SendMessage', params, { 'a2a-extensions': URI });
  expect(result.task.artifacts[0].name).toBe('kedi-structured-output');
});

test('a result that does not fit fails the task and leaves the session as it was', async () => {
  const server = await startServer((turn) => {
    turn.remember(1);
    return turn.text === 'reply' ? turn.reply('{"n":1}') : parrot(turn);
  });
  for (const [text, complaint] of [
    ['{"n":"1"}', 'result.n must be integer'],
    ['"{\\"n\\":1}"', 'result must be object'],
    ['{"n":9007199254740993}', 'cannot be held exactly'],
    ['reply', 'returned no data'],
  ]) {
    const task = await ask(server, text!, { schema: COUNT });
    expect([statusText(task), task.artifacts]).toEqual([
      expect.stringContaining(complaint!),
      undefined,
    ]);
  }
});

test('a bad request or schema fails the task before the agent runs', async () => {
  let runs = 0;
  const server = await startServer(() => runs++);
  for (const [request, extensions, complaint] of [
    [undefined, [URI], 'without kediStructuredOutput'],
    [{ schema: COUNT }, [], 'without naming'],
    [{ schema: COUNT, version: 2 }, [URI], 'version must be 1'],
    [{ schema: COUNT, schemaJson: '{' }, [URI], 'schemaJson is not JSON'],
    [{ schema: COUNT, resultEncoding: 'xml' }, [URI], 'resultEncoding'],
    [{}, [URI], 'must be an object'],
    [{ schema: { title: 'x'.repeat(40_000) } }, [URI], '--max-schema-bytes'],
    [{ schema: { type: 'thing' } }, [URI], 'cannot be used'],
  ] as any) {
    expect(statusText(await ask(server, '', request, extensions))).toContain(complaint);
  }
  expect(runs).toBe(0);
});

test('the schema holds for the turn after a pause and a restart', async () => {
  const [stateDir, agent] = [
    newStateDir(),
    (turn) => (turn.text ? parrot(turn) : turn.inputRequired('?')),
  ];
  const server = await startServer(agent, { stateDir });
  const { id } = await ask(server, '', { schema: COUNT });
  await server.close();
  const task = await (await startServer(agent, { stateDir })).send('{}', { taskId: id });
  expect(statusText(task)).toContain('result.n is required');
});

test('a pattern that never ends fails its task, while the server goes on answering', async () => {
  let returned = false;
  const server = await startServer((turn) => ((returned ||= !!turn.outputSchema), turn.text));
  let settled = false;
  const evil = ask(server, `${'a'.repeat(60)}!`, { schema: { pattern: '^(a+)+$' } }).finally(
    () => (settled = true),
  );
  await expect.poll(() => returned).toBe(true);
  expect([resultText(await server.send('plain')), settled]).toEqual(['plain', false]);
  expect(statusText(await evil)).toContain('took longer than');
  expect(stateOf(await ask(server, 'a', { schema: { pattern: '^a$' } }))).toBe('completed');
});

const nested = (depth: number) => (depth === 1 ? {} : { items: nested(depth - 1) });
const doubling = Object.fromEntries(
  Array.from({ length: 40 }, (_, i) => [
    i,
    i ? { allOf: Array(2).fill({ $ref: `#/$defs/${i - 1}` }) } : {},
  ]),
);

test.each([
  [{ $ref: 'https://schemas.test/a' }, 'is not local'],
  [{ $ref: '#/$defs/none' }, 'leads nowhere'],
  [{ items: { $ref: '#' } }, 'recursive'],
  [{ $ref: '#/hidden', hidden: { not: { $ref: '#/hidden' } } }, 'recursive'],
  [{ properties: { a: { $id: 'x' } } }, '$id is not allowed'],
  [{ $async: true }, '$async is not allowed'],
  [nested(17), '16 schemas deep'],
  [{ $defs: doubling }, 'expand to over'],
  [{ pattern: '(' }, 'Invalid regular expression'],
  [{ const: 2 ** 53 }, 'cannot be held exactly'],
])('the schema %# is refused: %s', (schema, complaint) => {
  expect(() => compileOutputSchema(schema, 32_768)).toThrow(complaint);
});

test.each([
  [
    z.toJSONSchema(z.object({ mail: z.email(), n: z.int() })),
    { mail: 'a@b.test', n: 1 },
    { mail: '.a', n: 1 },
  ],
  [{ $defs: { 'a/b': COUNT }, items: { $ref: '#/$defs/a~1b' }, 'x-order': 1 }, [{ n: 1 }], [{}]],
  [{ $defs: { a: { $anchor: 'a', type: 'null' } }, $ref: '#a' }, null, 1],
  [{ properties: { $id: { type: 'string', format: 'path' } } }, { $id: 'x' }, { $id: 1 }],
  [{ $schema: 'http://json-schema.org/draft-07/schema#', pattern: '^\\_$' }, '_', 'a'],
  [{ items: { multipleOf: 0.01 } }, [19.99, 0.07, -1234567.89, 0], [19.995]],
  [{ multipleOf: 1e9 }, 2e9, 1e9 + 1],
  [{ id: 'Count', type: 'integer' }, 1, 'one'],
  [{ required: ['constructor'] }, { constructor: 1 }, {}],
  [{ ...nested(16), type: 'array' }, [], 1],
])('the ordinary schema %# works', (schema, good, bad) => {
  const compiled = compileOutputSchema(schema, 32_768);
  expect([compiled.problemWith(good), compiled.problemWith(bad)]).toEqual([
    undefined,
    expect.any(String),
  ]);
});

test('an integer is kept or refused, never rounded', () => {
  expect(parseExactJson('[9007199254740991, 6.02e23]')).toEqual([9007199254740991, 6.02e23]);
  for (const text of ['[-9007199254740993]', '1'.repeat(30), '{"a":1e999}']) {
    expect(() => parseExactJson(text)).toThrow('cannot be held exactly');
  }
});
