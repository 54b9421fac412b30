import { afterEach, describe, expect, test, vi } from 'vitest';
import { overHttp } from '../support/mcp.js';
import { call, serveProfile } from '../support/model.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';

afterEach(() => void vi.unstubAllEnvs());

const UNKNOWN = /the MCP server test may have run \w+, but the outcome is unknown/;
const shout = () => call('shout', { words: 'hi' });
const text = (said: string) => ({ content: [{ type: 'text', text: said }] });

/** What makes the official server's streams resumable. */
function resumable() {
  const events: { stream: string; message: any }[] = [];
  const eventStore = {
    storeEvent: async (stream, message) => String(events.push({ stream, message })),
    async replayEventsAfter(id, { send }) {
      const { stream } = events[id - 1]!;
      for (const [at, event] of events.entries()) {
        if (at >= id && event.stream === stream) await send(String(at + 1), event.message);
      }
      return stream;
    },
  };
  return { eventStore, retryInterval: 10 };
}

describe.each([
  ['a stream', () => ({})],
  ['a resumable stream', resumable],
  ['plain JSON', () => ({ enableJsonResponse: true })],
])('an endpoint that answers with %s', (_name, options) => {
  test('killed during a call fails the task as unknown, and frees its context', async () => {
    const { mcp, notes, kill } = await overHttp(options());
    const server = await serveProfile({ mcp }, [call('hang'), 'next']);
    const sending = server.send('go', { contextId: 'c' });
    await expect.poll(notes).toContain('hanging');
    kill();
    expect(statusText(await sending)).toMatch(UNKNOWN);
    expect(server.model.requests).toHaveLength(1);
    expect(resultText(await server.send('and now?', { contextId: 'c' }))).toBe('next');
  });

  test('killed between calls is a failure for the model, since nothing arrived', async () => {
    const { mcp, kill } = await overHttp(options());
    const server = await serveProfile({ mcp }, [shout, () => (kill(), shout()), 'ok']);
    expect(stateOf(await server.send('go'))).toBe('completed');
    expect(server.model.sent().at(-1)).toMatch(/MCP server test failed: .*ECONNREFUSED/);
  });

  test("still gives a call its result after another task's 404", async () => {
    let finish: (result: object) => void;
    const work = vi.fn<() => Promise<object>>(() => new Promise((resolve) => (finish = resolve)));
    const tools = (server) => server.registerTool('work', {}, work);
    const { mcp, sessions } = await overHttp({ ...options(), tools });
    const server = await serveProfile({ mcp }, [call('work'), shout, shout, 'two', 'one']);
    const first = server.send('go');
    await expect.poll(() => work.mock.calls).toHaveLength(1);
    sessions.clear();
    await server.send('meanwhile');
    expect(server.model.sent()).toContainEqual(expect.stringContaining('HTTP 404'));
    expect(server.model.sent().at(-1)).toBe('tool: HI');
    finish!(text('done'));
    expect(resultText(await first)).toBe('one');
    expect(server.model.sent().at(-1)).toBe('tool: done');
  });
});

test.each([
  ['is cut', ({ cut }) => cut()],
  ['is ended in good order', ({ sessions }) => sessions.forEach((one) => one.close())],
])('a stream that %s before its answer leaves the outcome unknown', async (_name, end) => {
  const endpoint = await overHttp();
  const server = await serveProfile({ mcp: endpoint.mcp }, [call('hang')]);
  const sending = server.send('go');
  await expect.poll(endpoint.notes).toContain('hanging');
  end(endpoint);
  expect(statusText(await sending)).toMatch(UNKNOWN);
  expect(endpoint.notes().filter((note) => note === 'hanging')).toHaveLength(1);
});

test('a resumable stream that the server closes is picked up, and the tool runs once', async () => {
  const work = vi.fn<(extra: any) => object>((extra) => (extra.closeSSEStream(), text('done')));
  const tools = (server) => server.registerTool('work', {}, work);
  const { mcp } = await overHttp({ ...resumable(), tools });
  const server = await serveProfile({ mcp }, [call('work'), 'ok']);
  await server.send('go');
  expect(server.model.sent().at(-1)).toBe('tool: done');
  expect(work).toHaveBeenCalledOnce();
});

test.each([
  [401, 'completed'],
  [429, 'completed'],
  [202, 'failed'],
  [502, 'failed'],
  [504, 'failed'],
])('after HTTP %i the task is %s: only a refusal is put to the model', async (status, state) => {
  const { mcp, gateway } = await overHttp();
  const turnedAway = () => ((gateway.status = status), shout());
  const server = await serveProfile({ mcp }, [shout, turnedAway, 'ok']);
  const task = await server.send('go');
  expect([stateOf(task), UNKNOWN.test(statusText(task))]).toEqual([state, state === 'failed']);
});

test("a server's ping is answered while its tool runs", async () => {
  const tools = (server) =>
    server.registerTool('ping', {}, () => server.server.ping().then(() => text('pong')));
  const server = await serveProfile({ mcp: (await overHttp({ tools })).mcp }, [
    shout,
    call('ping'),
    'ok',
  ]);
  await server.send('go');
  expect(server.model.sent().at(-1)).toBe('tool: pong');
});
