/** What every `Store` must do. It knows nothing of a store but the way to open a new one. */
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { TASK_STATES } from '../../machines/protocol/a2a.js';
import type { Store } from '../../storage/store.js';

export const ROOMY = {
  maxTasks: 1000,
  maxTasksPerPrincipal: 1000,
  maxSessions: 1000,
  maxOrphanReceipts: 1000,
};
export const ALICE = { principal: 'alice', contextId: 'c' };

export const remembering = (...remembered: unknown[]) => ({ remembered, historyBytes: 1 });

/** Short ways to write to a store and read it. `logBytes` is the size that each task claims. */
export function rigOf(store: Store, logBytes: number, bounds = {}) {
  onTestFinished(() => store.close());
  let time = 0;
  /** Commits a status, and any further events, on top of the stored task. A refusal rejects. */
  async function put(taskId: string, state: string, { task = {}, events = [], ...rest }: any = {}) {
    const stored = await store.tasks.get(taskId);
    const status = { state: `TASK_STATE_${state.toUpperCase()}` };
    const lastStatus = (stored?.lastEvent ?? 0) + 1;
    const head = {
      ...status,
      revision: (stored?.revision ?? 0) + 1,
      seat: undefined,
      statusAt: ++time,
      logBytes,
      lastStatus,
      lastEvent: lastStatus + events.length,
    };
    const commit = {
      task: { ...ALICE, snapshot: { context: {} }, ...stored, taskId, ...head, ...task },
      epoch: 0,
      ...rest,
    };
    const refusal = await store.tasks.commit(
      { ...commit, events: [{ status }, ...events] },
      { ...ROOMY, ...bounds },
    );
    if (refusal) throw Object.assign(new Error(refusal.reason), { name: refusal.kind });
  }
  const ids = async (query = {}) =>
    (await store.tasks.list({ states: TASK_STATES, order: 'oldest', limit: 99, ...query })).map(
      ({ taskId }) => taskId,
    );
  return { store, put, ids };
}

const [OVERTAKEN, FULL] = [{ name: 'overtaken' }, { name: 'full' }];

