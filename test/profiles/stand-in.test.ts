import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { type Agent, defineProfile, type Json, type Profile } from '../../index.js';
import { Secrets } from '../../runtime/services/secrets.js';
import { agentOf, standInFor } from '../../transport/server/servable.js';
import { codingAgent } from '../support/acp.js';
import { folder } from '../support/files.js';
import { call, calls, startModel } from '../support/model.js';
import { SECRET, stateOf } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const TASK = { task: 'Do it' };

/** A Troupe server whose tasks all wait for authorisation. */
async function startWorker() {
  const server = await startServer((turn) => turn.authRequired('Sign in'));
  const profile = (source: object = { provider: () => SECRET }) =>
    defineProfile({
      description: 'Works',
      a2a: { endpoint: server.url, auth: { scheme: 'bearer', ...source } },
    });
  return { profile, states: async () => (await server.list()).tasks.map(stateOf).sort() };
}

/** Serves a profile until it pauses, and gives the memo as the store hands it back. */
async function memoOf(profile: Profile, text = 'go'): Promise<Json> {
  const agent = await agentOf(profile, new Secrets());
  let memo: Json = null;
  const server = await startServer({ ...agent, abandon: (stored) => (memo = stored) });
  await server.cancel((await server.send(text)).id);
  await server.close();
  return memo;
}

/** A model profile that could not be served, for want of a key. */
const keyless = (subagents: object, more = {}) =>
  defineProfile({
    description: 'Leads',
    model: 'openai:gpt-5',
    apiKeyEnv: 'NOT_SET_ANYWHERE',
    subagents: { ...subagents },
    ...more,
  });

async function standIn(profile: Profile): Promise<Agent> {
  const agent = await standInFor(profile);
  onTestFinished(async () => {
    await agent.close?.();
  });
  return agent;
}

test("a model profile's stand-in cancels remote children at any depth, with no key and no MCP server", async () => {
  const worker = await startWorker();
  const middle = await startModel([call('worker', TASK)]);
  const lead = await startModel([calls(['worker', TASK], ['deputy', TASK])]);
  const deputy = middle.profile({ subagents: { worker: worker.profile() } });
  const memo = await memoOf(lead.profile({ subagents: { worker: worker.profile(), deputy } }));
  expect(await worker.states()).toEqual(['auth_required', 'auth_required']);

  const cwd = folder();
  const mcp = { files: { command: 'touch', args: ['started'], cwd } };
  const subagents = { worker: worker.profile(), deputy: keyless({ worker: worker.profile() }) };
  await (
    await standIn(keyless(subagents, { mcp }))
  ).abandon!(memo);
  expect(await worker.states()).toEqual(['canceled', 'canceled']);
  expect(existsSync(join(cwd, 'started'))).toBe(false);
});

test("an acp profile's stand-in cancels its remote child, and starts no coding agent", async () => {
  const worker = await startWorker();
  const { options, noted } = codingAgent();
  const { description, ...acp } = options;
  const profile = defineProfile({ description, acp, subagents: { worker: worker.profile() } });
  const memo = await memoOf(profile, '/delegate worker:doors');
  const started = noted('pid');
  expect(await worker.states()).toEqual(['auth_required']);

  await (
    await standIn(profile)
  ).abandon!(memo);
  expect([await worker.states(), noted('pid')]).toEqual([['canceled'], started]);
});

test('a memo is read as it was written, even if the profile is now of the other kind', async () => {
  const worker = await startWorker();
  const subagents = { worker: worker.profile() };
  const memo = await memoOf((await startModel([call('worker', TASK)])).profile({ subagents }));
  const changed = defineProfile({ description: 'Codes', acp: { command: 'none' }, subagents });
  await (
    await standIn(changed)
  ).abandon!(memo);
  expect(await worker.states()).toEqual(['canceled']);
});

test('a credential is read only for a child that a memo names', async () => {
  const worker = await startWorker();
  const read: string[] = [];
  const noting = (name: string) => worker.profile({ provider: () => (read.push(name), SECRET) });
  const lead = await startModel([call('busy', TASK)]);
  const memo = await memoOf(lead.profile({ subagents: { busy: worker.profile() } }));

  const agent = await standIn(keyless({ busy: noting('busy'), idle: noting('idle') }));
  await agent.abandon!("a hand-written agent's memo");
  expect(read).toEqual([]);
  await agent.abandon!(memo);
  expect(new Set(read)).toEqual(new Set(['busy']));
});

test('a child that cannot be reached is reported, and the others are canceled all the same', async () => {
  const worker = await startWorker();
  const lead = await startModel([calls(['locked', TASK], ['gone', TASK], ['open', TASK])]);
  const open = worker.profile();
  const memo = await memoOf(lead.profile({ subagents: { locked: open, gone: open, open } }));

  const locked = worker.profile({ tokenEnv: 'NOT_SET_ANYWHERE' });
  await expect((await standIn(keyless({ locked, open }))).abandon!(memo)).rejects.toThrow(
    /profile locked: .*NOT_SET_ANYWHERE.*; gone is no longer a subagent/,
  );
  expect(await worker.states()).toEqual(['auth_required', 'auth_required', 'canceled']);
});

test('a hand-written child is given its own memo, and is then closed', async () => {
  const log: unknown[] = [];
  const worker: Agent = { description: 'Works', run: (turn) => turn.authRequired('Who?', 'lock') };
  const lead = await startModel([call('worker', TASK)]);
  const memo = await memoOf(lead.profile({ subagents: { worker } }));

  const noting = { ...worker, abandon: (own) => log.push(own), close: () => log.push('closed') };
  const agent = await standInFor(keyless({ worker: noting }));
  await agent.abandon!(memo);
  await agent.close!();
  expect(log).toEqual(['lock', 'closed']);
});
