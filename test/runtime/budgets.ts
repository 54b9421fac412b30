/** What a budget does on any store. */
import { expect, test } from 'vitest';
import type { Turn } from '../../index.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import type { Store } from '../../storage/store.js';
import { puppet } from '../support/puppet.js';
import { resumable } from '../support/resumable.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';

const principal = 'user:alice';
const HOUR = 3_600_000;

/** Calls a model of 40 tokens as often as the message says. */
export const spender = {
  description: 'Spends',
  async run(turn: Turn) {
    for (let calls = Number(turn.text); calls > 0; calls--) {
      await turn.checkBudget();
      turn.addUsage({ model: 'm', inputTokens: 30, outputTokens: 10, cachedInputTokens: 20 });
    }
    return 'done';
  },
};

export function budgetRules(openStore: () => Promise<Store>) {
  async function serve(agent: object = spender, limits = {}, shared?: Store) {
    const store = shared ?? (await openStore());
    const server = await startRuntime(agent, { tokensPerDay: 100, ...limits }, store);
    const used = async () =>
      (await server.runtime.operator.usage({})).usage.map((row) => [row.day, row.totalTokens]);
    return { ...server, shared: store, used };
  }

  test('a running task stops before the first call past the budget, and says why', async () => {
    const { send, used } = await serve();
    const task = await send('9');
    expect([stateOf(task), statusText(task)]).toEqual([
      'failed',
      'the daily budget is spent: user:alice has used 120 of 100 tokens; the count starts again at 2030-01-02T00:00:00Z',
    ]);
    expect([task.metadata.usage.totalTokens, await used()]).toEqual([120, [['2030-01-01', 120]]]);
  });

  test('a new task is refused until midnight in UTC, and a resend still finds its task', async () => {
    const { send, clock, list, used } = await serve();
    const { id } = await send('3', { messageId: 'm' });
    clock.advance(23 * HOUR);
    await expect(send('0')).rejects.toMatchObject({ reason: 'BUDGET_SPENT', retryAfterMs: HOUR });
    expect([(await send('3', { messageId: 'm' })).id, (await list()).totalSize]).toEqual([id, 1]);
    clock.advance(HOUR);
    expect(resultText(await send('1'))).toBe('done');
    expect(await used()).toEqual([
      ['2030-01-01', 120],
      ['2030-01-02', 40],
    ]);
  });

  test('a call is counted in the commit that records it on the task, and in no other', async () => {
    const { send, store } = await serve();
    await send('2');
    const records = ({ events }) => events.filter(({ metadata }) => metadata?.usage).length;
    const counted = store.commits.map(({ spent = [] }) => spent.length);
    expect([counted, Math.max(...counted)]).toEqual([store.commits.map(records), 1]);
  });

  test('neither retention, erasure nor a restart gives a budget back', async () => {
    const { send, runtime, shared } = await serve(spender, { maxTasksPerPrincipal: 1 });
    await send('2');
    await send('1');
    await runtime.erasure.erase({ principal });
    await runtime.close(0);
    const next = await serve(spender, {}, shared);
    await expect(next.send('0')).rejects.toThrow('has used 120 of 100');
  });

  test('what a turn spends after its cancel counts too', async () => {
    const agent = puppet();
    const { start, cancel, used } = await serve(agent);
    const { id } = await start('go');
    const turn = await agent.turn('go');
    await cancel(id);
    turn.addUsage({ model: 'm', inputTokens: 7 });
    turn.end('late');
    await expect.poll(used).toEqual([['2030-01-01', 7]]);
  });

  test('a replay is not stopped at a check that it has passed, and counts nothing again', async () => {
    const agent = resumable(async (turn) => {
      await spender.run(turn);
      return (await turn.ask('more', 'More?')).text;
    });
    const { send, used } = await serve(agent);
    const { id: taskId } = await send('3');
    expect(resultText(await send('no', { taskId }))).toBe('no');
    expect(await used()).toEqual([['2030-01-01', 120]]);
  });

  test('a task that was stopped goes on the next day, in a retry that keeps its steps', async () => {
    const agent = resumable(async (turn) => {
      for (let calls = 0; calls < 4; calls++) {
        await turn.step('model', () => spender.run({ ...turn, text: '1' }));
      }
      return 'done';
    });
    const { send, clock, used } = await serve(agent);
    const metadata = { [KEEP_STEPS_URI]: { taskId: (await send('4')).id } };
    await expect(send('', { metadata })).rejects.toMatchObject({ reason: 'BUDGET_SPENT' });
    clock.advance(24 * HOUR);
    expect(resultText(await send('', { metadata }))).toBe('done');
    expect(await used()).toEqual([
      ['2030-01-01', 120],
      ['2030-01-02', 40],
    ]);
  });
}
