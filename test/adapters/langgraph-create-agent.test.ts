import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessage, type BaseMessage } from '@langchain/core/messages';
import {
  createAgent,
  createMiddleware,
  humanInTheLoopMiddleware,
  tool,
  toolStrategy,
} from 'langchain';
import { interrupt } from '@langchain/langgraph';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { fromLangGraph } from '../../index.js';
import { dataFor } from '../support/ask-for-data.js';
import { never, serveSteps } from '../support/resumable.js';
import { stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const c = { contextId: 'c' };
const OBJECT = { type: 'object' };

/** Calls its first tool with each number in the caller's first line, and else repeats what it hears. */
class CallingModel extends BaseChatModel {
  #tool = '';

  _llmType() {
    return 'calling';
  }

  override bindTools([first]: any[]) {
    this.#tool = first.name ?? first.function.name;
    return this;
  }

  async _generate(messages: BaseMessage[]) {
    const { type, text } = messages.at(-1)!;
    const numbers = type === 'human' ? (text.split('\n')[0]!.match(/\d+/g) ?? []) : [];
    const tool_calls = numbers.map((n) => ({
      id: `${messages.length}-${n}`,
      name: this.#tool,
      args: { n: Number(n) },
    }));
    const content = numbers.length > 0 ? '' : text;
    return { generations: [{ text: content, message: new AIMessage({ content, tool_calls }) }] };
  }
}

const schema = z.object({ n: z.number() });

const extractor = (afterAgent?: () => any) =>
  createAgent({
    model: new CallingModel({}),
    responseFormat: toolStrategy(schema),
    middleware: afterAgent ? [createMiddleware({ name: 'Last', afterAgent })] : [],
  }).graph;

describe.each([false, true])('with resumable: %s', (resumable) => {
  test("toolStrategy gives each task its own data, and never an earlier one's", async () => {
    const server = await startServer(fromLangGraph(extractor(), { resumable }));
    expect(await dataFor(server, OBJECT, '1', c)).toEqual([{ n: 1 }]);
    expect(await dataFor(server, OBJECT, '2', c)).toEqual([{ n: 2 }]);
    expect(await dataFor(server, OBJECT, 'no number', c)).toBeUndefined();
  });

  test('the data outlasts a pause that comes after it', async () => {
    const graph = extractor(() => void interrupt('Sure?'));
    const server = await startServer(fromLangGraph(graph, { resumable }));
    await dataFor(server, OBJECT, '1');
    const [{ id: taskId }] = (await server.list()).tasks;
    expect((await server.send('sure', { taskId })).artifacts[0].parts[0].data).toEqual({ n: 1 });
  });

  async function reviewed(text: string, interruptMode, review: any = true) {
    const paid: number[] = [];
    const pay = tool(({ n }) => (paid.push(n), 'paid'), { name: 'pay', schema });
    const middleware = [humanInTheLoopMiddleware({ interruptOn: { pay: review }, interruptMode })];
    const { graph } = createAgent({ model: new CallingModel({}), tools: [pay], middleware });
    const server = await startServer(fromLangGraph(graph, { resumable }));
    const task = await server.send(text);
    const answer = (said) =>
      server.send('', {
        taskId: task.id,
        parts: [typeof said === 'string' ? { text: said } : { data: said }],
      });
    return { paid, task, answer };
  }

  describe.each(['batched', 'per_call'])('humanInTheLoopMiddleware, %s', (mode) => {
    test('asks for approval until it has one, and a yes runs the tool', async () => {
      const { paid, task, answer } = await reviewed('5', mode);
      const { data } = task.status.message.parts[1];
      expect(data).toMatchObject({
        type: 'urn:a2a-troupe:approval:v1',
        tool: 'pay',
        arguments: { n: 5 },
      });
      expect(statusText(await answer('perhaps'))).toMatch(/^Run pay/);
      expect(statusText(await answer({ approved: true, id: 'another' }))).toMatch(/^Run pay/);
      expect([stateOf(await answer('yes')), paid]).toEqual(['completed', [5]]);
    });

    test('tells the model of a no', async () => {
      const { paid, answer } = await reviewed('5', mode);
      expect((await answer('no')).artifacts.at(-1).parts[0].text).toContain('rejected');
      expect(paid).toEqual([]);
    });

    test('still takes a decision that is spelled out', async () => {
      const { paid, answer } = await reviewed('5', mode);
      const action = { name: 'pay', args: { n: 4 } };
      const decisions = [{ type: 'edit', editedAction: action }];
      await answer(mode === 'batched' ? { decisions } : { type: 'edit', edited_action: action });
      expect(paid).toEqual([4]);
    });
  });

  test('a batch shows every call that its yes allows', async () => {
    const { paid, task, answer } = await reviewed('5 6', 'batched');
    expect(statusText(task)).toMatch(/"n": 5.*"n": 6/s);
    await answer('yes');
    expect(paid).toEqual([5, 6]);
  });

  test('a no that the middleware does not allow rejects the task', async () => {
    const { answer } = await reviewed('5', 'batched', { allowedDecisions: ['approve'] });
    expect(stateOf(await answer('no'))).toBe('rejected');
  });
});

test('the data outlasts a crash that comes after it', async () => {
  let runs = 0;
  const agent = fromLangGraph(
    extractor(() => (++runs === 1 ? never() : undefined)),
    { resumable: true },
  );
  const server = await serveSteps((turn) => agent.run(turn));
  void dataFor(server, OBJECT, '1').catch(() => {});
  await expect.poll(() => runs).toBe(1);
  const after = await server.crash();
  const [{ id }] = (await after.list()).tasks;
  expect((await after.reaches(id, 'completed')).artifacts[0].parts[0].data).toEqual({ n: 1 });
});