export function storeContract(
  openStore: (options: { now: () => number }) => Promise<Store>,
  logBytes = 100,
) {
  const open = async (bounds = {}) => rigOf(await openStore({ now: () => 5000 }), logBytes, bounds);

  test('a stale revision is refused', async () => {
    const { put, store } = await open();
    await put('t', 'working');
    await expect(put('t', 'completed', { task: { revision: 1 } })).rejects.toMatchObject(OVERTAKEN);
    expect((await store.tasks.get('t'))?.state).toBe('TASK_STATE_WORKING');
  });

  test('reads that are made together each get their own answer, and their own copy of it', async () => {
    const { put, store } = await open();
    const checkpoint = { ...remembering(), state: { n: 1 } };
    const run = (bootId: string) => ({ type: 'run', bootId, at: 0 });
    await put('t', 'working', { steps: [run('a')], events: [{ text: 't' }], checkpoint });
    await put('t', 'working', { steps: [run('b')] });
    await put('u', 'working', { steps: [run('c')], events: [{ text: 'u' }] });
    const each = <T>(read: (id: string) => Promise<T>) =>
      Promise.all(['u', 'none', 't', 'u'].map(read));
    const stretchOf = (id: string) => ({ after: id === 't' ? 0 : 1, through: id === 't' ? 3 : 2 });
    const [records, steps, events, states] = await Promise.all([
      each((id) => store.tasks.get(id)),
      each((id) => store.tasks.steps(id)),
      each((id) => store.tasks.events(id, stretchOf(id))),
      each((id) => store.sessions.checkpoint(id === 'u' ? ALICE : { ...ALICE, contextId: id })),
    ]);
    expect(records.map((record) => record?.taskId)).toEqual(['u', undefined, 't', 'u']);
    expect(steps).toEqual([[run('c')], [], [run('a'), run('b')], [run('c')]]);
    expect(events.map((log) => log?.map(({ id }) => id))).toEqual([[2], undefined, [1, 2, 3], [2]]);
    expect(states.map(({ state }) => state)).toEqual([{ n: 1 }, {}, {}, { n: 1 }]);
    expect(states[0]!.state).not.toBe(states[3]!.state);
  });

  test('a read from far past the end of a log finds nothing, and fails no read beside it', async () => {
    const { put, store } = await open();
    await put('t', 'working', { events: [{ text: 't' }] });
    const logs = await Promise.all(
      [1e30, 0].map((after) => store.tasks.events('t', { after, through: 1 })),
    );
    expect(logs.map((log) => log?.length)).toEqual([0, 1]);
  });

  test('usage is added up by principal, day and model, only with a commit that is taken, and outlasts its task', async () => {
    const { put, store } = await open();
    const counts = {
      outputTokens: 2,
      cachedInputTokens: 3,
      cacheWriteTokens: 4,
      reasoningTokens: 5,
    };
    const one = {
      day: '2026-03-01',
      principal: 'alice',
      model: 'm',
      calls: 1,
      inputTokens: 1,
      ...counts,
    };
    const others = [
      { ...one, day: '2026-03-02' },
      { ...one, principal: 'alice/\0', model: 'a/\ud800' },
    ];
    await Promise.all([
      put('t', 'completed', { spent: [one, one] }),
      put('u', 'completed', { spent: [one, ...others] }),
    ]);
    await expect(put('t', 'completed', { spent: [one] })).rejects.toMatchObject(OVERTAKEN);
    await store.usage.add({ ...one, inputTokens: Number.MAX_SAFE_INTEGER });
    await store.upkeep.erase({ principal: 'alice' }, ROOMY);
    const sum = {
      ...one,
      calls: 4,
      inputTokens: Number.MAX_SAFE_INTEGER,
      outputTokens: 8,
      cachedInputTokens: 12,
      cacheWriteTokens: 16,
      reasoningTokens: 20,
    };
    const listed = async (query) => new Set(await store.usage.list(query));
    expect(await listed({})).toEqual(new Set([sum, ...others]));
    expect(await listed({ principal: 'alice', since: one.day, until: one.day })).toEqual(
      new Set([sum]),
    );
    expect(await listed({ since: '2026-03-02' })).toEqual(new Set([others[0]]));
    expect(await listed({ principal: 'alice/\0' })).toEqual(new Set([others[1]]));
  });

  test('a commit may add no event, and still raises the revision', async () => {
    const { put, store } = await open();
    await put('t', 'working');
    const task = { ...(await store.tasks.get('t'))!, revision: 2, bootId: 'later' };
    const quietly = () => store.tasks.commit({ task, epoch: 0, events: [] }, ROOMY);
    expect([await quietly(), (await quietly())?.kind]).toEqual([undefined, 'overtaken']);
    await put('t', 'completed');
    expect(await store.tasks.get('t')).toMatchObject({
      revision: 3,
      lastEvent: 2,
      bootId: 'later',
    });
    expect(await store.tasks.events('t', { after: 0, through: 2 })).toHaveLength(2);
  });

  test("a session's snapshot follows its tasks' seats, in the order of their places", async () => {
    const { put, store } = await open();
    const seated = (place: number, holds?: boolean) => ({ task: { seat: { place, holds } } });
    const idle = { ...ALICE, state: 'idle', epoch: 0, holder: null, queue: [] };
    expect(await store.sessions.get(ALICE)).toEqual(idle);
    for (const place of [10, 9, 11]) await put(`t${place}`, 'submitted', seated(place));
    const queue = ['t9', 't10', 't11'];
    expect(await store.sessions.get(ALICE)).toEqual({ ...idle, state: 'waiting', queue });
    await put('t9', 'working', seated(9, true));
    await put('t10', 'canceled');
    const running = { ...idle, state: 'running', holder: 't9', queue: ['t11'] };
    expect(await store.sessions.get(ALICE)).toEqual(running);
    await put('t9', 'input_required');
    await put('t11', 'failed');
    expect(await store.sessions.get(ALICE)).toEqual(idle);
  });

  test('taking a busy session over raises its epoch, and a commit with the old one is refused', async () => {
    const { put, store } = await open();
    await put('idle', 'completed', { task: { contextId: 'other' } });
    await put('t', 'working', { task: { seat: { place: 1, holds: true } } });
    store.sessions.release(ALICE, 0);
    // Nobody can wait for a release, but a later commit comes after it.
    await put('later', 'completed', { task: { contextId: 'other' } });
    expect(await store.sessions.takeOver()).toEqual([
      { ...ALICE, state: 'running', epoch: 1, holder: 't', queue: [] },
    ]);
    await expect(put('t', 'completed')).rejects.toMatchObject(OVERTAKEN);
    await expect(put('new', 'submitted')).rejects.toMatchObject(OVERTAKEN);
    await put('t', 'failed', { epoch: 1 });
    expect([await store.sessions.takeOver(), (await store.sessions.get(ALICE)).epoch]).toEqual([
      [],
      1,
    ]);
  });

  test("a turn's input stays until a commit removes it", async () => {
    const { put, store } = await open();
    await put('t', 'submitted', { input: { event: 1 } });
    await put('t', 'working');
    expect(await store.tasks.input('t')).toEqual({ event: 1 });
    await put('t', 'completed', { input: null });
    expect(await store.tasks.input('t')).toBeUndefined();
  });

  test('news tells of each commit once it can be read, and of none that was refused', async () => {
    const { put, store } = await open();
    const [changed, owed] = [[] as Promise<unknown>[], [] as string[]];
    store.news.on('changed', (id) => changed.push(store.tasks.get(id).then((task) => task?.state)));
    store.news.on('owed', (id) => owed.push(id));
    await put('t', 'working');
    await expect.poll(() => Promise.all(changed)).toEqual(['TASK_STATE_WORKING']);
    await put('t', 'completed', { task: { revision: 9 } }).catch(() => {});
    await put('t', 'failed', { webhook: { id: 'w', url: 'u' } });
    await expect.poll(() => owed).toEqual(['t']);
    expect(await Promise.all(changed)).toEqual(['TASK_STATE_WORKING', 'TASK_STATE_FAILED']);
  });

  test('a delivery is not noted on a webhook that was replaced meanwhile', async () => {
    const { put, store } = await open();
    await put('t', 'completed', { webhook: { id: 'w', url: 'old' } });
    const [before] = await store.outbox.webhooks('t');
    await store.outbox.put('t', { id: 'w', url: 'new' });
    await store.outbox.advance('t', before!, { ...before!, delivered: 1 });
    expect(await store.outbox.webhooks('t')).toEqual([{ id: 'w', url: 'new', delivered: 0 }]);
    expect([await store.outbox.remove('t', 'w'), await store.outbox.remove('no', 'w')]).toEqual([
      true,
      false,
    ]);
    expect(await store.outbox.owed()).toEqual([]);
  });

  test('a task is listed under the role that it waits for, and only while it does', async () => {
    const { put, ids, store } = await open();
    const asking = (approver?: string) => ({
      task: { approver, statusAt: 1 },
    });
    const waitingFor = (approver: string) => ids({ scope: { approver } });
    for (const [id, role] of [
      ['a', 'x'],
      ['b', 'x/ü y'],
      ['c', undefined],
      ['d', 'x'],
    ]) {
      await put(id!, 'input_required', asking(role));
    }
    expect([await waitingFor('x'), await waitingFor('x/ü y')]).toEqual([['a', 'd'], ['b']]);
    await put('a', 'input_required', asking('x/ü y'));
    await put('b', 'working', asking());
    expect([await waitingFor('x'), await waitingFor('x/ü y')]).toEqual([['d'], ['a']]);
    expect(await store.tasks.count({ scope: { approver: 'x' }, states: TASK_STATES })).toBe(1);
  });

  test('a terminal task never changes', async () => {
    const { put } = await open();
    await put('t', 'canceled');
    await expect(put('t', 'completed')).rejects.toThrow('canceled for good');
  });

  test('a commit that is refused half way leaves nothing, and spares its neighbours', async () => {
    const { put, ids, store } = await open();
    const receipt = { messageId: 'm', digest: 'd' };
    await put('first', 'working', { receipt });
    const outcomes = await Promise.allSettled([
      put('twin', 'working', { receipt }),
      put('other', 'working'),
    ]);
    expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'fulfilled']);
    expect(await ids()).toEqual(['first', 'other']);
    expect(await store.tasks.events('twin', { after: 0, through: 1 })).toBeUndefined();
  });

  test('events come back by number, in pages, and the outline leaves the output out', async () => {
    const { put, store } = await open();
    await put('t', 'submitted');
    await put('t', 'working', { events: ['a', 'b'].map((text) => ({ artifactId: 'r', text })) });
    const numbers = (events) => events.map(({ id }) => id);
    expect(numbers(await store.tasks.events('t', { after: 1, through: 4 }))).toEqual([2, 3, 4]);
    expect(numbers(await store.tasks.events('t', { after: 2, through: 4, maxBytes: 1 }))).toEqual([
      3,
    ]);
    expect(numbers(await store.tasks.outline((await store.tasks.get('t'))!))).toEqual([1, 2]);
    expect(await store.tasks.events('gone', { after: 0, through: 1 })).toBeUndefined();
  });

  test('every stretch of a log reads back exactly, however its commits were cut', async () => {
    const { store, put } = await open();
    const text = (length: number) => ({ artifactId: 'a', text: 'x'.repeat(length), append: true });
    await put('t', 'WORKING');
    for (const lengths of [Array(70).fill(1), [900, 900, 900, 5000, 1], [1]]) {
      const stored = (await store.tasks.get('t'))!;
      const task = {
        ...stored,
        revision: stored.revision + 1,
        lastEvent: stored.lastEvent + lengths.length,
      };
      if (lengths.includes(5000)) task.logBytes += 5000;
      await store.tasks.commit({ task, epoch: 0, events: lengths.map(text) }, ROOMY);
    }
    const all = (await store.tasks.events('t', { after: 0, through: 77 }))!;
    expect(all.slice(71).map(({ event }: any) => event.text.length)).toEqual([
      900, 900, 900, 5000, 1, 1,
    ]);
    for (let after = 0; after < 77; after++) {
      const through = Math.min(77, after + 40);
      expect(await store.tasks.events('t', { after, through })).toEqual(all.slice(after, through));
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
      const { state } = await store.sessions.checkpoint({ principal: 'alice', contextId });
      expect(JSON.stringify(state)).toBe(JSON.stringify(stateFor(contextId)));
    }
  });

  test('history is appended to, and state stays until it is replaced', async () => {
    const { put, store } = await open();
    await put('a', 'completed', { checkpoint: { ...remembering(1, 2), state: { n: 1 } } });
    await put('b', 'completed', { checkpoint: remembering(3) });
    expect([await store.sessions.history(ALICE), await store.sessions.history(ALICE, 2)]).toEqual([
      [1, 2, 3],
      [2, 3],
    ]);
    expect((await store.sessions.checkpoint(ALICE)).state).toEqual({ n: 1 });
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
      for (let page = await store.tasks.list(q); page.length > 0;) {
        found.push(...page.map((t) => t.taskId));
        page = await store.tasks.list({ ...q, after: page.at(-1) });
      }
      expect(found).toEqual(q.order === 'newest' ? expected.toReversed() : expected);
      expect(await store.tasks.count(q)).toBe(expected.length);
    });
    await fc.assert(property, { seed: 2, numRuns: 200 });
  });

  test('the task that finished earliest goes, never an unfinished or a needed one', async () => {
    const { put, ids, store } = await open({ maxTasksPerPrincipal: 4 });
    for (const id of ['needed', 'needed', 'early']) store.upkeep.pin(id);
    for (const id of ['needed', 'early']) store.upkeep.unpin(id);
    await put('paused', 'input_required');
    await put('late', 'working');
    await put('needed', 'completed');
    await put('early', 'failed');
    await put('late', 'completed');
    await put('new', 'working');
    expect(await ids()).toEqual(['paused', 'needed', 'late', 'new']);
    await put('newer', 'working');
    await expect(put('refused', 'working')).rejects.toMatchObject(FULL);
  });

  test('a finished task that a reader comes back to holds its place until the reader leaves', async () => {
    const { put, ids, store } = await open({ maxTasksPerPrincipal: 3 });
    await put('first', 'working');
    await put('gone', 'completed');
    await put('read', 'completed');
    await put('second', 'working');
    expect(await ids()).toEqual(['first', 'read', 'second']);
    store.upkeep.pin('read');
    await expect(put('refused', 'working')).rejects.toMatchObject(FULL);
    store.upkeep.unpin('read');
    await put('third', 'working');
    expect(await ids()).toEqual(['first', 'second', 'third']);
  });

  test('a finished task that is owed to a webhook is listed and counted, but stays', async () => {
    const { put, ids, store } = await open({ maxTasks: 2 });
    await put('owed', 'completed', { webhook: { id: 'w', url: 'u' } });
    await put('late', 'completed');
    const [behind, level] = [0, 1].map((delivered) => ({ id: 'w', url: 'u', delivered }));
    await store.outbox.put('late', { id: 'w', url: 'u' });
    await store.outbox.advance('late', level!, behind!);
    expect([await ids(), await store.tasks.count({ states: TASK_STATES })]).toEqual([
      ['owed', 'late'],
      2,
    ]);
    await expect(put('refused', 'working')).rejects.toMatchObject(FULL);
    await store.outbox.advance('late', behind!, level!);
    expect(await store.tasks.events('late', { after: 0, through: 1 })).toHaveLength(1);
    await put('new', 'working');
    expect([await ids(), await store.outbox.owed()]).toEqual([['owed', 'new'], ['owed']]);
  });

  test('the longest-idle session goes, never one with an unfinished task', async () => {
    const { put, store } = await open({ maxSessions: 3 });
    const inContext = (contextId) => ({ task: { contextId }, checkpoint: remembering(contextId) });
    await put('1', 'input_required', inContext('paused'));
    await put('2', 'completed', inContext('revisited'));
    await put('3', 'completed', inContext('idle'));
    await put('4', 'completed', inContext('revisited'));
    await put('5', 'working', inContext('new'));
    const lengthOf = async (contextId) =>
      (await store.sessions.history({ ...ALICE, contextId })).length;
    expect(await Promise.all(['paused', 'revisited', 'idle'].map(lengthOf))).toEqual([1, 2, 0]);
    await put('6', 'working', inContext('revisited'));
    await expect(put('7', 'working', inContext('refused'))).rejects.toThrow('--max-sessions (3)');
  });

  test('sessions that keep nothing go first, and news tells of one that kept something', async () => {
    const { put, store } = await open({ maxSessions: 2 });
    const forgotten: string[] = [];
    store.news.on('forgot', ({ contextId }) => forgotten.push(contextId));
    const keeping = (contextId) => ({ task: { contextId }, checkpoint: remembering(contextId) });
    await put('talk', 'completed', keeping('c'));
    for (const contextId of 'xyz') await put(contextId, 'completed', { task: { contextId } });
    expect([await store.sessions.history(ALICE), forgotten]).toEqual([['c'], []]);
    await put('second', 'completed', keeping('second'));
    await put('third', 'working', keeping('third'));
    expect([await store.sessions.history(ALICE), forgotten]).toEqual([[], ['c']]);
  });

  test('shedding frees room from the earliest finished tasks and empty sessions, and no other', async () => {
    const { put, ids, store } = await open();
    const text = 'x'.repeat(100_000);
    const large = (contextId) => ({
      task: { contextId, logBytes: text.length },
      events: [{ text }],
    });
    await put('paused', 'input_required', large('paused'));
    await put('talk', 'completed', { ...large('c'), checkpoint: remembering('kept') });
    for (const id of ['a', 'b', 'c2']) await put(id, 'completed', large(id));
    const before = await store.upkeep.usedBytes();
    expect(await store.upkeep.shed(150_000, ROOMY)).toBe(true);
    expect(await ids()).toEqual(['paused', 'b', 'c2']);
    expect(before - (await store.upkeep.usedBytes())).toBeGreaterThan(150_000);
    while (await store.upkeep.shed(1e9, ROOMY));
    expect([await ids(), await store.sessions.count()]).toEqual([['paused'], 2]);
    expect(await store.sessions.history(ALICE)).toEqual(['kept']);
  });

  test('receipts outlast their tasks, up to a number and a time', async () => {
    const { put, store } = await open({ maxTasks: 1, maxOrphanReceipts: 2 });
    for (const id of 'abcd') await put(id, 'completed', { receipt: { messageId: id, digest: id } });
    expect(await store.tasks.receipt('alice', 'a')).toBeUndefined();
    await store.upkeep.forgetReceipts(4999);
    expect(await store.tasks.receipt('alice', 'b')).toEqual({
      taskId: 'b',
      digest: 'b',
      isOrphan: true,
    });
    await store.upkeep.forgetReceipts(5000);
    expect(await store.tasks.receipt('alice', 'b')).toBeUndefined();
    expect(await store.tasks.receipt('alice', 'd')).toEqual({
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
    await store.upkeep.forgetReceipts(4999.5);
    expect(await store.tasks.receipt('alice', 'a')).toMatchObject({ isOrphan: true });
    await store.upkeep.expireArtifacts(7001);
    expect(await store.sessions.artifact(ALICE, 'x')).toBe('expired');
  });
}
