import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { AIMessage, RemoveMessage, SystemMessage } from '@langchain/core/messages';
import {
  Annotation,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  MessagesDeltaValue,
  MessagesValue,
  REMOVE_ALL_MESSAGES,
  START,
  StateSchema,
  UntrackedValue,
} from '@langchain/langgraph';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { type Agent, approvalRequest, fromLangGraph } from '../../index.js';
import { dataFor } from '../support/ask-for-data.js';
import { troupeServe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { oneNode, say, toolGraph } from '../support/graph.js';
import { brief, resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

const c = { contextId: 'c' };
const lines = (sent: any[]) => sent.map(({ id, kwargs }) => `${id.at(-1)[0]} ${kwargs.content}`);
const lastResult = (task) => task.artifacts.at(-1).parts[0].text;

describe.each([false, true])('with resumable: %s', (resumable) => {
  /** Serves the graph, and shows what each turn found in the session and in its memo. */
  async function serveGraph(graph, options = {}) {
    const agent = fromLangGraph(graph, { resumable });
    const found: { history: any[]; memo: any }[] = [];
    const run: Agent['run'] = async (turn) => {
      found.push({ history: await turn.history(), memo: turn.memo });
      return agent.run(turn);
    };
    return { ...(await startServer({ ...agent, run }, options)), found };
  }

  async function serveTools(compile = {}, options = {}) {
    const noted = { sent: [] as any[], paid: [] as any[] };
    const graph = toolGraph((kind, what) => noted[kind].push(what)).compile(compile);
    return { ...(await serveGraph(graph, options)), ...noted };
  }

  test('tokens stream, a tool is progress, and the result is the last message alone', async () => {
    const server = await serveTools();
    const events = await (await server.stream('look')).all();
    const texts = events.map(({ result }) => result.statusUpdate?.status.message?.parts[0].text);
    expect(texts.filter(Boolean)).toEqual(['Using look']);
    const chunks = events.map(brief).filter((event) => /^[=+]/.test(event));
    expect(chunks.slice(0, -1).join('').replace(/[=+]/g, '')).toBe(
      'One moment.\n\nHeard a receipt',
    );
    expect(chunks.at(-1)).toBe('=Heard a receipt');
  });

  describe('a pause', () => {
    test('leaves no dangling tool call for a task in between, and joins the history after it', async () => {
      const server = await serveTools();
      const paused = await server.send('pay', c);
      await server.send('between', c);
      expect(lines(server.sent.at(-1))).toEqual(['H between']);
      await server.send('yes', { taskId: paused.id });
      await server.cancel((await server.send('pay', c)).id);
      await server.send('last', c);
      expect(lines(server.sent.at(-1)).join()).toBe(
        'H between,A Heard between,H pay,A One moment.,T told yes,A Heard told yes,H last',
      );
    });

    test('does not store the earlier conversation again', async () => {
      const server = await serveTools();
      await server.send('x'.repeat(50_000), c);
      await server.send('yes', { taskId: (await server.send('pay', c)).id });
      expect(JSON.stringify(server.found.at(-1)!.memo).length).toBeLessThan(10_000);
      expect(server.sent.at(-1)[0].kwargs.content).toHaveLength(50_000);
    });

    test.each([false, null, 0, { to: ['a'] }])('asks with data and takes %j', async (data) => {
      const node = () => say(JSON.stringify(interrupt({ sure: '?' })));
      const server = await serveGraph(oneNode(node).compile());
      const { id: taskId, status } = await server.send('go');
      expect(status.message.parts[1].data).toEqual({ sure: '?' });
      const done = await server.send('', { taskId, parts: [{ data }] });
      expect(resultText(done)).toBe(JSON.stringify(data));
    });

    test('asks again when the answer does not fit its responseSchema', async () => {
      const node = () => say(`${interrupt('How many?', { responseSchema: z.number() }) + 1}`);
      const server = await serveGraph(oneNode(node).compile());
      const taskId = (await server.send('go')).id;
      expect(statusText(await server.send('some', { taskId }))).toMatch(/not fit.*number/s);
      expect(resultText(await server.send('41', { taskId }))).toBe('42');
    });

    test('in parallel branches and in a subgraph asks one question at a time', async () => {
      const ran: string[] = [];
      const ask = (name: string) => () => {
        const answers = `${name}=${interrupt(`${name}1`)}${interrupt(`${name}2`)}`;
        ran.push(answers);
        return say(answers);
      };
      const inner = oneNode(() => void ran.push('inner'))
        .addNode('b', ask('b'))
        .addEdge('only', 'b');
      const graph = oneNode(() => void ran.push('plain'))
        .addNode('a', ask('a'))
        .addNode('inner', inner.compile())
        .addEdge(START, 'a')
        .addEdge(START, 'inner');
      const server = await serveGraph(graph.compile());
      let task = await server.send('go');
      for (let asked = 0; asked < 4; asked++) {
        task = await server.send(`<${statusText(task)}>`, { taskId: task.id });
      }
      expect(stateOf(task)).toBe('completed');
      expect(ran.toSorted()).toEqual(['a=<a1><a2>', 'b=<b1><b2>', 'inner', 'plain']);
    });

    test('for approval gives the graph a yes or a no, and asks again for anything else', async () => {
      const node = () => say(JSON.stringify(interrupt(approvalRequest('pay', { amount: 5 }))));
      const server = await serveGraph(oneNode(node).compile());
      const taskId = (await server.send('go')).id;
      expect(statusText(await server.send('perhaps', { taskId }))).toMatch(/^Run pay/);
      expect(resultText(await server.send('No.', { taskId }))).toBe('false');
    });

    test('at a breakpoint goes on only for a yes', async () => {
      const server = await serveTools({ interruptBefore: ['tools'] });
      const paused = await server.send('look');
      expect(statusText(paused)).toMatch(/^Run tools.*"look".*"amount": 5/s);
      expect(stateOf(await server.send('perhaps', { taskId: paused.id }))).toBe('input_required');
      expect(lastResult(await server.send('yes', { taskId: paused.id }))).toBe('Heard a receipt');
      const { id: taskId } = await server.send('look');
      expect(stateOf(await server.send('no', { taskId }))).toBe('rejected');
    });
  });

  describe('the session', () => {
    test('grows only by what each turn adds', async () => {
      const server = await serveTools();
      for (const text of ['look', 'one', 'two', 'three']) await server.send(text, c);
      expect(server.found.map(({ history }) => history.length)).toEqual([0, 4, 6, 8]);
    });

    test("is not shared between principals, even through the graph's own checkpointer", async () => {
      const server = await serveTools({ checkpointer: new MemorySaver() }, { auth: TWO_CALLERS });
      await server.send('private', c);
      await server.bob.send('hello', c);
      expect(lines(server.sent.at(-1))).toEqual(['H hello']);
    });

    test('follows a graph that removes, replaces or summarises messages', async () => {
      const seen: string[] = [];
      const node = ({ messages }) => {
        seen.push(messages.map(({ text }) => text).join());
        const edits = {
          drop: [new RemoveMessage({ id: messages[0].id })],
          edit: [new AIMessage({ id: messages[0].id, content: 'edited' })],
          sum: [new RemoveMessage({ id: REMOVE_ALL_MESSAGES }), new SystemMessage('summary')],
        };
        return { messages: edits[messages.at(-1).text] ?? [] };
      };
      const server = await serveGraph(oneNode(node).compile());
      for (const text of ['a', 'b', 'drop', 'edit', 'sum', 'z']) await server.send(text, c);
      expect(seen.slice(3)).toEqual(['b,drop,edit', 'edited,drop,edit,sum', 'summary,z']);
    });

    test('keeps the other channels, which no reducer sees twice', async () => {
      const State = Annotation.Root({
        ...MessagesAnnotation.spec,
        count: Annotation<number>({ reducer: (a, b) => a + b, default: () => 10 }),
        seen: Annotation<Set<string>>,
      });
      const node = ({ count, seen = new Set(), messages }) => ({
        ...say(`${count} ${[...seen].join('')}`),
        count: 1,
        seen: new Set([...seen, messages.at(-1).text]),
      });
      const server = await serveGraph(oneNode(node, State).compile());
      for (const text of ['a', 'b']) await server.send(text, c);
      expect(resultText(await server.send('c', c))).toBe('12 ab');
    });

    test('keeps messages that are in a delta channel, through a pause too', async () => {
      const State = new StateSchema({ messages: MessagesDeltaValue });
      const graph = oneNode(() => say('first'), State)
        .addNode('ask', ({ messages }: any) => say(`${interrupt('?')}${messages.length}`))
        .addEdge('only', 'ask');
      const server = await serveGraph(graph.compile());
      for (const expected of ['n2', 'n5', 'n8']) {
        const { id: taskId } = await server.send('go', c);
        expect(lastResult(await server.send('n', { taskId }))).toBe(expected);
      }
    });

    test('keeps the memory of a subgraph that has its own', async () => {
      const Inner = Annotation.Root({ ...MessagesAnnotation.spec, calls: Annotation<number> });
      const inner = oneNode(({ calls = 0 }) => ({ calls: calls + 1, ...say(`${calls}`) }), Inner);
      const server = await serveGraph(oneNode(inner.compile({ checkpointer: true })).compile());
      for (const text of ['a', 'b']) await server.send(text, c);
      expect(resultText(await server.send('c', c))).toBe('2');
    });

    test('is unchanged by a node that throws, whose error fails the task', async () => {
      const node = ({ messages }) => {
        if (messages.at(-1).text === 'fail') throw new Error('the till is empty');
        return say(`${messages.length}`);
      };
      const server = await serveGraph(oneNode(node).compile());
      expect(statusText(await server.send('fail', c))).toContain('the till is empty');
      expect(resultText(await server.send('count', c))).toBe('1');
    });
  });

  test('a turn in which the graph says nothing does not repeat its last answer', async () => {
    const node = ({ messages }) => (messages.length === 1 ? say('once') : {});
    const server = await serveGraph(oneNode(node).compile());
    await server.send('a', c);
    const silent = await server.send('b', c);
    expect([stateOf(silent), resultText(silent)]).toEqual(['completed', '']);
  });

  test('cancel aborts the call of the model', async () => {
    const server = await serveTools();
    const { result } = await (await server.stream('hang')).until('=Heard ');
    await server.cancel(result.artifactUpdate.taskId);
    await expect.poll(() => server.sent.at(-1)).toEqual(['aborted']);
  });

  test('images and files reach the graph as content blocks, in later turns too', async () => {
    const seen: unknown[] = [];
    const node = ({ messages }) => void seen.push(messages[0].content);
    const server = await serveGraph(oneNode(node).compile());
    const parts = [
      { text: 'See' },
      { raw: 'AQID', mediaType: 'image/png' },
      { url: 'https://files.test/a.pdf', mediaType: 'application/pdf', filename: 'a.pdf' },
    ];
    await server.send('', { ...c, parts });
    await server.send('And now?', c);
    expect(seen[1]).toEqual(seen[0]);
    expect(seen[0]).toMatchObject([
      { type: 'text', text: 'See' },
      { type: 'image', data: 'AQID', mimeType: 'image/png' },
      { type: 'file', url: 'https://files.test/a.pdf', metadata: { filename: 'a.pdf' } },
    ]);
  });

  test('a node has the turn, and what it gives its writer is progress', async () => {
    const node = (_, { configurable, writer }) => {
      writer('Halfway');
      return say(configurable.turn.principal);
    };
    const server = await serveGraph(oneNode(node).compile(), { auth: TWO_CALLERS });
    const events = await (await server.stream('go')).all();
    expect(JSON.stringify(events)).toContain('"parts":[{"text":"Halfway"}]');
    expect(brief(events.at(-2))).toMatch(/^=\w+:alice$/);
  });

  test('an output schema is asked for in words, and the answer is the data', async () => {
    const node = ({ messages }) =>
      say(`\`\`\`json\n${messages[0].text.includes('"boolean"')}\n\`\`\``);
    const server = await serveGraph(oneNode(node).compile());
    expect(await dataFor(server, { type: 'boolean' })).toEqual([true]);
  });

  test("a graph's structuredResponse is the data for an output schema", async () => {
    const State = Annotation.Root({ ...MessagesAnnotation.spec, structuredResponse: Annotation });
    const node = () => ({ ...say('Here it is'), structuredResponse: { n: 1 } });
    const server = await serveGraph(oneNode(node, State).compile());
    expect(await dataFor(server, { type: 'object' })).toEqual([{ n: 1 }]);
  });

  test("an earlier task's structuredResponse is not the data of one that makes none", async () => {
    const State = Annotation.Root({ ...MessagesAnnotation.spec, structuredResponse: Annotation });
    const node = ({ messages }) =>
      messages.length > 1 ? say('{"n":2}') : { structuredResponse: { n: 1 } };
    const server = await serveGraph(oneNode(node, State).compile());
    await server.send('first', c);
    expect(await dataFor(server, { type: 'object' }, 'second', c)).toEqual([{ n: 2 }]);
  });

  test('the recursion limit ends a graph that loops', async () => {
    let runs = 0;
    const graph = oneNode(() => say(`${++runs}`))
      .addEdge('only', 'only')
      .compile();
    const server = await serveGraph(graph.withConfig({ recursionLimit: 5 }));
    expect(statusText(await server.send('go'))).toContain('Recursion limit of 5');
    expect(runs).toBe(5);
  });

  test('a value that LangGraph does not checkpoint reaches the next node', async () => {
    const State = new StateSchema({ messages: MessagesValue, handle: new UntrackedValue<any>() });
    const graph = oneNode(() => ({ handle: () => 'open' }), State)
      .addNode('use', ({ handle }: any) => say(handle()))
      .addEdge('only', 'use');
    expect(resultText(await (await serveGraph(graph.compile())).send('go'))).toBe('open');
  });
});

describe('after kill -9', () => {
  function stage() {
    const cwd = folder();
    const file = join(ROOT, 'test', 'support', 'graph-agent.ts');
    const noted = (kind: string) =>
      readFileSync(join(cwd, kind), 'utf8')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
    return { noted, start: () => troupeServe([file, '--state-dir', 'state'], { cwd }) };
  }

  test('the model is sent exactly the messages of the turns that completed', async () => {
    const { start, noted } = stage();
    const first = await start();
    await first.send('look', c);
    const { result } = await (await first.stream('hang', c)).until('=Heard ');
    await first.kill('SIGKILL');

    const second = await start();
    expect(stateOf(await second.get(result.artifactUpdate.taskId))).toBe('failed');
    await second.send('again', c);
    const [before, after] = noted('sent').slice(-2);
    expect(after.slice(0, -1)).toEqual(before.slice(0, -1));
    expect(lines(after)).toEqual([
      'H look',
      'A One moment.',
      'T a receipt',
      'A Heard a receipt',
      'H again',
    ]);
    expect(after[1].kwargs).toMatchObject({
      tool_calls: [{ id: 'call-1', name: 'look', args: { amount: 5 } }],
      additional_kwargs: { seal: 'abc' },
    });
    expect(after[2].kwargs.tool_call_id).toBe('call-1');
  });

  test('an interrupt is still waiting, and its answer repeats no finished step', async () => {
    const { start, noted } = stage();
    const first = await start();
    await first.send('hello', c);
    const paused = await first.send('pay', c);
    expect([stateOf(paused), statusText(paused)]).toEqual(['input_required', 'Pay 5?']);
    await first.kill('SIGKILL');

    const second = await start();
    const answer = { taskId: paused.id, messageId: 'once' };
    expect(lastResult(await second.send('yes', answer))).toBe('Heard told yes');
    await second.send('yes', answer);
    expect(noted('paid')).toEqual(['yes']);
    expect(noted('sent').map(lines).slice(1)).toEqual([
      ['H hello', 'A Heard hello', 'H pay'],
      ['H hello', 'A Heard hello', 'H pay', 'A One moment.', 'T told yes'],
    ]);
  });
});

test('what is not a compiled graph with messages is refused at once', () => {
  expect(() => fromLangGraph(oneNode(() => ({})) as any)).toThrow('what compile() returns');
  const other = oneNode(() => ({}), Annotation.Root({ topic: Annotation<string> }));
  expect(() => fromLangGraph(other.compile())).toThrow('whose state has messages');
});

test('the example asks before a large refund, across a restart, and keeps its total', async () => {
  const args = [join(ROOT, 'examples', 'langgraph-refunds.ts'), '--state-dir', folder()];
  const first = await troupeServe(args);
  await first.send('Refund 20', c);
  const { id: taskId } = await first.send('Another refund', c);
  expect(statusText(await first.send('250', { taskId }))).toBe('Refund 250?');
  await first.kill('SIGKILL');
  const second = await troupeServe(args);
  expect(resultText(await second.send('yes', { taskId }))).toContain('250, which makes 270');
});
