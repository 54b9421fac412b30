import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { approvalRequest, defineProfile } from '../../index.js';
import { agentFile, codingAgent, serveCodingAgent } from '../support/acp.js';
import { troupeServe } from '../support/command.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const shown = (task) => task.status.message.parts[1].data.arguments;
const plan = ({ cwd }, commands: string) => writeFileSync(join(cwd, 'commands'), commands);

/** A task that has paused at the first of these commands. */
async function paused(commands: string, ...capabilities: string[]) {
  const server = await serveCodingAgent({ permissions: 'ask' }, ...capabilities);
  plan(server, commands);
  const task = await server.send('/run', { contextId: 'c' });
  expect(stateOf(task)).toBe('input_required');
  return { ...server, task, answer: (text: string) => server.send(text, { taskId: task.id }) };
}

test.each(['resume', 'no sessions', 'deaf', 'touchy'])(
  'the caller is shown the call, no process waits, and a yes lets it run (%s)',
  async (capability) => {
    const { task, answer, noted, running } = await paused('ls', capability);
    expect(shown(task)).toEqual({ kind: 'execute', title: 'Shell', input: { command: 'ls' } });
    expect([noted('canceled'), noted('ran'), running()]).toEqual([[true], [], []]);
    expect(resultText(await answer('yes'))).toBe('Finished');
    expect(noted('answered')).toEqual(['ls cancelled', 'ls allow_once']);
  },
);

test('a yes allows the call once', async () => {
  const { answer, noted } = await paused('ls\nls');
  expect(stateOf(await answer('yes'))).toBe('input_required');
  expect(noted('ran')).toEqual(['ls']);
});

test('a yes allows no other call, and is kept for its own', async () => {
  const server = await paused('ls');
  plan(server, 'rm\nls');
  expect(shown(await server.answer('yes')).input).toEqual({ command: 'rm' });
  expect(server.noted('ran')).toEqual([]);
  expect(stateOf(await server.answer('no'))).toBe('completed');
  expect(server.noted('ran')).toEqual(['ls']);
});

test('a yes that was not used ends with its task', async () => {
  const server = await paused('ls', 'resume');
  plan(server, 'rm');
  await server.answer('yes');
  await server.answer('no');
  plan(server, 'ls');
  expect(stateOf(await server.send('/run', { contextId: 'c' }))).toBe('input_required');
});

test('a no is told to the agent, and refuses the call if it is made again', async () => {
  const { answer, noted } = await paused('rm');
  expect(stateOf(await answer('no'))).toBe('completed');
  expect(noted('prompt')[1].at(-1).text).toMatch(/"command":"rm".*refused/s);
  expect(noted('answered')).toEqual(['rm cancelled', 'rm reject_once']);
});

test('anything but a yes or a no asks again, and starts nothing', async () => {
  const { task, answer, noted } = await paused('ls');
  expect((await answer('perhaps')).status.message.parts).toEqual(task.status.message.parts);
  expect(noted('pid')).toHaveLength(1);
});

test('a call that was allowed is not cut off by the pause for one beside it', async () => {
  const { answer, noted } = await paused('ls rm');
  expect(shown(await answer('yes')).input).toEqual({ command: 'rm' });
  expect(noted('ran')).toEqual(['ls']);
});

test('a request that does not say what it is for is denied', async () => {
  const server = await serveCodingAgent({ permissions: 'ask' });
  expect(resultText(await server.send('/vague'))).toBe('reject_once');
});

test("a yes for a subagent does not answer the coding agent's own request", async () => {
  const agent = codingAgent();
  const { description, ...acp } = agent.options;
  const shipper = {
    description: 'Ships',
    run: (turn) => (turn.memo ? 'shipped' : turn.inputRequired(approvalRequest('ship', {}), 1)),
  };
  const server = await startServer(
    defineProfile({ description, acp: { ...acp, permissions: 'ask' }, subagents: { shipper } }),
  );
  plan(agent, 'rm');
  const task = await server.send('/both shipper');
  expect(statusText(task)).toContain('Run ship');
  expect(shown(await server.send('yes', { taskId: task.id })).input).toEqual({ command: 'rm' });
  expect(stateOf(await server.send('yes', { taskId: task.id }))).toBe('completed');
  expect(agent.noted('prompt')[1].at(-1).text).toMatch(/shipped.*allows it/s);
});

test('the answer can come after kill -9', async () => {
  const agent = codingAgent('resume');
  plan(agent, 'ls');
  const cwd = agentFile({ ...agent.options, permissions: 'ask' });
  const first = await troupeServe(['agent.ts', '--state-dir', 'state'], { cwd });
  const { id: taskId } = await first.send('/run');
  await first.kill('SIGKILL');
  const second = await troupeServe(['agent.ts', '--state-dir', 'state'], { cwd });
  expect(stateOf(await second.send('yes', { taskId }))).toBe('completed');
  expect(agent.noted('ran')).toEqual(['ls']);
});
