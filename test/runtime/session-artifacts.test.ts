import { expect, test } from 'vitest';
import type { SessionArtifacts } from '../../index.js';
import { damageWhileServed, newStateDir } from '../support/files.js';
import { stateOf, statusText } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

const HOUR = 3_600_000;

/** An agent that runs whatever step the test hands it. A step's error comes back as its message. */
function stepper() {
  let step: (artifacts: SessionArtifacts) => unknown;
  let result: any;
  return {
    description: 'Runs steps',
    async run(turn) {
      result = await Promise.resolve(step(turn.sessionArtifacts)).catch((error) => error.message);
      if (turn.text === 'throw') throw new Error('rolled back');
    },
    async via(client, next: typeof step, { text = '', contextId = 'c' } = {}) {
      step = next;
      this.task = await client.send(text, { contextId });
      return result;
    },
    task: undefined as any,
  };
}

test('text, bytes and JSON come back after a restart, to their own principal and session only', async () => {
  const [agent, options] = [stepper(), { stateDir: newStateDir(), auth: TWO_CALLERS }];
  const values = ['é'.repeat(300_000), Buffer.from([0, 255]), { a: [1] }, ''];
  const first = await startServer(agent, options);
  const references = await agent.via(first, ({ store }) =>
    Promise.all(values.map((value) => store(value))),
  );
  await first.close();

  const server = await startServer(agent, options);
  const loadAll = ({ load }) => Promise.all(references.map(({ id }) => load(id)));
  expect(await agent.via(server, loadAll)).toEqual(values);
  expect(await agent.via(server, ({ list }) => list())).toEqual(references);
  expect(await agent.via(server.bob, loadAll)).toContain('is not in this session');
  expect(await agent.via(server, loadAll, { contextId: 'other' })).toContain(
    'is not in this session',
  );
  expect(await agent.via(server, ({ store }) => store(new Map()))).toContain('is not JSON');
});

test('a piece is read by offset, pointer or literal search, and passages by rank', async () => {
  const agent = stepper();
  const server = await startServer(agent);
  const log = `${'the usual noise\n'.repeat(9000)}the reactor (a.b) is melting\n${'the reactor hums\n'.repeat(500)}`;
  const { id } = await agent.via(server, ({ store }) => store({ 'a/b': [log] }));
  const read = (options) => agent.via(server, (artifacts) => artifacts.read(id, options));
  const pointer = '/a~1b/0';
  expect(await read({ offset: 1, length: 5 })).toMatchObject({ text: '"a/b"', nextOffset: 6 });
  expect(await read({ pointer, offset: log.length - 5 })).toEqual({
    text: 'hums\n',
    offset: log.length - 5,
    totalLength: log.length,
  });
  expect((await read({ length: 1e9 })).text).toHaveLength(16_000);
  expect((await read({ pointer, search: '(a.b)' })).matches).toMatchObject([
    { offset: log.indexOf('(a.b)') },
  ]);
  expect(await read({ search: 'noise' })).toMatchObject({
    matches: { length: 20 },
    nextOffset: expect.any(Number),
  });
  expect(await read({ pointer: '/constructor' })).toContain('names nothing');
  expect(await read({ offset: -1 })).toContain('offset must be');
  const [best] = await agent.via(server, ({ query }) => query(id, 'Reactor melting?'));
  expect(best.text).toContain('is melting');
});

test('a store and a release roll back with their turn, and a release leaves its reason', async () => {
  const agent = stepper();
  const rig = await startRuntime(agent);
  const { id } = await agent.via(rig, ({ store }) => store('kept'));
  await agent.via(rig, ({ store, release }) => Promise.all([store('lost'), release(id)]), {
    text: 'throw',
  });
  expect(await agent.via(rig, ({ list }) => list())).toMatchObject([{ id }]);

  await agent.via(rig, ({ release }) => release(id));
  expect(await agent.via(rig, ({ read }) => read(id))).toContain('was released');
  expect(
    await rig.store.sessions.payload({ principal: 'user:alice', contextId: 'c' }, id),
  ).toBeUndefined();
});

test('use puts off the idle limit but not the end of life, and an idle session is swept', async () => {
  const agent = stepper();
  const rig = await startRuntime(agent, { artifactIdleTimeoutMs: HOUR / 2 });
  const [used, unused] = await agent.via(rig, ({ store }) =>
    Promise.all([store('used'), store('unused')]),
  );
  const load = ({ id }) => agent.via(rig, (artifacts) => artifacts.load(id));
  for (let third = 1; third < 3; third++) {
    rig.clock.advance(HOUR / 3);
    expect(await load(used)).toBe('used');
  }
  expect(await load(unused)).toContain('has expired');
  const stored = () => rig.store.sessions.artifacts({ principal: 'user:alice', contextId: 'c' });
  expect(await stored()).toHaveLength(1);
  rig.clock.advance(HOUR / 3);
  await expect.poll(() => (rig.clock.advance(60_000), stored())).toEqual([]);
  expect(await load(used)).toContain('has expired');
});

test('a restart with a longer lifetime does not extend a deadline', async () => {
  const [agent, stateDir] = [stepper(), newStateDir()];
  const first = await startServer(agent, { stateDir, artifactLifetimeMs: 1 });
  const { id } = await agent.via(first, ({ store }) => store('brief'));
  await first.close();
  expect(await agent.via(await startServer(agent, { stateDir }), ({ load }) => load(id))).toContain(
    'has expired',
  );
});

test('the quotas hold for calls made side by side, and a release makes room', async () => {
  const agent = stepper();
  const server = await startServer(agent, { maxSessionArtifacts: 2, maxSessionArtifactBytes: 10 });
  const storing = (...texts: string[]) =>
    agent.via(server, ({ store }) => Promise.all(texts.map((text) => store(text))));
  expect(await storing('123456', '123456')).toContain('--max-session-artifact-bytes (10)');
  expect(await storing('1', '2')).toContain('--max-session-artifacts (2)');
  await agent.via(server, async ({ list, release }) => release((await list())[0]!.id));
  expect(await storing('123456789')).toMatchObject([{ bytes: 9 }]);
});

test('a damaged payload fails the task, though the agent catches the error', async () => {
  const [agent, stateDir] = [stepper(), newStateDir()];
  const first = await startServer(agent, { stateDir });
  const { id } = await agent.via(first, ({ store }) => store('aaa'.repeat(100)));
  damageWhileServed(stateDir, 'YWFhYWFh', 'YWFhYWFi');

  await agent.via(first, ({ load }) => load(id));
  expect([stateOf(agent.task), statusText(agent.task)]).toEqual([
    'failed',
    expect.stringContaining('damaged'),
  ]);
});
