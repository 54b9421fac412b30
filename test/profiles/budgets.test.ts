import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessage } from '@langchain/core/messages';
import { FakeListChatModel } from '@langchain/core/utils/testing';
import { describe, expect, test } from 'vitest';
import { acpAgent, connect, fromExecutor, fromLangGraph } from '../../index.js';
import { spender } from '../runtime/budgets.js';
import { codingAgent, serveCodingAgent } from '../support/acp.js';
import { newStateDir } from '../support/files.js';
import { oneNode } from '../support/graph.js';
import { call, notingTool, serveProfile, startModel } from '../support/model.js';
import { SECRET, stateOf, statusText } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

const usage = { prompt_tokens: 50, completion_tokens: 10, total_tokens: 60 };
const STOPPED = ['failed', expect.stringMatching(/daily budget is spent.* 120 of 100 tokens/)];
const endOf = (task) => [stateOf(task), statusText(task)];

class PricedModel extends BaseChatModel {
  calls = 0;

  _llmType() {
    return 'priced';
  }

  override getLsParams() {
    return { ls_provider: 'shop', ls_model_name: 'm', ls_model_type: 'chat' as const };
  }

  async _generate() {
    this.calls++;
    const tokens = { input_tokens: 50, output_tokens: 10, total_tokens: 60 };
    const usage_metadata = { ...tokens, input_token_details: { cache_read: 5 } };
    return {
      generations: [{ text: 'ok', message: new AIMessage({ content: 'ok', usage_metadata }) }],
    };
  }
}

describe.each([false, true])('with resumable: %s', (resumable) => {
  const options = () => ({ tokensPerDay: 100, stateDir: newStateDir() });

  test('a profile stops before the first call past the budget', async () => {
    const replies = [1, 2, 3].map(() => ({ ...call('act'), usage }));
    const fields = { resumable, tools: { act: notingTool().tool } };
    const server = await serveProfile(fields, replies, options());
    expect(endOf(await server.send('go'))).toEqual(STOPPED);
    expect(server.model.requests).toHaveLength(2);
  });

  test("a subagent spends its parent's budget, and its stop is the task's", async () => {
    const child = await startModel([{ ...call('dig'), usage }, 'Gold.']);
    const worker = child.profile({ name: 'worker', resumable, tools: { dig: notingTool().tool } });
    const replies = [{ ...call('worker', { task: 'Dig' }), usage }, 'Rich!'];
    const server = await serveProfile({ resumable, subagents: [worker] }, replies, options());
    expect(endOf(await server.send('go'))).toEqual(STOPPED);
    expect([server.model.requests.length, child.requests.length]).toEqual([1, 1]);
  });

  test('a summary of the history spends it too', async () => {
    const fields = { resumable, history: true, maxHistoryTokens: 100, summarizeHistory: true };
    const replies = ['A', 'Summary', 'B'].map((content) => ({ content, usage }));
    const server = await serveProfile(fields, replies, options());
    await server.send('a'.repeat(1000), { contextId: 'c' });
    expect(endOf(await server.send('b', { contextId: 'c' }))).toEqual(STOPPED);
    expect(server.model.requests).toHaveLength(2);
  });

  test("a graph's models are counted and stopped, even within one node, and its own callbacks stay", async () => {
    const model = new PricedModel({});
    let heard = 0;
    const graph = oneNode(async () => {
      for (let calls = 0; calls < 5; calls++) await model.invoke('again');
      return {};
    })
      .compile()
      .withConfig({ callbacks: [{ handleLLMEnd: () => ++heard }] });
    const task = await (
      await startServer(fromLangGraph(graph, { resumable }), options())
    ).send('go');
    expect([endOf(task), model.calls]).toEqual([STOPPED, 2]);
    expect(task.metadata.usageByModel['shop:m']).toMatchObject({ cachedInputTokens: 10 });
    await expect.poll(() => heard).toBe(2);
  });
});

test('an executor counts and asks through its call context', async () => {
  const executor = {
    cancelTask: async () => {},
    execute: ({ context }) => spender.run({ ...context.state.get('troupe'), text: '9' }) as any,
  };
  const server = await startServer(fromExecutor(executor, { description: 'x' }), {
    tokensPerDay: 100,
  });
  expect(endOf(await server.send('go'))).toEqual(STOPPED);
});

