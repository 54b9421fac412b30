import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  Annotation,
  interrupt,
  MessagesAnnotation,
  MessagesDeltaValue,
  Send,
  START,
  StateGraph,
  StateSchema,
} from '@langchain/langgraph';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fromLangGraph, type Turn } from '../../index.js';
import { applyDelta, deltaOf } from '../../runtime/agents/langgraph/delta.js';
import { troupeServe } from '../support/command.js';
import { runs } from '../support/depth.js';
import { folder, ROOT } from '../support/files.js';
import { oneNode, say } from '../support/graph.js';
import { remoteAt } from '../support/remote.js';
import { never, serveSteps } from '../support/resumable.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';

const c = { contextId: 'c' };
const lastResult = (task) => task.artifacts.at(-1).parts[0].text;
const runOf = (graph) => {
  const agent = fromLangGraph(graph, { resumable: true });
  return (turn: Turn) => agent.run(turn);
};
const chain = (nodes: Record<string, any>, state: any = MessagesAnnotation) =>
  new StateGraph(state).addSequence(nodes).addEdge(START, Object.keys(nodes)[0]!) as any;
const recap = ({ messages }) => say(messages.map(({ text }) => text).join());

/** Returns the id of a new attempt that keeps the steps of this task. */
async function retry({ url, list }, { id }) {
  await remoteAt(url)
    .retryTask(id, { keepSteps: true })
    .catch(() => {});
  return (await list()).tasks[0].id;
}

/** Nodes that note each run. One that `hangs` does so the first time, until `crashIn` ends it. */
function script() {
  const ran: string[] = [];
  const node = (name: string) => () => (ran.push(name), say(name));
  const hangs =
    (name: string, then: (...args: any[]) => unknown = () => say(name)) =>
    (...args) =>
      ran.push(name) === ran.indexOf(name) + 1 ? never() : then(...args);
  async function crashIn(name: string, server: Awaited<ReturnType<typeof serveSteps>>, next?) {
    await expect.poll(() => ran).toContain(name);
    return server.crash(next);
  }
  return { ran, node, hangs, crashIn };
}

test.each([
  ['first', 'first first second in1 in2 last'],
  ['second', 'first second second in1 in2 last'],
  ['in1', 'first second in1 in1 in2 last'],
  ['in2', 'first second in1 in2 in1 in2 last'],
  ['last', 'first second in1 in2 last last'],
])('after kill -9 in %s, the nodes have run as %s, and each is told once', async (node, ran) => {
  const how = { cwd: folder(), env: { KILL_IN: node } };
  const args = [join(ROOT, 'test', 'support', 'graph-killed.ts'), '--state-dir', 'state.d'];
  const noted = (kind: string) => readFileSync(join(how.cwd, kind), 'utf8').trim().split('\n');
  const first = await troupeServe(args, how);
  void first.start('go').catch(() => {});
  expect((await first.ended).signal).toBe('SIGKILL');

  const second = await troupeServe(args, how);
  const [{ id }] = (await second.list()).tasks;
  expect(resultText(await second.reaches(id, 'completed'))).toBe('Heard last');
  const said = ['first', 'second', 'in1', 'in2', 'last'].map((name) => `Heard ${name}`);
  expect(noted('ran').join(' ').replaceAll('"', '')).toBe(ran);
  expect(noted('streamed')).toEqual([JSON.stringify(said.join('\n\n'))]);
  expect(noted('state')).toEqual([JSON.stringify(['go', ...said.slice(0, -1)])]);
});

test.each([
  ['plain', MessagesAnnotation],
  ['delta', new StateSchema({ messages: MessagesDeltaValue })],
])('what parallel nodes wrote to a %s channel is kept once, in order', async (_, state) => {
  const { ran, node, hangs, crashIn } = script();
  const graph = chain({ a: node('a') }, state)
    .addNode('each', ({ n }) => node(n)())
    .addSequence({ b: node('b'), z: hangs('z', recap) })
    .addConditionalEdges('a', () => ['1', '2', '3', '4', '5'].map((n) => new Send('each', { n })))
    .addEdge('each', 'b');
  const server = await serveSteps(runOf(graph.compile()));
  const { id } = await server.start('go');
  const after = await crashIn('z', server);
  expect(resultText(await after.reaches(id, 'completed'))).toBe('go,a,1,2,3,4,5,b');
  expect(ran.join('')).toBe('a12345bzz');
});

