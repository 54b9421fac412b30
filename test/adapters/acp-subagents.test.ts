import { once } from 'node:events';
import { connect } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { type Agent, approvalRequest, defineProfile } from '../../index.js';
import { UnknownOutcome } from '../../runtime/agents/subagents/subagent.js';
import { codingAgent } from '../support/acp.js';
import { troupeServe } from '../support/command.js';
import { folder, newStateDir } from '../support/files.js';
import { resultText, SECRET, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';
import { serveTeam } from '../support/team.js';

const asked = (task) => task.status.message.parts.map(({ text }) => text).join('\n');
const lastResult = (task) => task.artifacts.at(-1).parts[0].text;

const profileOf = ({ options: { description, ...acp } }: any) => ({ description, acp });

/** A coding agent with two subagents, which do as the one word of their task says. */
function team(...capabilities: string[]) {
  const log: string[] = [];
  const run: Agent['run'] = async (turn) => {
    const { text, memo, signal } = turn;
    log.push(memo ? `${memo as string} got ${text}` : text);
    if (memo) return memo === 'ask' ? `painted ${text}` : `${memo as string} is over`;
    if (text === 'ask') return turn.inputRequired('Which colour?', text);
    if (text === 'deploy') return turn.inputRequired(approvalRequest('ship', { to: 'mars' }), text);
    if (text === 'login') return turn.authRequired('Sign in at the desk', text);
    if (text === 'fail') throw new Error('no paint');
    if (text === 'leak') throw new Error(`no entry with ${SECRET}`);
    if (text === 'lose') throw new UnknownOutcome('the line went dead');
    if (text === 'data') return { schema: turn.outputSchema };
    turn.progress('Sanding');
    if (text === 'wait') await once(signal, 'abort').then(() => log.push('canceled'));
    return `did ${text}`;
  };
  const abandon = (memo) => log.push(`${memo} abandoned`);
  const coder = codingAgent(...capabilities);
  const serve = (options = {}) => {
    const subagents = ['worker', 'other'].map((name) => ({
      name,
      description: `The ${name}`,
      run,
      abandon,
    }));
    return startServer(defineProfile({ ...profileOf(coder), subagents }), options);
  };
  const seenByModel = () => JSON.stringify([coder.noted('prompt'), coder.noted('told')]);
  return { ...coder, log, serve, seenByModel };
}

test("subagents are MCP tools, and a child's progress shows in its parent's", async () => {
  const { serve, noted, running } = team('untidy');
  const server = await serve({ maxConcurrency: 1 });
  const events = await (await server.stream('/delegate worker:doors')).all();
  const texts = events.map(({ result }) => result.statusUpdate?.status.message?.parts[0].text);
  expect(texts).toContain('worker: Sanding');
  expect(noted('told')).toEqual(['did doors']);
  expect(noted('tools')[0]).toMatchObject([
    { name: 'worker', description: expect.stringContaining('The worker') },
    { name: 'other' },
    { name: 'answer_subagent' },
  ]);
  await expect.poll(running).toEqual([]);
});

test('a coding agent is given only the subagents that its caller may use', async () => {
  const coder = codingAgent();
  const open = { description: 'Works', run: () => 'done' };
  const subagents = { worker: open, guarded: { ...open, requireRole: 'writer' } };
  const { carol, bob } = await serveTeam(defineProfile({ ...profileOf(coder), subagents }));
  for (const member of [carol, bob]) await member.invoke('/delegate worker:doors');
  expect(coder.noted('tools').map((tools) => tools.map(({ name }) => name))).toEqual([
    ['worker', 'answer_subagent'],
    ['worker', 'guarded', 'answer_subagent'],
  ]);
});

test.each([
  ['worker:data', '{"schema":{"type":"object"}}'],
  ['worker:fail', 'error: no paint'],
  ['worker:leak', 'error: no entry with [redacted]'],
  ['worker:ask answer:red', 'painted red'],
])('the coding agent that calls %s is told %s', async (calls, told) => {
  const server = await team().serve();
  expect(resultText(await server.send(`/delegate ${calls}`))).toBe(told);
});

test('a child whose question is left unanswered is canceled', async () => {
  const { serve, log } = team();
  expect(resultText(await (await serve()).send('/delegate worker:ask'))).toContain('Which colour?');
  expect(log).toEqual(['ask', 'ask abandoned']);
});

test('a child whose outcome is unknown fails the task, and is not asked again', async () => {
  const { serve, log } = team();
  const task = await (await serve()).send('/delegate worker:lose worker:again');
  expect([stateOf(task), statusText(task), log]).toEqual([
    'failed',
    'the line went dead',
    ['lose'],
  ]);
});

describe('a working child is canceled', () => {
  test('with its parent', async () => {
    const { serve, log } = team();
    const server = await serve();
    const { id } = await server.start('/delegate worker:wait');
    await expect.poll(() => log).toEqual(['wait']);
    await server.cancel(id);
    await expect.poll(() => log).toEqual(['wait', 'canceled']);
  });

  test('when the coding agent dies', async () => {
    const { serve, log, noted } = team();
    const server = await serve();
    const { id } = await server.start('/delegate worker:wait');
    await expect.poll(() => log).toEqual(['wait']);
    process.kill(noted('pid')[0], 'SIGKILL');
    await server.reaches(id, 'failed');
    expect(log).toEqual(['wait', 'canceled']);
  });
});

describe('a request for approval', () => {
  test.each([['resume'], []])(
    'goes to the caller and never to the model, and outlasts a restart (%s)',
    async (...capabilities) => {
      const { serve, log, seenByModel, running } = team(...capabilities);
      const stateDir = newStateDir();
      const first = await serve({ stateDir });
      const paused = await first.send('/delegate worker:deploy');
      expect(stateOf(paused)).toBe('input_required');
      expect(asked(paused)).toMatch(/worker.*Run ship.*mars/s);
      await expect.poll(running).toEqual([]);
      await first.close();

      const second = await serve({ stateDir });
      const taskId = paused.id;
      expect(asked(await second.send('perhaps', { taskId }))).toBe(asked(paused));
      expect(lastResult(await second.send('Approved!', { taskId }))).toContain('deploy is over');
      expect(log).toEqual(['deploy', 'deploy got yes']);
      expect(seenByModel()).not.toMatch(/mars|perhaps|Approved/);
    },
  );

  test('cannot be doubled by calling again, and several are put to the caller in turn', async () => {
    const { serve, log, noted } = team('resume');
    const server = await serve();
    const { id: taskId } = await server.send('/delegate worker:deploy worker:deploy other:deploy');
    expect(asked(await server.send('no', { taskId }))).toContain('other');
    expect(noted('prompt')).toHaveLength(1);
    expect(lastResult(await server.send('yes', { taskId }))).toMatch(/worker.*other/s);
    expect(log).toEqual(['deploy', 'deploy', 'deploy got no', 'deploy got yes']);
  });
});

test('a request for authorisation goes to the caller, whose credential no model sees', async () => {
  const { serve, log, seenByModel } = team();
  const server = await serve();
  const paused = await server.send('/delegate worker:login', { contextId: 'c' });
  expect([stateOf(paused), asked(paused)]).toEqual([
    'auth_required',
    expect.stringContaining('Sign in at the desk'),
  ]);
  expect(stateOf(await server.send('hunter2', { taskId: paused.id }))).toBe('completed');
  await server.send('/say later', { contextId: 'c' });
  expect(log).toEqual(['login', 'login got hunter2']);
  expect(seenByModel()).not.toMatch(/hunter2|desk/);
});

test("the tools' port answers only to its token, and closes with the turn", async () => {
  const { serve, log, noted, running } = team('untidy');
  const server = await serve();
  const { id } = await server.start('/delegate worker:wait');
  await expect.poll(() => log).toEqual(['wait']);
  const { TROUPE_MCP_PORT: port, TROUPE_MCP_TOKEN: token } = noted('env')[0];
  const ping = (shown: string) => {
    const socket = connect(Number(port), '127.0.0.1');
    socket.write(`${shown}{"jsonrpc":"2.0","id":1,"method":"ping"}\n`);
    return socket;
  };
  expect(String(await once(ping(token), 'data'))).toContain('"result"');
  expect(await readText(ping('0'.repeat(token.length))).catch(() => '')).toBe('');

  await server.cancel(id);
  await expect.poll(running).toEqual([]);
  await expect
    .poll(() => readText(ping(token).end()).catch(({ code }) => code))
    .toBe('ECONNREFUSED');
});

test('two subagents of one name are refused before anything is served', async () => {
  const twin = { name: 'twin', description: 'Either', run() {} };
  const profile = defineProfile({ ...profileOf(codingAgent()), subagents: [twin, twin] });
  await expect(startServer(profile)).rejects.toThrow('two tools would be called twin');
});

test('a profile file gives a coding agent its subagents, another coding agent among them', async () => {
  const profiles = {
    lead: { ...profileOf(codingAgent()), subagents: ['junior'] },
    junior: profileOf(codingAgent()),
  };
  const cwd = folder({ 'team.json': JSON.stringify({ profiles, export: ['lead'] }) });
  const server = await troupeServe(['team.json'], { cwd });
  expect(resultText(await server.send('/delegate junior:/work'))).toBe('Let me look.\n\nDone.');
});
