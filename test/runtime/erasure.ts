/** What erasure does on any store. */
import { expect, test, vi } from 'vitest';
import { planErasure } from '../../runtime/operations/erasure-plan.js';
import type { Store } from '../../storage/store.js';
import { puppet } from '../support/puppet.js';
import { resumable } from '../support/resumable.js';
import { resultText, stateOf } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';

const principal = 'user:alice';
const DAY = 86_400_000;

const diarist = resumable(async (turn) => {
  await turn.step('note', () => turn.text);
  if (turn.text === 'ask') await turn.ask('why', 'Why?');
  if (turn.text === 'sleep') await turn.sleep('nap', 100 * DAY);
  if (turn.text !== 'keep nothing') turn.remember(turn.text);
  return JSON.stringify(await turn.history());
});

export function erasureRules(openStore: () => Promise<Store>) {
  async function serve(agent: object = diarist, limits = {}) {
    const store = await openStore();
    const server = await startRuntime(agent, limits, store);
    const texts = async () =>
      (await server.list()).tasks.map(({ history }) => history![0]!.parts[0]!.text).toReversed();
    const send = (text: string, fields?: object) => (
      server.clock.advance(1),
      server.send(text, fields)
    );
    return { ...server, send, texts, erasure: server.runtime.erasure };
  }

  test('a context goes with its tasks in every state, and its neighbours stay', async () => {
    const { send, start, texts, erasure, store } = await serve();
    const finished = await send('one', { contextId: 'c' });
    await send('ask', { contextId: 'c' });
    await start('sleep', { contextId: 'c' });
    await send('other', { contextId: 'd' });
    const target = { principal, contextId: 'c' };
    expect(await planErasure(store, target)).toEqual({ tasks: 3, unfinished: 2, sessions: 1 });
    expect([await erasure.erase(target), await erasure.erase(target)]).toEqual([
      { tasks: 3, sessions: 1 },
      { tasks: 0, sessions: 0 },
    ]);
    expect([await texts(), await store.tasks.steps(finished.id)]).toEqual([['other'], []]);
    expect(await store.upkeep.waiters({ limit: 1 })).toEqual([]);
    expect(resultText(await send('new', { contextId: 'c' }))).toBe('["new"]');
    expect(resultText(await send('more', { contextId: 'd' }))).toBe('["other","more"]');
  });

  test("a task takes its session along only if that has no other, and never goes on another's word", async () => {
    const { send, texts, erasure, store } = await serve();
    const kept = await send('one', { contextId: 'c' });
    const last = await send('ask', { contextId: 'c' });
    for (const wrong of [{ principal: 'user:bob' }, { principal, contextId: 'other' }]) {
      expect(await erasure.erase({ ...wrong, taskId: kept.id })).toEqual({ tasks: 0, sessions: 0 });
    }
    const left = async () => [
      await texts(),
      await store.sessions.history({ principal, contextId: 'c' }),
    ];
    expect(await planErasure(store, { principal, taskId: kept.id })).toMatchObject({
      sessions: 0,
      keptContextId: 'c',
    });
    expect(await erasure.erase({ principal, taskId: kept.id })).toEqual({ tasks: 1, sessions: 0 });
    expect(await left()).toEqual([['ask'], ['one']]);
    expect(await planErasure(store, { principal, taskId: last.id })).toEqual({
      tasks: 1,
      unfinished: 1,
      sessions: 1,
    });
    expect(await erasure.erase({ principal, taskId: last.id })).toEqual({ tasks: 1, sessions: 1 });
    expect([await left(), await store.sessions.count()]).toEqual([[[], []], 0]);
  });

  test('a principal goes whole, however many tasks it has, and a resend still runs nothing', async () => {
    const { send, texts, erasure, store } = await serve();
    await send('first', { messageId: 'm' });
    await Promise.all(
      Array.from({ length: 550 }, (_, index) => send(index % 5 ? 'keep nothing' : 'ask')),
    );
    expect(await erasure.erase({ principal: 'user:ali' })).toEqual({ tasks: 0, sessions: 0 });
    expect(await erasure.erase({ principal })).toEqual({ tasks: 551, sessions: 551 });
    await expect(send('first', { messageId: 'm' })).rejects.toMatchObject({
      reason: 'TASK_NOT_FOUND',
    });
    expect([await texts(), await store.sessions.count()]).toEqual([[], 0]);
  });

  test('a running turn is aborted and writes nothing back, and a queued one never starts', async () => {
    const agent = puppet();
    const { start, erasure, store, texts } = await serve(agent);
    for (const text of ['running', 'queued']) await start(text, { contextId: 'c' });
    const turn = await agent.turn('running');
    await erasure.erase({ principal });
    expect(turn.signal.aborted).toBe(true);
    turn.remember('late');
    await turn.write('late');
    turn.end('late');
    await start('after', { contextId: 'c' });
    expect(await (await agent.turn('after')).history()).toEqual([]);
    expect([agent.texts(), await texts()]).toEqual([['running', 'after'], ['after']]);
    expect(await store.tasks.get(turn.taskId)).toBeUndefined();
  });

  test("the agent is told to abandon a paused task's memo before that is erased", async () => {
    const abandoned: unknown[] = [];
    const run = (turn) => turn.inputRequired('?', 'the memo');
    const { send, erasure } = await serve({ run, abandon: (memo) => abandoned.push(memo) });
    await send('go');
    await erasure.erase({ principal });
    expect(abandoned).toEqual(['the memo']);
  });

  test('a write that fails is a refusal to repeat, and the repeat ends the erasure', async () => {
    const { send, erasure, store } = await serve();
    await send('one');
    vi.spyOn(store.upkeep, 'erase').mockRejectedValueOnce(new Error('disk error'));
    await expect(erasure.erase({ principal })).rejects.toMatchObject({
      reason: 'NOT_ACCEPTING_WORK',
    });
    expect(await erasure.erase({ principal })).toEqual({ tasks: 1, sessions: 1 });
  });

  test('a misspelt or empty id is refused, and widens nothing', async () => {
    const { send, erasure, texts } = await serve();
    await send('one');
    for (const target of [
      { principal, context: 'c' },
      { principal, taskId: '' },
      { principal, contextId: null },
      {},
    ]) {
      await expect(erasure.erase(target as any)).rejects.toMatchObject({
        reason: 'INVALID_PARAMS',
      });
    }
    expect(await texts()).toEqual(['one']);
  });

  test('--retain erases finished tasks and idle sessions by age, and nothing that is unfinished', async () => {
    const { send, clock, texts, store, get } = await serve(diarist, {
      retainMs: 30 * DAY,
      pauseTimeoutMs: 0,
    });
    await send('old', { contextId: 'idle' });
    await send('old too', { contextId: 'busy' });
    const paused = await send('ask', { contextId: 'busy' });
    clock.advance(20 * DAY);
    await send('recent');
    clock.advance(15 * DAY);
    await expect.poll(() => (clock.advance(60_000), texts())).toEqual(['ask', 'recent']);
    const historyOf = (contextId: string) => store.sessions.history({ principal, contextId });
    expect([await historyOf('idle'), await historyOf('busy')]).toEqual([[], ['old too']]);
    expect(stateOf(await get(paused.id))).toBe('input_required');
  });
}
