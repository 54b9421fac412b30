import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { folder } from '../support/files.js';
import { overHttp, overStdio } from '../support/mcp.js';
import { call, calls, serveProfile } from '../support/model.js';
import { stateOf, statusText } from '../support/rpc.js';

afterEach(() => void vi.unstubAllEnvs());

describe.each([
  ['stdio', async () => overStdio()],
  ['HTTP', () => overHttp()],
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

test('a program that dies leaves its call unknown, is started again, and is gone after shutdown', async () => {
  const { mcp, notes } = overStdio();
  const server = await serveProfile({ mcp }, [call('die'), call('shout', { words: 'back' }), 'ok']);
  expect(statusText(await server.send('go'))).toMatch(/may have run die.*outcome is unknown/);
  await server.send('again');
  expect(server.model.sent()).toContain('tool: BACK');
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
