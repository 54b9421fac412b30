import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { TASK_STATES } from '../../machines/protocol/a2a.js';
import { keyedStore } from '../../storage/keyed/keyed-store.js';
import { MemoryKeyspace } from '../../storage/keyed/memory.js';
import { LmdbKeyspace } from '../../storage/lmdb/keyspace.js';
import { folder } from '../support/files.js';
import { remembering, rigOf, ROOMY, storeContract } from './contract.js';

const inMemory = async () => new MemoryKeyspace();
const onDisk = () => LmdbKeyspace.open(folder());

/** A short task is stored in one row, and a long one in many. */
describe.each([
  ['memory, with short tasks', inMemory, 100],
  ['memory, with long tasks', inMemory, 100_000],
  ['LMDB, with short tasks', onDisk, 100],
  ['LMDB, with long tasks', onDisk, 100_000],
])('the keyed store, in %s', (_, openKeyspace, logBytes) => {
  storeContract(async (options) => keyedStore(await openKeyspace(), options), logBytes);

  async function open(bounds = {}, now = () => 5000) {
    const keyspace = await openKeyspace();
    const rig = rigOf(keyedStore(keyspace, { now }), logBytes, bounds);
    return { ...rig, keyspace, rows: () => [...keyspace.keys({ from: '!', to: '~' })] };
  }

  test('a commit that is refused after it has dropped something changes no row', async () => {
    const { put, rows } = await open({ maxTasks: 2, maxSessions: 1 });
    await put('finished', 'completed');
    await put('paused', 'input_required');
    const before = rows();
    await expect(put('twin', 'working', { task: { contextId: 'new' } })).rejects.toThrow(
      'sessions',
    );
    expect(rows()).toEqual(before);
  });

  test('a commit writes as much at the end of a long queue as of a short one', async () => {
    const { put, keyspace } = await open();
    const join = (place: number) =>
      put(`t${1000 + place}`, 'submitted', { task: { seat: { place } } });
    const write = vi.spyOn(keyspace, 'write');
    const costOf = async (place: number) => {
      await join(place);
      return JSON.stringify([...write.mock.lastCall![0].put]).length;
    };
    await join(1);
    const short = await costOf(2);
    await Promise.all(Array.from({ length: 500 }, (_, index) => join(3 + index)));
    expect(await costOf(503)).toBeLessThan(short + 20);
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
    let time = 0;
    const [together, alone] = [await open(bounds, () => time), await open(bounds, () => time)];
    const steps = fc.sample(step, { numRuns: 200, seed: 3 });
    const send = ({ put }, index: number) => {
      const { state, ...task } = steps[index]!;
      const receipt = { messageId: `m${index % 150}`, digest: 'd' };
      const rest = { task, receipt, checkpoint: remembering(index) };
      return put(`t${1000 + index}`, state, rest).catch((error) => error.name);
    };
    const outcomes: unknown[][] = [[], []];
    for (let first = 0; first < steps.length; first += 50) {
      time = first;
      const group = Array.from({ length: 50 }, (_, offset) => first + offset);
      outcomes[0]!.push(...(await Promise.all(group.map((index) => send(together, index)))));
      for (const index of group) outcomes[1]!.push(await send(alone, index));
    }
    expect(new Set(outcomes[0])).toContain('full');
    expect(outcomes[0]).toEqual(outcomes[1]);
    expect(together.rows()).toEqual(alone.rows());
  });

  test('what is dropped leaves no row behind', async () => {
    const { put, store, rows } = await open();
    for (const id of 'abc') {
      const task = { principal: id, contextId: id };
      const written = [{ artifact: { id, expiresAt: 9999 }, payload: Buffer.from(id) }];
      const artifacts = { written, released: ['gone'] };
      await put(id, 'submitted', { task: { ...task, seat: { place: 1 } }, input: {} });
      await put(id, 'input_required', {
        task,
        receipt: { messageId: id },
        carry: { memo: 1 },
        input: null,
      });
      await put(id, 'completed', { checkpoint: { ...remembering(1), state: {}, artifacts } });
    }
    await store.upkeep.trim({ ...ROOMY, maxTasks: 0 });
    await store.upkeep.forgetReceipts(5000);
    expect(rows()).toEqual([]);
  });
});

test('a trim of many batches looks at each principal once', async () => {
  const keyspace = new MemoryKeyspace();
  const store = keyedStore(keyspace);
  const status = { state: 'TASK_STATE_COMPLETED' };
  const head = {
    ...status,
    contextId: 'c',
    revision: 1,
    statusAt: 1,
    lastEvent: 1,
    lastStatus: 1,
    logBytes: 1,
  };
  const add = (principal: string, taskId: string) =>
    store.tasks.commit(
      { task: { ...head, principal, taskId }, epoch: 0, events: [{ status }] } as any,
      {
        ...ROOMY,
        maxTasks: Infinity,
        maxTasksPerPrincipal: Infinity,
      },
    );
  const many = Array.from({ length: 2500 }, (_, index) => add('bob', `b${index}`));
  await Promise.all([...many, add('alice', 'a'), add('carol', 'c1'), add('carol', 'c2')]);
  const get = vi.spyOn(keyspace, 'get');
  await store.upkeep.trim({ ...ROOMY, maxTasksPerPrincipal: 1 });
  expect(get.mock.calls.filter(([key]) => key.includes('alice'))).toHaveLength(1);
  expect(await store.tasks.count({ states: TASK_STATES })).toBe(3);
});

describe('a trim looks at the principals only if one may be over a bound', () => {
  async function filled() {
    const keyspace = new MemoryKeyspace();
    const rig = rigOf(keyedStore(keyspace), 100);
    await rig.put('b', 'completed', { task: { principal: 'bob' } });
    for (const id of ['a1', 'a2', 'a3'])
      await rig.put(id, 'completed', { task: { contextId: id } });
    const looks = async (bounds: object) => {
      const get = vi.spyOn(keyspace, 'get');
      await rig.store.upkeep.trim({ ...ROOMY, ...bounds });
      const hasLooked = get.mock.calls.some(([key]) => key.includes('bob'));
      get.mockRestore();
      return hasLooked;
    };
    return { ...rig, keyspace, looks };
  }

  test.each(['maxTasksPerPrincipal', 'maxSessions'])('as when %s is lowered', async (bound) => {
    const { looks, put } = await filled();
    expect(await looks({ [bound]: 3 })).toBe(false);
    expect([await looks({ [bound]: 2 }), await looks({ [bound]: 2 })]).toEqual([true, false]);
    await put('a4', 'completed', { task: { contextId: 'a4' } });
    expect(await looks({ [bound]: 2 })).toBe(true);
  });

  test('as when the last trim could not drop enough', async () => {
    const { looks, store, ids } = await filled();
    for (const id of ['a1', 'a2']) store.upkeep.pin(id);
    await looks({ maxTasksPerPrincipal: 1 });
    store.upkeep.unpin('a1');
    await looks({ maxTasksPerPrincipal: 1 });
    expect(await ids()).toEqual(['b', 'a2']);
  });

  test('as once in a store that has never noted the most that one has', async () => {
    const { looks, keyspace } = await filled();
    const { counts } = JSON.parse(keyspace.get('everyone/summary')!);
    await keyspace.write({ put: new Map([['everyone/summary', JSON.stringify({ counts })]]) });
    expect([await looks({}), await looks({})]).toEqual([true, false]);
  });
});
