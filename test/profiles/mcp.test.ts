import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { folder, ROOT } from '../support/files.js';
import { mcpServer } from '../support/mcp-server.mjs';
import { call, calls, serveProfile } from '../support/model.js';
import { stateOf } from '../support/rpc.js';

afterEach(() => void vi.unstubAllEnvs());

function overStdio(more = {}) {
  const cwd = folder();
  const args = [join(ROOT, 'test', 'support', 'mcp-server.mjs')];
  return {
    mcp: { test: { command: process.execPath, args, cwd, ...more } },
    notes: () => readFileSync(join(cwd, 'notes'), 'utf8').trim().split('\n'),
  };
}

async function overHttp() {
  vi.stubEnv('MCP_TOKEN', 'open-sesame');
  const notes: string[] = [];
  const sessions = new Map();
  async function newSession() {
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
    });
    await mcpServer((line) => notes.push(line)).connect(transport);
    return transport;
  }
  async function respond(request, response) {
    if (request.headers.authorization !== 'Bearer open-sesame')
      return response.writeHead(401).end();
    const id = request.headers['mcp-session-id'];
    const transport = id ? sessions.get(id) : await newSession();
    return transport ? transport.handleRequest(request, response) : response.writeHead(404).end();
  }
  const server = createServer((...exchange) => void respond(...exchange)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as any).port}/mcp`;
  return { mcp: { test: { url, tokenEnv: 'MCP_TOKEN' } }, notes: () => notes, sessions, url };
}

describe.each([
  ['stdio', async () => overStdio()],
  ['HTTP', overHttp],
])('over %s', (_name, start) => {
  test('results, errors and large results reach the model, and approval holds a call back', async () => {
    const { mcp, notes } = await start();
    const wanted = calls(['shout', { words: 'hi' }], ['refuse', {}], ['flood', {}]);
    const server = await serveProfile({ mcp, approve: ['shout'] }, [wanted, 'ok']);
    const paused = await server.send('go');
    expect(notes()).not.toContain('shout hi');
    expect(stateOf(await server.send('yes', { taskId: paused.id }))).toBe('completed');
    expect(server.model.sent().slice(2)).toEqual([
      'tool: HI',
      'tool: not today',
      expect.stringContaining('"bytes":200000'),
    ]);
  });

  test('cancel reaches the tool', async () => {
    const { mcp, notes } = await start();
    const server = await serveProfile({ mcp }, [call('hang')]);
    const { id } = await server.start('go');
    await expect.poll(notes).toContain('hanging');
    await server.cancel(id);
    await expect.poll(notes).toContain('aborted');
  });
});

test('a program gets only the variables that it is given, and the model only the tools listed', async () => {
  vi.stubEnv('TROUPE_SECRET', 'of the server').stubEnv('WANTED', '1');
  const { mcp } = overStdio({ env: ['WANTED'], tools: ['env.names'] });
  const server = await serveProfile({ mcp }, [call('env_names'), 'ok']);
  await server.send('go');
  expect(server.model.sent().at(-1)).toContain('WANTED');
  expect(server.model.sent().at(-1)).not.toContain('TROUPE_SECRET');
  expect(server.model.toolNames()).not.toContain('shout');
});

test('a program that dies costs one call, is started again, and is gone after shutdown', async () => {
  const { mcp, notes } = overStdio();
  const server = await serveProfile({ mcp }, [call('die'), call('shout', { words: 'back' }), 'ok']);
  await server.send('go');
  expect(server.model.sent()).toEqual(
    expect.arrayContaining([expect.stringContaining('MCP server test failed'), 'tool: BACK']),
  );
  await server.close();
  const pids = notes().flatMap((line) => /^pid (\d+)/.exec(line)?.[1] ?? []);
  expect(pids).toHaveLength(3);
  for (const pid of pids)
    await vi.waitFor(() => expect(() => process.kill(+pid, 0)).toThrow('ESRCH'), 20_000);
});

test('an endpoint that has forgotten the session costs one call', async () => {
  const { mcp, sessions } = await overHttp();
  const shout = () => call('shout', { words: 'hi' });
  const forget = () => (sessions.clear(), shout());
  const server = await serveProfile({ mcp }, [shout, forget, shout, 'ok']);
  await server.send('go');
  const results = server.model.sent().filter((line) => line.startsWith('tool'));
  expect(results).toEqual(['tool: HI', expect.stringContaining('404'), 'tool: HI']);
});

test('a server that cannot be used stops the start, by name', async () => {
  const { url } = await overHttp();
  for (const [test, complaint] of [
    [{ command: join(folder(), 'absent') }, /MCP server test: .*ENOENT/],
    [{ url }, /MCP server test: .*401/],
    [overStdio({ env: ['TROUPE_SECRET'] }).mcp.test, /no credential of Troupe's/],
    [overStdio({ tools: ['whisper'] }).mcp.test, /no tool "whisper", only shout/],
  ] as const) {
    await expect(serveProfile({ mcp: { test } }, [])).rejects.toThrow(complaint);
  }
});
