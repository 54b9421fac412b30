import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../index.js';
import { spender } from '../runtime/budgets.js';
import { SECRET } from '../support/rpc.js';
import { startSet } from '../support/sets.js';
import { serveTeam, TEAM, teamAuth } from '../support/team.js';

const today = () => new Date().toJSON().slice(0, 10);
const NOTHING = { tasks: 0, sessions: 0 };

async function served() {
  const team = await serveTeam(spender, { auth: teamAuth({ ...TEAM, alice: ['admin'] }) });
  const bobs = await team.bob.rpc.send('1', { contextId: 'c' });
  await team.carol.rpc.send('2', { contextId: 'c' });
  const counts = () =>
    Promise.all([team.bob, team.carol].map(async ({ rpc }) => (await rpc.list()).totalSize));
  return { ...team, bobs, counts };
}

describe.each(['jsonrpc', 'http+json'] as const)('over %s', (binding) => {
  function as(endpoint: string, name: string) {
    const auth = { scheme: 'bearer' as const, provider: () => `${name}-secret` };
    const remote = connect({ endpoint, auth, transports: [binding] });
    onTestFinished(() => remote.close());
    return remote;
  }

  test("a caller erases their own, and an admin anyone's", async () => {
    const { server, bobs, counts } = await served();
    const [alice, carol] = [as(server.url, 'alice'), as(server.url, 'carol')];
    const carols = { principal: 'user:carol', tasks: 1, sessions: 1 };
    expect(await carol.erase({ all: true, dryRun: true })).toEqual({ ...carols, unfinished: 0 });
    expect(await counts()).toEqual([1, 1]);
    expect(await carol.erase({ contextId: 'c' })).toEqual({ ...carols, contextId: 'c' });
    expect(await counts()).toEqual([1, 0]);
    expect(await alice.erase({ taskId: bobs.id })).toMatchObject({
      principal: 'user:bob',
      tasks: 1,
    });
    expect(await counts()).toEqual([0, 0]);
    expect(server.logged.findLast(({ msg }) => msg === 'erased')).toMatchObject({
      principal: 'user:bob',
      by: 'user:alice',
    });
  });

  test("a caller lists their own usage, and an admin everyone's", async () => {
    const { server } = await served();
    const [alice, bob] = [as(server.url, 'alice'), as(server.url, 'bob')];
    const totals = async (remote, query?) =>
      (await remote.listUsage(query)).usage.map((row) => [row.day, row.principal, row.totalTokens]);
    const [bobs, carols] = [
      [today(), 'user:bob', 40],
      [today(), 'user:carol', 80],
    ];
    expect([await totals(bob), await totals(alice)]).toEqual([[bobs], [bobs, carols]]);
    expect(await totals(alice, { principal: 'user:carol' })).toEqual([carols]);
    expect(await totals(alice, { until: '2020-01-01' })).toEqual([]);
    await expect(totals(bob, { principal: 'user:carol' })).rejects.toThrow(
      'needs the role "admin"',
    );
    await expect(totals(bob, { since: '2026-02-30' })).rejects.toThrow('since must be a day');
  });
});

test("what another's data gets is what nothing gets", async () => {
  const { carol, bobs, counts } = await served();
  const answerTo = async (params: object, id: string) => {
    const { status, result, error } = await carol.rpc.call('EraseData', params);
    return JSON.parse(JSON.stringify({ status, result, error }).replaceAll(id, 'ID'));
  };
  for (const dryRun of [true, false]) {
    const ofTask = (taskId: string) => answerTo({ taskId, dryRun }, taskId);
    expect(await ofTask(bobs.id)).toEqual(await ofTask('no-such-task'));
    expect((await ofTask(bobs.id)).result).toMatchObject(NOTHING);
    const ofPrincipal = (principal: string) => answerTo({ principal, dryRun }, principal);
    expect(await ofPrincipal('user:bob')).toEqual(await ofPrincipal('user:nobody'));
    expect((await ofPrincipal('user:bob')).status).toBe(403);
  }
  expect(await counts()).toEqual([1, 1]);
});

test('the agents of a set share one budget, and server.erase reaches them all', async () => {
  const auth = { scheme: 'bearer' as const, callers: [{ principal: 'alice', secret: SECRET }] };
  const server = await startSet({ one: spender, two: spender }, { auth, tokensPerDay: 80 });
  for (const name of ['one', 'two']) await server.at(name).send('1');
  expect((await server.at('one').trySend('1')).reason).toBe('BUDGET_SPENT');
  expect(await server.erase({ principal: 'user:alice' })).toEqual({ tasks: 2, sessions: 2 });
});

test.each([
  {},
  { dryRun: false },
  { context_id: 'other' },
  { contextId: '' },
  { taskId: null },
  { principal: 'user:bob', dry_run: true },
  { principal: 'user:bob', dryRun: 'true' },
  { all: true, contextId: 'other' },
])('%j is refused, and is not taken to mean everything', async (params) => {
  const { bob, counts } = await served();
  expect((await bob.rpc.call('EraseData', params)).reason).toBe('INVALID_PARAMS');
  expect(await counts()).toEqual([1, 1]);
});
