import { readdirSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { acpAgent, defineProfile } from '../../index.js';
import { agentFile, codingAgent, serveCodingAgent } from '../support/acp.js';
import { dataFor } from '../support/ask-for-data.js';
import { troupeServe } from '../support/command.js';
import { ROOT } from '../support/files.js';
import { brief, resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

afterEach(() => void vi.unstubAllEnvs());

test('what the agent says is streamed, its tools are progress, and its thoughts stay its own', async () => {
  const server = await serveCodingAgent();
  const events = await (await server.stream('/work')).all();
  const texts = events.map(({ result }) => result.statusUpdate?.status.message?.parts[0].text);
  expect(texts.filter(Boolean)).toEqual(['Read a.txt', 'Failed: Read a.txt']);
  expect(events.map(brief).slice(-2)).toEqual(['=Let me look.\n\nDone.', 'completed']);
});

test.each([
  [undefined, 'read', 'reject_once'],
  [['read', 'edit'], 'edit', 'allow_once'],
  [['read', 'edit'], 'execute', 'reject_once'],
  ['allow', 'execute', 'allow_once'],
])('with permissions %j, a request to %s gets %s', async (permissions, kind, answer) => {
  const server = await serveCodingAgent({ permissions });
  expect(resultText(await server.send(`/ask ${kind}`))).toBe(answer);
});

test('the agent runs in its cwd, with only plain variables and those that were named', async () => {
  for (const name of ['TROUPE_SECRET', 'OPENAI_API_KEY', 'DATABASE_URL', 'NAMED']) {
    vi.stubEnv(name, `value of ${name}`);
  }
  const server = await serveCodingAgent({ env: ['NAMED'] });
  const { cwd, env } = JSON.parse(resultText(await server.send('/env')));
  expect([cwd, env.PATH]).toEqual([realpathSync(server.cwd), process.env.PATH]);
  expect(JSON.stringify(env).match(/value of \w+/g)).toEqual(['value of NAMED']);
});

test.each([
  [{ env: ['NOT_SET_ANYWHERE'] }, '"NOT_SET_ANYWHERE", which is not set'],
  [{ env: ['TROUPE_SECRET'] }, 'gets no credential'],
  [{ cwd: '/no/such/folder' }, '/no/such/folder is not a directory'],
  [{ permissions: ['write'] }, 'a list of these: read, search, edit'],
  [{ command: '' }, 'needs a command'],
])('%j is refused before anything is served', (options: object, cause) => {
  expect(() => acpAgent({ ...codingAgent().options, ...options })).toThrow(cause);
});

test.each([
  ['/stop refusal', 'rejected', 'refused'],
  ['/stop max_tokens', 'failed', 'stopped early: max_tokens'],
  ['/error', 'failed', 'bad key [redacted]'],
])('%s leaves the task %s, with the cause', async (text, state, cause) => {
  const server = await serveCodingAgent({ env: { MODEL_PASS: 'open-sesame' } });
  const task = await server.send(text);
  expect([stateOf(task), statusText(task)]).toEqual([state, expect.stringContaining(cause)]);
});

test('a command that does not exist fails the task, by name', async () => {
  const server = await serveCodingAgent({ command: 'no-such-coding-agent' });
  expect(statusText(await server.send('/say hi'))).toMatch(/cannot be started.*no-such-coding/);
});

test('files reach an agent that takes them, and fail the task of one that does not', async () => {
  const server = await serveCodingAgent({}, 'image');
  const sendWith = (...parts: object[]) => server.send('', { parts: [{ text: '/say' }, ...parts] });
  await sendWith({ raw: 'AQID', mediaType: 'image/png' }, { data: { line: 3 } });
  expect(server.noted('prompt')[0].slice(1)).toEqual([
    { type: 'image', data: 'AQID', mimeType: 'image/png' },
    { type: 'text', text: '{"line":3}' },
  ]);
  await sendWith({ raw: btoa('{}'), mediaType: 'Application/JSON; charset=utf-8', filename: 'a' });
  expect(server.noted('prompt')[1].at(-1)).toEqual({ type: 'text', text: 'a:\n{}' });
  const refused = await sendWith({ raw: 'AQID', mediaType: 'application/pdf' });
  expect(statusText(refused)).toContain('takes no files of type "application/pdf"');
});

test('an output schema is asked for in words, and the last message is the data', async () => {
  const server = await serveCodingAgent();
  expect(await dataFor(server, { type: 'array' }, '/say [1]')).toEqual([[1]]);
  expect(server.noted('prompt')[0].at(-1).text).toContain('{"type":"array"}');
});

test('messages with their own ids stay apart, and the last alone is the data', async () => {
  const server = await serveCodingAgent();
  expect(resultText(await server.send('/messages a:On a:e b:Two'))).toBe('One\n\nTwo');
  expect(await dataFor(server, { type: 'array' }, '/messages a:Well b:[1 b:]')).toEqual([[1]]);
});

describe('an agent that needs a login', () => {
  test('is authenticated in each turn, by the authMethod of its profile', async () => {
    const { options, noted } = codingAgent('locked', 'resume');
    const { description, ...acp } = options;
    const server = await startServer(
      defineProfile({ description, acp: { ...acp, authMethod: 'key' } }),
    );
    await server.send('/say one', { contextId: 'c' });
    expect(resultText(await server.send('/recall', { contextId: 'c' }))).toBe('/say one');
    expect(noted('authenticate')).toEqual(['key', 'key']);
  });

  test.each([
    ['locked', undefined, /log in.*set authMethod \(it offers key, expired\)/],
    ['locked-prompt', undefined, /log in.*set authMethod/],
    ['locked', 'expired', /"expired" did not work, so log in.*the key has expired/],
    ['locked', 'tui', /no authMethod "tui"; give one of these: key, expired$/],
  ])('when %s, with authMethod %s, fails with what to do', async (how, authMethod, advice) => {
    const server = await serveCodingAgent({ authMethod }, how);
    expect(statusText(await server.send('/say one'))).toMatch(advice);
  });

  test('is not said to have lost its conversation', async () => {
    const server = await serveCodingAgent({}, 'resume');
    await server.send('/say one', { contextId: 'c' });
    writeFileSync(join(server.cwd, 'logged-out'), '');
    const problem = statusText(await server.send('/recall', { contextId: 'c' }));
    expect(problem).toContain('log in');
    expect(problem).not.toContain('new context');
  });
});

test('the example serves the command in CODER, which may read and not edit', async () => {
  const { cwd, options } = codingAgent();
  symlinkSync(options.args[0]!, join(cwd, 'coder.mjs'));
  const env = { CODER: 'node coder.mjs' };
  const server = await troupeServe([join(ROOT, 'examples', 'coding-agent.ts')], { cwd, env });
  expect(resultText(await server.send('/ask read'))).toBe('allow_once');
  expect(resultText(await server.send('/ask edit'))).toBe('reject_once');
});

describe('a conversation', () => {
  test.each(['load', 'resume'])('carries on after kill -9, by session/%s', async (capability) => {
    const cwd = agentFile(codingAgent(capability).options);
    const first = await troupeServe(['agent.ts', '--state-dir', 'state'], { cwd });
    await first.send('/say one', { contextId: 'c' });
    await first.kill('SIGKILL');
    const second = await troupeServe(['agent.ts', '--state-dir', 'state'], { cwd });
    expect(resultText(await second.send('/recall', { contextId: 'c' }))).toBe('/say one');
    expect(resultText(await second.send('/recall', { contextId: 'other' }))).toBe('');
  });

  test('is loaded by an agent that announces session/resume and does not serve it', async () => {
    const server = await serveCodingAgent({}, 'load', 'resume', 'unserved');
    await server.send('/say one', { contextId: 'c' });
    expect(resultText(await server.send('/recall', { contextId: 'c' }))).toBe('/say one');
  });

  test('is recapped for an agent that cannot take up a session', async () => {
    const server = await serveCodingAgent();
    await server.send('/say one', { contextId: 'c' });
    await server.send('/say two', { contextId: 'c' });
    expect(server.noted('prompt')[1][0].text).toContain('{"user":"/say one","you":"one"}');
  });

  test('that the agent has lost is not silently begun again', async () => {
    const server = await serveCodingAgent({}, 'resume');
    await server.send('/say one', { contextId: 'c' });
    const saved = readdirSync(server.cwd).find((name) => name.endsWith('.session'));
    rmSync(join(server.cwd, saved!));
    expect(statusText(await server.send('/recall', { contextId: 'c' }))).toContain('a new context');
  });
});

describe.runIf(process.platform === 'linux')('no process is left', () => {
  test('after a turn that completes', async () => {
    const server = await serveCodingAgent();
    expect(stateOf(await server.send('/spawn'))).toBe('completed');
    expect(server.noted('pid')).toHaveLength(3);
    await expect.poll(server.running).toEqual([]);
  });

  test('after a cancel, which the agent is told of first', async () => {
    const server = await serveCodingAgent();
    const { result } = await (await server.stream('/wait')).until('=waiting');
    await server.cancel(result.artifactUpdate.taskId);
    await expect.poll(server.running).toEqual([]);
    expect(server.noted('canceled')).toEqual([true]);
  });

  test('after the agent dies, which fails only its own task', async () => {
    const server = await serveCodingAgent({ env: { MODEL_PASS: 'open-sesame' } });
    const { result } = await (await server.stream('/wait')).until('=waiting');
    expect(statusText(await server.send('/die'))).toBe(
      'the ACP agent exited with code 3: out of memory with [redacted]',
    );
    await expect.poll(server.running).toEqual(server.noted('pid').slice(0, 1));
    expect(stateOf(await server.get(result.artifactUpdate.taskId))).toBe('working');
  });

  test.each(['SIGTERM', 'SIGKILL'] as const)('after %s to the server', async (signal) => {
    const agent = codingAgent();
    const cwd = agentFile(agent.options);
    const server = await troupeServe(['agent.ts', '--shutdown-grace', '0'], { cwd });
    await (await server.stream('/hang')).until('=hanging');
    expect(agent.running()).toHaveLength(3);
    await server.kill(signal);
    await expect.poll(agent.running).toEqual([]);
  });
});
