import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ERROR_CODES, ProtocolError } from '../../machines/protocol/protocol-error.js';
import * as pushParsers from '../../runtime/push/requests.js';
import { PATIENCE, runs, Tally } from '../support/depth.js';
import { newStateDir } from '../support/files.js';
import { startServer } from '../support/server.js';
import { anyJson, marred, toJson } from './requests/marred.js';
import { legacySamples, PUSH_CONFIG, REST_CALLS, samples } from './requests/samples.js';

/** Push stays off, so that no made-up URL is ever called. Its parsers are tried directly. */
async function target() {
  const server = await startServer((turn) => turn.message.parts, { stateDir: newStateDir() });
  const { id: taskId } = await server.send('first');
  const accepted = new Set([taskId]);
  const tally = new Tally();
  let sent = 0;

  /** The answers in a response, of which a stream has several. */
  async function ask(method: string, path: string, body: unknown, version = '1.0') {
    const headers = { ...server.headers, 'a2a-version': version };
    // Each message gets an id of its own, or all but the first would be refused as copies.
    const text = toJson(body)?.replaceAll('FRESH', `m${++sent}`);
    const response = await fetch(server.url + path, { method, headers, body: text });
    const content = await response.text();
    expect(response.status).toBeLessThan(500);
    const isStream = response.headers.get('content-type')?.startsWith('text/event-stream');
    const texts = isStream ? content.match(/(?<=^data: )[^\n]*/gm)! : [content];
    return { status: response.status, answers: texts.map((json) => JSON.parse(json)) };
  }

  function note(error: any, result: any) {
    const { reason = 'accepted' } = [error?.data ?? error?.details].flat()[0] ?? {};
    expect([error?.message, reason]).toEqual(
      error ? [expect.stringMatching(/\w/), expect.any(String)] : [undefined, 'accepted'],
    );
    expect(reason).not.toBe('INTERNAL');
    tally.add(reason);
    const task = result?.kind === 'task' ? result : result?.task;
    if (task) accepted.add(task.id);
    return ERROR_CODES[reason];
  }

  async function askRpc(body: unknown, version?: string) {
    for (const answer of (await ask('POST', '/a2a', body, version)).answers) {
      const { error, result, id } = answer;
      expect(Object.keys(answer)).toEqual(['jsonrpc', 'id', error ? 'error' : 'result']);
      expect([JSON.parse(toJson((body as any)?.id ?? null)!), null]).toContainEqual(id);
      expect(error?.code).toBe(note(error, result)?.jsonRpc);
    }
  }

  async function askRest(method: string, path: string, body: unknown) {
    const { status, answers } = await ask(method, `/rest${path}`, body);
    for (const answer of answers) expect(status).toBe(note(answer.error, answer)?.http ?? 200);
  }

  async function unreached(...reasons: string[]) {
    expect(server.logged.filter(({ level }) => level === 'error')).toEqual([]);
    expect((await server.list()).totalSize, 'a refusal leaves no task').toBe(accepted.size);
    return tally.missing(['accepted', 'INVALID_PARAMS', 'TASK_NOT_FOUND', ...reasons]);
  }

  return { taskId, askRpc, askRest, unreached };
}

function envelopes(paramsByMethod: Record<string, object>) {
  const calls = Object.entries(paramsByMethod).flatMap(([method, sample]) => {
    const envelopeOf = (params: unknown) => ({ jsonrpc: '2.0', id: 1, method, params });
    const weight = 'message' in sample ? 16 : 8;
    return [
      { weight, arbitrary: marred(sample).map(envelopeOf) },
      { weight: 1, arbitrary: marred(envelopeOf(sample)) },
    ];
  });
  return fc.oneof({ weight: 4, arbitrary: anyJson }, ...calls);
}

const deep = { timeout: PATIENCE };

test('any JSON gets a JSON-RPC answer in A2A 1.0', deep, async () => {
  const { taskId, askRpc, unreached } = await target();
  const property = fc.asyncProperty(envelopes(samples(taskId)), (body) => askRpc(body));
  await fc.assert(property, runs(500, 20_000));
  expect(await unreached('INVALID_REQUEST', 'TASK_NOT_CANCELABLE')).toEqual([]);
});

test('any JSON gets a JSON-RPC answer in A2A 0.3', deep, async () => {
  const { taskId, askRpc, unreached } = await target();
  const property = fc.asyncProperty(envelopes(legacySamples(taskId)), (body) => askRpc(body, ''));
  await fc.assert(property, runs(500, 20_000));
  expect(await unreached('INVALID_REQUEST', 'TASK_NOT_CANCELABLE')).toEqual([]);
});

test('any body, query or id gets an HTTP+JSON answer', deep, async () => {
  const { taskId, askRest, unreached } = await target();
  const spelled = (value: unknown) => (typeof value === 'string' ? value : toJson(value)!);
  const encoded = (value: unknown) =>
    new URLSearchParams({ '': spelled(value) }).toString().slice(1);
  const queryOf = (fields: unknown) =>
    Object.entries(Object(fields)).flatMap(([name, value]) =>
      [value].flat().map((item) => `${encoded(name)}=${encoded(item)}`),
    );
  const ids = fc.oneof(
    fc.constant(taskId),
    fc.constantFrom('%', '%ff', '%00', '%2F', 'x'.repeat(3000)),
    fc.string({ unit: 'binary' }).map((id) => `x${encoded(id)}`),
  );
  const calls = REST_CALLS.map(([verb, path, method]) => ({
    weight: path.startsWith('/message') ? 8 : 1,
    arbitrary: fc.tuple(fc.constant(verb), fc.constant(path), marred(samples(taskId)[method])),
  }));
  const property = fc.asyncProperty(fc.oneof(...calls), ids, ([verb, template, fields], id) => {
    const path = template.replace('{id}', id);
    if (verb === 'POST') return askRest(verb, path, fields);
    // Node refuses a longer request line itself, before any binding sees it.
    return askRest(verb, `${path}?${queryOf(fields).join('&').slice(0, 8000)}`, undefined);
  });
  await fc.assert(property, runs(500, 20_000));
  expect(await unreached('INVALID_REQUEST')).toEqual([]);
});

test.each(Object.entries(pushParsers).filter(([name]) => name.startsWith('parse')))(
  '%s takes any JSON or names the field that it refuses',
  deep,
  (_, parse: any) => {
    const outcomeOf = (params: unknown) => {
      try {
        return typeof parse(JSON.parse(toJson(params)!));
      } catch (error) {
        return error instanceof ProtocolError && error.field ? error.reason : error;
      }
    };
    fc.assert(
      fc.property(marred({ ...PUSH_CONFIG, taskId: 't', pageSize: 1 }), (params) => {
        expect(['object', 'INVALID_PARAMS']).toContain(outcomeOf(params));
      }),
      runs(300, 20_000),
    );
  },
);
