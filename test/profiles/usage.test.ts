import { expect, test } from 'vitest';
import type { Turn } from '../../index.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { call, calls, notingTool, serveProfile } from '../support/model.js';
import { never, serveSteps } from '../support/resumable.js';
import { statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';
import { chat, claude, startWireModel } from '../support/wire-model.js';

const spend = (turn: Turn, inputTokens: number) => turn.addUsage({ model: 'm', inputTokens });
const spent = (task) => task.metadata.usage?.inputTokens;

const metricsOf = async ({ url, headers }) => (await fetch(`${url}/metrics`, { headers })).text();

async function loggedUsage({ logged }, msg: string) {
  await expect.poll(() => logged.some((line) => line.msg === msg)).toBe(true);
  const { usage, usageByModel } = logged.findLast((line) => line.msg === msg);
  return { usage, usageByModel };
}

test('cached and reasoning tokens are counted by model, in the task, its log line and /metrics', async () => {
  const usage = {
    prompt_tokens: 10,
    completion_tokens: 5,
    prompt_tokens_details: { cached_tokens: 4 },
    completion_tokens_details: { reasoning_tokens: 3 },
  };
  const server = await startServer((await startWireModel([chat('ok', 'stop', usage)])).profile());
  const { metadata } = await server.send('go');
  const totals = { inputTokens: 10, outputTokens: 5, totalTokens: 15 };
  const details = { cachedInputTokens: 4, cacheWriteTokens: 0, reasoningTokens: 3 };
  const expected = {
    usage: totals,
    usageByModel: { 'openai-compatible:m': { ...totals, ...details } },
  };
  expect(metadata).toMatchObject(expected);
  expect(await loggedUsage(server, 'task completed')).toEqual(expected);
  expect(await metricsOf(server)).toContain(
    'troupe_tokens_total{model="openai-compatible:m",kind="cached_input"} 4',
  );
});

test("Anthropic's cached tokens are part of the input, as every other provider's are", async () => {
  const cache = { cache_read_input_tokens: 20, cache_creation_input_tokens: 300 };
  const model = await startWireModel([claude(['ok'], 'end_turn', cache)]);
  const task = await (
    await startServer(model.profile({ model: 'anthropic:claude-sonnet-4-5' }))
  ).send('go');
  expect(task.metadata.usageByModel['anthropic:claude-sonnet-4-5']).toMatchObject({
    inputTokens: 321,
    cachedInputTokens: 20,
    cacheWriteTokens: 300,
  });
});

test('counting repeats no progress line', async () => {
  const server = await serveProfile({ tools: { act: notingTool().tool } }, [call('act'), 'ok']);
  const events = JSON.stringify(await (await server.stream('go')).all());
  expect(events.match(/Calling act/g)).toHaveLength(1);
});

test('local subagents side by side add to the one count', async () => {
  const run = async (turn: Turn) => {
    for (let n = 0; n < 3; n++) await turn.task().then(() => spend(turn, 100));
    return 'done';
  };
  const subagents = { a: { description: 'a', run }, b: { description: 'b', run } };
  const usage = { prompt_tokens: 1, completion_tokens: 1 };
  const server = await serveProfile({ subagents }, [
    { ...calls(['a', { task: 'x' }], ['b', { task: 'y' }]), usage },
    { content: 'ok', usage },
  ]);
  const task = await server.send('go');
  expect([spent(task), task.metadata.usageByModel.m.inputTokens]).toEqual([602, 600]);
});

test('a task that ends while paused logs all that it had spent', async () => {
  const server = await startServer((turn) => (spend(turn, 2), turn.inputRequired('?')));
  const { id } = await server.send('go');
  await server.send('on', { taskId: id });
  await server.cancel(id);
  expect((await loggedUsage(server, 'task canceled')).usage.inputTokens).toBe(4);
});

test('totals that an earlier release stored are added to', async () => {
  const server = await startServer((turn) => {
    if (turn.memo) return spend(turn, 1);
    turn.setMetadata({ usage: { inputTokens: 10, outputTokens: 3, totalTokens: 13 } });
    return turn.inputRequired('?', true);
  });
  const task = await server.send('on', { taskId: (await server.send('go')).id });
  expect(task.metadata.usage).toEqual({ inputTokens: 11, outputTokens: 3, totalTokens: 14 });
});

test.each([
  [{ inputTokens: 1 }, 'usage.model is required'],
  [{ model: 'm', outputTokens: -1 }, 'usage.outputTokens must be >= 0'],
])('the usage %j fails the task', async (usage: any, why) => {
  const server = await startServer((turn) => turn.addUsage(usage));
  expect(statusText(await server.send('go'))).toContain(why);
});

test('every attempt at a step counts, and a replay adds nothing', async () => {
  const server = await serveSteps(async (turn) => {
    spend(turn, 1000);
    const think = async ({ attempt }) => {
      spend(turn, 1);
      if (attempt === 1) throw new Error('once more');
      if (attempt === 2) await never();
    };
    await turn.step('think', think, { idempotent: true, retries: 1, retryDelayMs: 0 });
    spend(turn, 100);
    await turn.ask('go on', '?');
    spend(turn, 100);
  });
  const { id } = await server.start('go');
  await expect.poll(async () => spent(await server.get(id))).toBe(1002);
  const after = await server.crash();
  await after.reaches(id, 'input_required');
  expect(spent(await after.send('yes', { taskId: id }))).toBe(1203);
  expect(await metricsOf(after)).toContain('troupe_tokens_total{model="m",kind="input"} 201');
});

test('an attempt that has run out of time still counts', async () => {
  const server = await serveSteps(async (turn) => {
    const late = ({ signal }) =>
      new Promise(() => signal.addEventListener('abort', () => spend(turn, 1)));
    await turn.step('think', late, { timeoutMs: 1 }).catch(() => {});
  });
  expect(spent(await server.send('go'))).toBe(1);
});

test('a retry that keeps steps does not count them again', async () => {
  let fails = true;
  const server = await serveSteps(async (turn) => {
    await turn.step('first', () => spend(turn, 10));
    await turn.step('second', () => {
      spend(turn, 1);
      if (fails) throw new Error('no');
    });
  });
  const failed = await server.send('go');
  fails = false;
  const metadata = { [KEEP_STEPS_URI]: { taskId: failed.id } };
  const retry = await server.send('go', { metadata, contextId: failed.contextId });
  expect([spent(failed), spent(retry)]).toEqual([11, 1]);
});
