import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { TASK_STATES } from '../../machines/protocol/a2a.js';
import { KeyedStore } from '../../storage/keyed/keyed-store.js';
import { LmdbKeyspace } from '../../storage/lmdb/keyspace.js';
import { MemoryKeyspace } from '../../storage/keyed/memory.js';
import { CommitRefused, NoRoom } from '../../storage/store.js';
import { folder } from '../support/files.js';

const ROOMY = {
  maxTasks: 1000,
  maxTasksPerPrincipal: 1000,
  maxSessions: 1000,
  maxOrphanReceipts: 1000,
  isNeeded: () => false,
  now: () => 5000,
};
const ALICE = { principal: 'alice', contextId: 'c' };

const inMemory = async () => new MemoryKeyspace();
const onDisk = () => LmdbKeyspace.open(folder());

/** A short task is stored in one row, and a long one in many. */
describe.each([
  ['memory, with short tasks', inMemory, 100],
  ['memory, with long tasks', inMemory, 100_000],
  ['LMDB, with short tasks', onDisk, 100],
  ['LMDB, with long tasks', onDisk, 100_000],
])('the Store contract, in %s', (_, openKeyspace, logBytes) => {
  async function open(bounds = {}) {
    const keyspace = await openKeyspace();
    const store = new KeyedStore(keyspace);
    onTestFinished(() => store.close());
    let time = 0;
    /** Commits a status, and any further events, on top of the stored task. */
    async function put(
      taskId: string,
      state: string,
      { task = {}, events = [], now = ROOMY.now, ...rest }: any = {},
    ) {
      const stored = await store.task(taskId);
      const status = { state: `TASK_STATE_${state.toUpperCase()}` };
      const lastStatus = (stored?.lastEvent ?? 0) + 1;
      const head = {
        ...status,
        statusAt: ++time,
        logBytes,
        lastStatus,
        lastEvent: lastStatus + events.length,
      };
      const commit = { task: { ...ALICE, ...stored, taskId, ...head, ...task }, ...rest };
      await store.commit(
        { ...commit, events: [{ status }, ...events] },
        { ...ROOMY, ...bounds, now },
      );
    }
    const ids = async (query = {}) =>
      (await store.listTasks({ states: TASK_STATES, order: 'oldest', limit: 99, ...query })).map(
        ({ taskId }) => taskId,
      );
    return { store, keyspace, put, ids, rows: () => [...keyspace.keys({ from: '!', to: '~' })] };
  }
  const remembering = (...remembered: unknown[]) => ({ remembered, historyBytes: 1 });

  test('a stale revision is refused', async () => {
    const { put, store } = await open();
    await put('t', 'working');
    await expect(put('t', 'completed', { task: { lastEvent: 1 } })).rejects.toThrow(CommitRefused);
    expect((await store.task('t'))?.state).toBe('TASK_STATE_WORKING');
  });

  test('a terminal task never changes', async () => {
    const { put } = await open();
    await put('t', 'canceled');
    await expect(put('t', 'completed')).rejects.toThrow('canceled for good');
  });

  test('a commit that is refused half way leaves nothing, and spares its neighbours', async () => {
    const { put, ids, rows } = await open();
    const receipt = { messageId: 'm', digest: 'd' };
    await put('first', 'working', { receipt });
    const outcomes = await Promise.allSettled([
      put('twin', 'working', { receipt }),
      put('other', 'working'),
    ]);
    expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'fulfilled']);
    expect(await ids()).toEqual(['first', 'other']);
    expect(rows().filter((key) => key.includes('twin'))).toEqual([]);
  });

  test('a principal who is out of room costs the others no further sync', async () => {
    const { put, ids, keyspace } = await open({ maxTasksPerPrincipal: 1 });
    await put('paused', 'input_required');
    const write = vi.spyOn(keyspace, 'write');
    const others = ['a', 'b', 'c', 'd'];
    await Promise.allSettled(
      others.flatMap((principal) => [
        put(`refused-${principal}`, 'working'),
        put(principal, 'working', { task: { principal } }),
      ]),
    );
    expect(await ids()).toEqual(['paused', ...others]);
    expect(write).toHaveBeenCalledOnce();
  });

  test('nobody is refused for the sake of a commit that then fails', async () => {
    const { put, ids, keyspace } = await open({ maxTasks: 1 });
    const fail = () => Promise.reject(new Error('the disk failed'));
    vi.spyOn(keyspace, 'write').mockImplementationOnce(fail).mockImplementationOnce(fail);
    await Promise.allSettled([put('lost', 'working'), put('kept', 'working')]);
    expect(await ids()).toEqual(['kept']);
  });

  test('events come back by number, in pages, and the outline leaves the output out', async () => {
    const { put, store } = await open();
    await put('t', 'submitted');
    await put('t', 'working', { events: ['a', 'b'].map((text) => ({ artifactId: 'r', text })) });
    const numbers = (events) => events.map(({ id }) => id);
    expect(numbers(await store.events('t', { after: 1, through: 4 }))).toEqual([2, 3, 4]);
    expect(numbers(await store.events('t', { after: 2, through: 4, maxBytes: 1 }))).toEqual([3]);
    expect(numbers(await store.outline((await store.task('t'))!))).toEqual([1, 2]);
    expect(await store.events('gone', { after: 0, through: 1 })).toBeUndefined();
  });

  test('every stretch of a log reads back exactly, however its commits were cut', async () => {
    const { store, put } = await open();
    const text = (length: number) => ({ artifactId: 'a', text: 'x'.repeat(length), append: true });
    await put('t', 'WORKING');
    for (const lengths of [Array(70).fill(1), [900, 900, 900, 5000, 1], [1]]) {
      const stored = (await store.task('t'))!;
      const task = { ...stored, lastEvent: stored.lastEvent + lengths.length };
      if (lengths.includes(5000)) task.logBytes += 5000;
      await store.commit({ task, events: lengths.map(text) }, ROOMY);
    }
    const all = (await store.events('t', { after: 0, through: 77 }))!;
    expect(all.slice(71).map(({ event }: any) => event.text.length)).toEqual([
      900, 900, 900, 5000, 1, 1,
    ]);
    for (let after = 0; after < 77; after++) {
      const through = Math.min(77, after + 40);
      expect(await store.events('t', { after, through })).toEqual(all.slice(after, through));
    }
  });

  test('ids that differ in any way are kept apart, and odd JSON is kept as it is', async () => {
    const { put, store } = await open();
    const long = 'x'.repeat(3000);
    const ids = [`${long}a`, `${long}b`, '\ud800', '\ud801', 'a\0b', 'a', 'a/b', 'a+b', '*'];
    const stateFor = (id) => JSON.parse(`{"__proto__":${JSON.stringify(id)}}`);
    for (const [index, contextId] of ids.entries()) {
      const checkpoint = { ...remembering(), state: stateFor(contextId) };
      await put(`t${index}`, 'completed', { task: { contextId }, checkpoint });
    }
    for (const contextId of ids) {
      const { state } = await store.checkpoint({ principal: 'alice', contextId });
      expect(JSON.stringify(state)).toBe(JSON.stringify(stateFor(contextId)));
    }
  });

  test('history is appended to, and state stays until it is replaced', async () => {
    const { put, store } = await open();
    await put('a', 'completed', { checkpoint: { ...remembering(1, 2), state: { n: 1 } } });
    await put('b', 'completed', { checkpoint: remembering(3) });
    expect([await store.history(ALICE), await store.history(ALICE, 2)]).toEqual([
      [1, 2, 3],
      [2, 3],
    ]);
    expect((await store.checkpoint(ALICE)).state).toEqual({ n: 1 });
  });

  test('every filter, order and page size lists and counts what a plain search finds', async () => {
    const { put, store } = await open();
    const [principal, contextId] = [fc.constantFrom('al', 'alice'), fc.constantFrom('c', 'cc')];
    const task = fc.record({
      principal,
      contextId,
      statusAt: fc.nat(12),
      state: fc.constantFrom(...TASK_STATES),
    });
    const tasks = fc
      .sample(task, { numRuns: 60, seed: 1 })
      .map((t, i) => ({ ...t, taskId: `t${100 + i}` }));
    for (const { taskId, state, ...fields } of tasks) {
      await put(taskId, 'submitted', { task: fields });
      await put(taskId, state.replace('TASK_STATE_', ''), { task: fields });
    }
    const query = fc.record(
      {
        scope: fc.record({ principal, contextId }, { requiredKeys: ['principal'] }),
        states: fc.subarray([...TASK_STATES], { minLength: 1 }),
        since: fc.nat(13),
        order: fc.constantFrom('newest' as const, 'oldest' as const),
        limit: fc.integer({ min: 1, max: 9 }),
      },
      { requiredKeys: ['states', 'order', 'limit'] },
    );
    const property = fc.asyncProperty(query, async (q) => {
      const expected = tasks
        .filter((t) => Object.entries(q.scope ?? {}).every(([key, value]) => t[key] === value))
        .filter((t) => q.states.includes(t.state) && t.statusAt >= (q.since ?? 0))
        .sort((a, b) => a.statusAt - b.statusAt)
        .map((t) => t.taskId);
      const found: string[] = [];
      for (let page = await store.listTasks(q); page.length > 0;) {
        found.push(...page.map((t) => t.taskId));
        page = await store.listTasks({ ...q, after: page.at(-1) });
      }
      expect(found).toEqual(q.order === 'newest' ? expected.toReversed() : expected);
      expect(await store.countTasks(q)).toBe(expected.length);
    });
    await fc.assert(property, { seed: 2, numRuns: 200 });
  });

  test('the task that finished earliest goes, never an unfinished or a needed one', async () => {
    const { put, ids } = await open({ maxTasksPerPrincipal: 4, isNeeded: (id) => id === 'needed' });
    await put('paused', 'input_required');
    await put('late', 'working');
    await put('needed', 'completed');
    await put('early', 'failed');
    await put('late', 'completed');
    await put('new', 'working');
    expect(await ids()).toEqual(['paused', 'needed', 'late', 'new']);
    await put('newer', 'working');
    await expect(put('refused', 'working')).rejects.toThrow(NoRoom);
  });

  test('a finished task that is owed to a webhook is listed and counted, but stays', async () => {
    const { put, ids, store } = await open({ maxTasks: 2 });
    await put('owed', 'completed', { webhook: { id: 'w', url: 'u' } });
    await put('late', 'completed');
    await store.changeWebhooks('late', () => [{ id: 'w', url: 'u', delivered: 0 }]);
    expect([await ids(), await store.countTasks({ states: TASK_STATES })]).toEqual([
      ['owed', 'late'],
      2,
    ]);
    await expect(put('refused', 'working')).rejects.toThrow(NoRoom);
    await store.changeWebhooks('late', ([webhook]) => [{ ...webhook!, delivered: 1 }]);
    expect(await store.events('late', { after: 0, through: 1 })).toHaveLength(1);
    await put('new', 'working');
    expect([await ids(), await store.owedTasks()]).toEqual([['owed', 'new'], ['owed']]);
  });

  test('commits that share a sync leave what they would have left one by one', async () => {
    const step = fc.record({
      principal: fc.constantFrom('al', 'alice'),
      contextId: fc.nat(40).map(String),
      state: fc.constantFrom('completed', 'completed', 'completed', 'failed', 'input_required'),
    });
    const bounds = {
      maxTasks: 70,
      maxTasksPerPrincipal: 45,
      maxSessions: 12,
      maxOrphanReceipts: 50,
    };
    const [together, alone] = [await open(bounds), await open(bounds)];
    const steps = fc.sample(step, { numRuns: 200, seed: 3 });
    const send = ({ put }, index: number) => {
      const { state, ...task } = steps[index]!;
      const receipt = { messageId: `m${index % 150}`, digest: 'd' };
      const rest = { task, receipt, checkpoint: remembering(index), now: () => index };
      return put(`t${1000 + index}`, state, rest).catch((error) => error.name);
    };
    const outcomes: unknown[][] = [[], []];
    for (let first = 0; first < steps.length; first += 50) {
      const group = Array.from({ length: 50 }, (_, offset) => first + offset);
      outcomes[0]!.push(...(await Promise.all(group.map((index) => send(together, index)))));
      for (const index of group) outcomes[1]!.push(await send(alone, index));
    }
    expect(new Set(outcomes[0])).toContain('NoRoom');
    expect(outcomes[0]).toEqual(outcomes[1]);
    expect(together.rows()).toEqual(alone.rows());
  });

  test('the longest-idle session goes, never one with an unfinished task', async () => {
    const { put, store } = await open({ maxSessions: 3 });
    const inContext = (contextId) => ({ task: { contextId }, checkpoint: remembering(contextId) });
    await put('1', 'input_required', inContext('paused'));
    await put('2', 'completed', inContext('revisited'));
    await put('3', 'completed', inContext('idle'));
    await put('4', 'completed', inContext('revisited'));
    await put('5', 'working', inContext('new'));
    const lengthOf = async (contextId) => (await store.history({ ...ALICE, contextId })).length;
    expect(await Promise.all(['paused', 'revisited', 'idle'].map(lengthOf))).toEqual([1, 2, 0]);
    await put('6', 'working', inContext('revisited'));
    await expect(put('7', 'working', inContext('refused'))).rejects.toThrow('--max-sessions (3)');
  });

  test('receipts outlast their tasks, up to a number and a time', async () => {
    const { put, store } = await open({ maxTasks: 1, maxOrphanReceipts: 2 });
    for (const id of 'abcd') await put(id, 'completed', { receipt: { messageId: id, digest: id } });
    expect(await store.receipt('alice', 'a')).toBeUndefined();
    await store.forgetReceipts(4999);
    expect(await store.receipt('alice', 'b')).toEqual({
      taskId: 'b',
      digest: 'b',
      isOrphan: true,
    });
    await store.forgetReceipts(5000);
    expect(await store.receipt('alice', 'b')).toBeUndefined();
    expect(await store.receipt('alice', 'd')).toEqual({
      taskId: 'd',
      digest: 'd',
      isOrphan: false,
    });
  });

  test('a time with a fraction of a millisecond is neither early nor never', async () => {
    const { put, store } = await open({ maxTasks: 1 });
    const written = [{ artifact: { id: 'x', expiresAt: 7000.25 }, payload: Buffer.from('x') }];
    const checkpoint = { ...remembering(), artifacts: { written, released: [] } };
    await put('a', 'completed', { receipt: { messageId: 'a', digest: 'a' } });
    await put('b', 'completed', { checkpoint });
    await store.forgetReceipts(4999.5);
    expect(await store.receipt('alice', 'a')).toMatchObject({ isOrphan: true });
    await store.expireSessionArtifacts(7001);
    expect(await store.sessionArtifact(ALICE, 'x')).toBe('expired');
  });

  test('what is dropped leaves no row behind', async () => {
    const { put, store, rows } = await open();
    for (const id of 'abc') {
      const task = { principal: id, contextId: id };
      const written = [{ artifact: { id, expiresAt: 9999 }, payload: Buffer.from(id) }];
      const artifacts = { written, released: ['gone'] };
      await put(id, 'input_required', { task, receipt: { messageId: id }, carry: { memo: 1 } });
      await put(id, 'completed', { checkpoint: { ...remembering(1), state: {}, artifacts } });
    }
    await store.trim({ ...ROOMY, maxTasks: 0 });
    await store.forgetReceipts(5000);
    expect(rows()).toEqual([]);
  });
});

test('a trim of many batches looks at each principal once', async () => {
  const keyspace = new MemoryKeyspace();
  const store = new KeyedStore(keyspace);
  const status = { state: 'TASK_STATE_COMPLETED' };
  const head = { ...status, contextId: 'c', statusAt: 1, lastEvent: 1, lastStatus: 1, logBytes: 1 };
  const add = (principal: string, taskId: string) =>
    store.commit({ task: { ...head, principal, taskId }, events: [{ status }] } as any, {
      ...ROOMY,
      maxTasks: Infinity,
      maxTasksPerPrincipal: Infinity,
    });
  const many = Array.from({ length: 2500 }, (_, index) => add('bob', `b${index}`));
  await Promise.all([...many, add('alice', 'a'), add('carol', 'c1'), add('carol', 'c2')]);
  const get = vi.spyOn(keyspace, 'get');
  await store.trim({ ...ROOMY, maxTasksPerPrincipal: 1 });
  expect(get.mock.calls.filter(([key]) => key.includes('alice'))).toHaveLength(1);
  expect(await store.countTasks({ states: TASK_STATES })).toBe(3);
});