test('a superstep that was cut off runs again whole', async () => {
  const { ran, node, hangs, crashIn } = script();
  const graph = chain({ a: node('a'), b: node('b'), end: recap })
    .addNode('c', hangs('c'))
    .addEdge('a', 'c');
  const server = await serveSteps(runOf(graph.compile()));
  const { id } = await server.start('go');
  expect(resultText(await (await crashIn('c', server)).reaches(id, 'completed'))).toBe('go,a,b,c');
  expect(ran.join('')).toBe('abcbc');
});

test.each(['asks', 'after'])('an answer outlasts a crash in the node %s', async (where) => {
  const { hangs, crashIn } = script();
  const at = (name: string, then) => (name === where ? hangs(name, then) : then);
  const tell = at('asks', say);
  const graph = chain({ asks: () => tell(interrupt('Which?')), after: at('after', recap) });
  const server = await serveSteps(runOf(graph.compile()));
  const { id: taskId } = await server.send('go');
  await server.start('red', { taskId });
  const after = await crashIn(where, server);
  expect(lastResult(await after.reaches(taskId, 'completed'))).toBe('go,red');
});

test.each([{ interruptBefore: ['pay'] }, { interruptAfter: ['a'] }])(
  'a start from a kept superstep does not pass %j',
  async (breakpoint) => {
    const { ran, node, hangs, crashIn } = script();
    const graph = chain({ a: node('a'), pay: hangs('pay') });
    const server = await serveSteps(runOf(graph.compile()));
    const { id: taskId } = await server.start('go');
    const after = await crashIn('pay', server, runOf(graph.compile(breakpoint)));
    await after.reaches(taskId, 'input_required');
    expect(ran).toEqual(['a', 'pay']);
    expect(stateOf(await after.send('yes', { taskId }))).toBe('completed');
  },
);

test('a subgraph with its own memory takes its input after a crash', async () => {
  const { node, hangs, crashIn } = script();
  const Inner = Annotation.Root({ ...MessagesAnnotation.spec, calls: Annotation<number> });
  const count = (calls: number) => ({ calls: calls + 1, ...say(`${calls}`) });
  const again = hangs('again', count);
  const inner = oneNode(({ calls }) => (calls ? again(calls) : count(0)), Inner);
  const graph = chain({ a: node('a'), inner: inner.compile({ checkpointer: true }) });
  const server = await serveSteps(runOf(graph.compile()));
  await server.send('one', c);
  const { id } = await server.start('two', c);
  expect(resultText(await (await crashIn('again', server)).reaches(id, 'completed'))).toBe('1');
});

test('the recursion limit counts the supersteps from before a crash', async () => {
  const { hangs, crashIn } = script();
  const seen: number[] = [];
  const third = hangs('third');
  const node = ({ messages }) => (
    seen.push(messages.length),
    messages.length === 3 ? third() : say('.')
  );
  const graph = oneNode(node).addEdge('only', 'only').compile().withConfig({ recursionLimit: 5 });
  const server = await serveSteps(runOf(graph));
  const { id } = await server.start('go');
  const failed = await (await crashIn('third', server)).reaches(id, 'failed');
  expect(statusText(failed)).toContain('Recursion limit of 5');
  expect(seen).toEqual([1, 2, 3, 3, 4, 5]);
});

test('a node that is always cut off is given up on', async () => {
  let runs = 0;
  const graph = chain({ a: () => say('a'), b: () => (runs++, never()) });
  let server = await serveSteps(runOf(graph.compile()), { maxRecoveries: 2 });
  const { id } = await server.start('go');
  for (let crashes = 0; crashes < 3; crashes++) {
    await expect.poll(() => runs).toBe(crashes + 1);
    server = await server.crash();
  }
  await server.reaches(id, 'failed');
});

test('a deploy lets the superstep finish, and the new graph goes on', async () => {
  const { ran, node } = script();
  const slow = async (_, { configurable: { turn } }) => {
    ran.push('slow');
    while (
      await fetch(`${server.url}/readyz`).then(
        ({ ok }) => ok,
        () => false,
      )
    )
      await turn.task();
    return say('slow');
  };
  const server = await serveSteps(runOf(chain({ slow, end: node('old') }).compile()));
  const { id } = await server.start('go');
  await expect.poll(() => ran).toEqual(['slow']);
  const after = await server.redeploy(runOf(chain({ slow, end: recap }).compile()));
  expect(resultText(await after.reaches(id, 'completed'))).toBe('go,slow');
  expect(ran).toEqual(['slow']);
});