test('a coding agent is not started once the budget is spent', async () => {
  const coder = acpAgent(codingAgent().options);
  const run = (turn) => (turn.addUsage({ model: 'm', inputTokens: 120 }), coder.run(turn));
  expect(endOf(await (await startServer(run, { tokensPerDay: 100 })).send('go'))).toEqual(STOPPED);
});

test.each([
  { inputTokens: 100, outputTokens: 20, cachedReadTokens: 70, totalTokens: 120 },
  {
    inputTokens: 30,
    outputTokens: 20,
    cachedReadTokens: 70,
    thoughtTokens: null,
    totalTokens: 120,
  },
])("a coding agent's figures are counted, with the cache in its input or not: %#", async (used) => {
  const task = await (await serveCodingAgent()).send(`/spend ${JSON.stringify(used)}`);
  expect(Object.values(task.metadata.usageByModel)).toMatchObject([
    { inputTokens: 100, cachedInputTokens: 70, totalTokens: 120 },
  ]);
});

test.each([false, true])(
  "a graph's answer that is canceled as it streams is not free (resumable: %s)",
  async (resumable) => {
    const model = new FakeListChatModel({ responses: ['word '.repeat(400)], sleep: 20 });
    const graph = oneNode(async ({ messages }) => ({ messages: [await model.invoke(messages)] }));
    const server = await startServer(fromLangGraph(graph.compile(), { resumable }), {
      tokensPerDay: 100,
      stateDir: newStateDir(),
    });
    const stream = await server.stream('x'.repeat(1000));
    await stream.until('+r');
    await server.cancel(stream.seen[0].result.task.id);
    await expect.poll(async () => (await server.trySend('more')).reason).toBe('BUDGET_SPENT');
  },
);

test('a principal who is listed twice has one budget', async () => {
  const callers = [
    { principal: 'bob', secret: 'old-secret', tokensPerDay: 100 },
    { principal: 'bob', secret: 'new-secret' },
  ];
  const starting = startServer(spender, { auth: { scheme: 'bearer', callers } });
  await expect(starting).rejects.toThrow('user:bob is listed with two budgets');
});

test('an answer that is canceled as it streams is not free', async () => {
  const model = await startModel(['word '.repeat(400)], { latency: 20 });
  const server = await startServer(model.profile(), { tokensPerDay: 100 });
  const stream = await server.stream('x'.repeat(1000));
  await stream.until('+rd word ');
  await server.cancel(stream.seen[0].result.task.id);
  await expect.poll(async () => (await server.trySend('more')).reason).toBe('BUDGET_SPENT');
});

test("a principal's own budget takes the place of the default, at admission and in the turn", async () => {
  const [alice, bob] = TWO_CALLERS.callers;
  const callers = [
    { ...alice!, tokensPerDay: 100 },
    { ...bob!, tokensPerDay: 0 },
  ];
  const server = await startServer(spender, {
    auth: { scheme: 'bearer', callers },
    tokensPerDay: 1,
  });
  await server.send('1');
  expect(endOf(await server.send('9'))).toEqual(STOPPED);
  expect((await server.bob.trySend('0')).status).toBe(429);
});

test('a spent budget is a 429 until midnight, for that principal alone, and no client waits it out', async () => {
  const server = await startServer(spender, { auth: TWO_CALLERS, tokensPerDay: 40 });
  await server.send('1');
  const { status, headers } = await server.trySend('1');
  const toMidnight = 86_400 - ((Date.now() / 1000) % 86_400);
  expect(status).toBe(429);
  expect(Number(headers.get('retry-after'))).toBeCloseTo(toMidnight, -2);
  expect(stateOf(await server.bob.send('1'))).toBe('completed');
  const auth = { scheme: 'bearer' as const, provider: () => SECRET };
  const remote = connect({ endpoint: server.url, auth, resend: true });
  await expect(remote.invoke('1')).rejects.toMatchObject({ reason: 'BUDGET_SPENT', status: 429 });
  await remote.close();
});
