import { AgentEvent } from '@a2a-js/sdk/server';
import { TaskStatusUpdateEvent } from '@a2a-js/sdk';
import { describe, expect, test } from 'vitest';
import { type Agent, defineProfile, fromExecutor } from '../../index.js';
import { UnknownOutcome } from '../../runtime/agents/subagents/subagent.js';
import { codingAgent } from '../support/acp.js';
import { contentsOf, newStateDir } from '../support/files.js';
import { answerWith, call, calls, serveProfile, startModel } from '../support/model.js';
import { SECRET, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const TOKEN = 'token-123';

const delegate = () => call('worker', { task: 'Do it' });

/** A child that asks for authorisation, and then does this with the answer. */
const signingIn = (then: Agent['run']): Agent => ({
  description: 'Works',
  run: (turn) => (turn.memo ? then(turn) : turn.authRequired('Sign in', 'asked')),
});

const askingAgain = () =>
  signingIn((turn) => turn.authRequired(`Once more: ${turn.text === TOKEN}`, 'asked'));

const quoting = () =>
  signingIn(({ text }) => {
    throw new Error(`no entry with ${text}`);
  });

async function remoteOf(agent: Agent) {
  const { url } = await startServer(agent);
  const auth = { scheme: 'bearer', provider: () => SECRET };
  return defineProfile({ description: 'Works', a2a: { endpoint: url, auth } });
}

const bytesIn = (stateDir: string) =>
  contentsOf(stateDir)
    .map(({ bytes }) => bytes)
    .join('');

/** Has the host program answer a model profile's pause. `leaks` is all that must not hold the answer. */
async function resumed(worker: object, replies: any[], state: string, token = TOKEN) {
  const stateDir = newStateDir();
  const profile = { subagents: { worker }, history: true };
  const server = await serveProfile(profile, [delegate(), ...replies], { stateDir });
  const paused = await server.send('go');
  expect(stateOf(paused)).toBe('auth_required');
  await server.resume(paused.id, token);
  const task = await server.reaches(paused.id, state);
  await server.close();
  const stored = bytesIn(stateDir);
  expect(stored).toContain('Sign in');
  const leaks = stored + JSON.stringify([task, server.model.requests, server.logged]);
  return { task, told: server.model.sent().at(-1), holds: (text: string) => leaks.includes(text) };
}

describe('a credential is nowhere on disk when its child pauses again', () => {
  test('a hand-written child', async () => {
    const { task, holds } = await resumed(askingAgain(), [], 'auth_required');
    expect([statusText(task), holds(TOKEN)]).toEqual(['worker: Once more: true', false]);
  });

  test('a grandchild', async () => {
    const middle = await startModel([delegate()]);
    const worker = middle.profile({ subagents: { worker: askingAgain() } });
    const { task, holds } = await resumed(worker, [], 'auth_required');
    expect([statusText(task), holds(TOKEN)]).toEqual(['worker: worker: Once more: true', false]);
  });

  test('an executor', async () => {
    const executor = {
      async execute({ taskId, contextId, userMessage }, bus) {
        const text = `Sign in: ${JSON.stringify(userMessage).includes(TOKEN)}`;
        const message = { messageId: 'm', role: 'ROLE_AGENT', parts: [{ text }] };
        const status = { state: 'TASK_STATE_AUTH_REQUIRED', message };
        const update = TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status });
        bus.publish(AgentEvent.statusUpdate(update));
      },
      async cancelTask() {},
    };
    const worker = fromExecutor(executor, { description: 'Works' });
    const { task, holds } = await resumed(worker, [], 'auth_required');
    expect([statusText(task), holds(TOKEN)]).toEqual(['worker: Sign in: true', false]);
  });
});

describe('an error that quotes a credential reaches no model, history or log with it', () => {
  test.each([
    ["a local child's", quoting, 'tool: no entry with [redacted]'],
    [
      "a local child's refusal",
      () => signingIn((turn) => turn.reject(`not with ${turn.text}`)),
      'tool: it declined: not with [redacted]',
    ],
    ["a remote child's", () => remoteOf(quoting()), 'failed: no entry with [redacted]'],
  ])('%s', async (_, worker, words) => {
    const { told, holds } = await resumed(await worker(), ['Sorry.'], 'completed');
    expect([told, holds(TOKEN)]).toEqual([expect.stringContaining(words), false]);
  });

  test("a remote child's that is cut short in the middle of the credential", async () => {
    const long = TOKEN.repeat(300);
    const { told, holds } = await resumed(await remoteOf(quoting()), ['Sorry.'], 'completed', long);
    expect([told, holds(TOKEN)]).toEqual([expect.stringMatching(/with \[redacted\]$/), false]);
  });

  test('one that quotes a single line of it', async () => {
    const worker = signingIn(({ text }) => Promise.reject(new Error(text.split('\n')[1])));
    const { told, holds } = await resumed(worker, ['Sorry.'], 'completed', `alice\n${TOKEN}`);
    expect([told, holds(TOKEN)]).toEqual(['tool: [redacted]', false]);
  });

  test('one that comes later in the same turn', async () => {
    let kept = '';
    const worker = signingIn((turn) => {
      if (kept) throw new Error(`no entry with ${kept}`);
      kept = turn.text;
      return turn.inputRequired('Which door?', 'asked');
    });
    const { told, holds } = await resumed(worker, [answerWith('Red'), 'Sorry.'], 'completed');
    expect([told, holds(TOKEN)]).toEqual(['tool: no entry with [redacted]', false]);
  });

  test("a grandchild's, while the child between them waits on another", async () => {
    const middle = await startModel([calls(['worker', { task: 'a' }], ['worker', { task: 'b' }])]);
    const worker = middle.profile({ subagents: { worker: quoting() } });
    const { holds } = await resumed(worker, [], 'auth_required');
    expect([holds('no entry with [redacted]'), holds(TOKEN)]).toEqual([true, false]);
  });

  test('one that fails the task', async () => {
    const worker = signingIn(({ text }) => Promise.reject(new UnknownOutcome(`lost ${text}`)));
    const { task, holds } = await resumed(worker, [], 'failed');
    expect([statusText(task), holds(TOKEN)]).toEqual(['lost [redacted]', false]);
  });

  test("as a coding agent's news, in its memo, its prompt and its history", async () => {
    const { options, noted } = codingAgent();
    const { description, ...acp } = options;
    const stateDir = newStateDir();
    const subagents = { worker: quoting(), other: signingIn(() => 'In.') };
    const server = await startServer(defineProfile({ description, acp, subagents }), { stateDir });
    const { id } = await server.send('/delegate worker:a other:b');
    await server.resume(id, TOKEN);
    await server.reaches(id, 'auth_required');
    await server.resume(id);
    await server.reaches(id, 'completed');
    await server.close();
    for (const seen of [bytesIn(stateDir), JSON.stringify(noted('prompt'))]) {
      const found = ['no entry with [redacted]', TOKEN].map((text) => seen.includes(text));
      expect(found).toEqual([true, false]);
    }
  });
});

test('a short answer such as "ok" is no credential, and garbles no error', async () => {
  const worker = signingIn(() => Promise.reject(new Error('it broke')));
  expect((await resumed(worker, ['Sorry.'], 'completed', 'ok')).told).toBe('tool: it broke');
});