test.each(['a', 'b'])('a deploy that takes away the node %s fails the task', async (gone) => {
  const { node, hangs, crashIn } = script();
  const nodes = { a: node('a'), b: hangs('b') };
  const server = await serveSteps(runOf(chain(nodes).compile()));
  const { id } = await server.start('go');
  const { [gone]: _, ...left } = nodes as any;
  const after = await crashIn('b', server, runOf(chain(left).compile()));
  expect(statusText(await after.reaches(id, 'failed'))).toContain(`the node "${gone}"`);
});

test('what a later node does with the turn belongs to its own superstep', async () => {
  const { node, hangs, crashIn } = script();
  const keep = async (_, { configurable: { turn } }) => {
    await turn.sessionArtifacts.store('x');
  };
  const count = async (_, { configurable: { turn } }) =>
    say(`${(await turn.sessionArtifacts.list()).length}`);
  const server = await serveSteps(
    runOf(chain({ a: node('a'), keep, z: hangs('z', count) }).compile()),
  );
  const { id } = await server.start('go');
  expect(resultText(await (await crashIn('z', server)).reaches(id, 'completed'))).toBe('1');
});

test('a retry that keeps its steps goes on from the node that failed', async () => {
  const { ran, node } = script();
  const b = (state) => {
    if (ran.push('b') === 2) throw new Error('not now');
    return recap(state);
  };
  const server = await serveSteps(runOf(chain({ a: node('a'), b }).compile()));
  const failed = await server.send('go', c);
  await server.send('between', c);
  const id = await retry(server, failed);
  expect(resultText(await server.get(id))).toBe('go,a');
  expect(ran.join('')).toBe('ababb');
});

test.each([
  ['red', ['red']],
  ['blue', ['red', 'blue']],
])('a retry that is answered %s has painted %j', async (colour, expected) => {
  const painted: string[] = [];
  let isBroken = true;
  const graph = chain({
    paint: () => void painted.push(interrupt('Which?')),
    dry: () => (isBroken ? Promise.reject(new Error('not now')) : {}),
  });
  const server = await serveSteps(runOf(graph.compile()));
  const failed = await server.send('red', { taskId: (await server.send('go')).id });
  isBroken = false;
  const done = await server.send(colour, { taskId: await retry(server, failed) });
  expect([stateOf(done), painted]).toEqual(['completed', expected]);
});

test.each([
  ['turn.state was changed', (turn) => void (turn.state.seen = true)],
  ['steps do not nest', (turn) => turn.sleep('nap', 1)],
])('a later node that misuses the turn fails the task with "%s"', async (problem, misuse) => {
  const b = (_, { configurable }) => misuse(configurable.turn);
  const server = await serveSteps(runOf(chain({ a: () => say('a'), b }).compile()));
  expect(statusText(await server.send('go'))).toContain(problem);
});

test('a step records what its superstep added, not the state', async () => {
  const filler = (n: number) => Array.from({ length: 500 }, (_, i) => Math.sin(n * 500 + i)).join();
  const write = ({ messages }) => say(filler(messages.length));
  const graph = chain({ a: write, inner: oneNode(write).compile() }).addConditionalEdges(
    'inner',
    ({ messages }) => (messages.length % 11 === 0 ? [] : 'a'),
  );
  // A message is 10 KB, and the state grows to twenty of them.
  const server = await serveSteps(runOf(graph.compile()), { maxStepBytes: 16_000 });
  for (const text of ['one', 'two']) expect(stateOf(await server.send(text, c))).toBe('completed');
});

test('a delta gives back the text that it was made for', () => {
  const pieces = fc.array(fc.string({ unit: 'binary', maxLength: 80, size: 'max' }), {
    minLength: 1,
  });
  const order = fc.array(fc.nat());
  fc.assert(
    fc.property(pieces, order, order, (texts, ...orders) => {
      const [before, after] = orders.map((ns) => ns.map((n) => texts[n % texts.length]).join(''));
      const stored = JSON.parse(JSON.stringify(deltaOf(before!, after!)));
      expect(applyDelta(before!, stored)).toBe(after);
    }),
    runs(100, 10_000),
  );
});
