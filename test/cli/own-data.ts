/** What `troupe erase` and `troupe usage` promise, through the built command, on a store of any kind. */
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { siteAt } from '../../cli/state-site.js';
import { TASK_STATES } from '../../machines/protocol/a2a.js';
import { Secrets } from '../../runtime/services/secrets.js';
import { boundsOf } from '../../runtime/tasks/commit.js';
import { homeOf } from '../../transport/server/homes.js';
import { settingsOf } from '../../transport/server/settings.js';
import { launch, troupe } from '../support/command.js';
import { never, resumable } from '../support/resumable.js';
import { resultText } from '../support/rpc.js';
import { state, type TestStore } from '../support/stores.js';
import { serveTeam, TEAM, teamAuth } from '../support/team.js';

export const diarist = resumable(async (turn) => {
  await turn.step('note', () => (turn.addUsage({ model: 'm', inputTokens: 1200 }), turn.text));
  if (turn.text === 'ask') await turn.ask('why', 'Why?');
  if (turn.text === 'hang') await turn.step('hang', never, { idempotent: true });
  turn.remember(turn.text);
  turn.state.last = turn.text;
  await turn.sessionArtifacts.store(turn.text);
  return turn.text;
});

export const auth = teamAuth({ ...TEAM, alice: ['admin'] });

export const onStore = ({ args, env }: TestStore, words: string, input?: string) =>
  troupe([...words.split(' '), ...args], { env, input });

export function ownDataCommands(newStore: () => TestStore) {
  test('on a server, erase says what it will remove, and goes on only at a yes', async () => {
    const { server, bob } = await serveTeam(diarist, { ...newStore().options, auth });
    const { id } = await bob.rpc.send('one', { contextId: 'c' });
    await bob.rpc.send('ask', { contextId: 'c' });
    const as = (name: string, words: string, input?: string) =>
      troupe([...words.split(' '), '-a', server.url], {
        env: { TROUPE_CLIENT_SECRET: `${name}-secret` },
        input,
      });
    const [unanswered, refused, usage] = await Promise.all([
      as('bob', 'erase --all'),
      as('carol', 'erase --principal user:bob --yes'),
      as('alice', 'usage -o json'),
    ]);
    expect([unanswered.code, refused.code, (await bob.rpc.list()).totalSize]).toEqual([1, 4, 2]);
    expect(unanswered.stderr).toMatch(
      /would erase user:bob: 2 task\(s\) and 1 session.*\n.*1 unfinished/,
    );
    expect(JSON.parse(usage.stdout).usage).toMatchObject([{ principal: 'user:bob', calls: 2 }]);

    const ofTask = await as('alice', `erase --task-id ${id}`, 'Y\r\n');
    expect(ofTask.stdout).toMatch(
      /of user:bob: 1 task\(s\) and 0 session.*\nits context "c" has other tasks/,
    );
    expect((await as('bob', 'erase --context-id c --yes')).stdout).toContain(
      '1 task(s) and 1 session',
    );
    expect((await bob.rpc.list()).totalSize).toBe(0);
  });

  test('with no server, erase cancels what was left unfinished, and usage outlasts that and a move', async () => {
    const store = newStore();
    const before = await serveTeam(diarist, { ...store.options, auth });
    await before.bob.rpc.send('one', { messageId: 'm' });
    await before.bob.rpc.send('ask');
    for (const text of ['hang', 'queued']) await before.bob.rpc.start(text, { contextId: 'c' });
    await expect.poll(async () => (await before.bob.listUsage()).usage[0]?.calls).toBe(3);
    const carols = await before.carol.rpc.send('kept');
    await before.server.close({ graceMs: 0 });

    expect(await onStore(store, 'erase --principal user:bob', 'yes\n')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('cancels no remote subagent'),
      stdout: 'erased user:bob: 4 task(s) and 3 session(s)\n',
    });
    const moved = newStore();
    await state(moved, 'import', (await state(store, 'export')).stdout);
    expect((await onStore(moved, 'usage')).stdout.replace(/^[\d-]{10}/gm, '2026-03-01')).toBe(
      'Day         Principal   Model  Calls  Input  Output  Total\n' +
        '2026-03-01  user:bob    m          3   3600       0   3600\n' +
        '2026-03-01  user:carol  m          1   1200       0   1200\n',
    );
    const { bob, carol } = await serveTeam(diarist, { ...moved.options, auth });
    expect((await bob.rpc.trySend('one', { messageId: 'm' })).reason).toBe('TASK_NOT_FOUND');
    expect([(await bob.rpc.list()).totalSize, resultText(await carol.rpc.get(carols.id))]).toEqual([
      0,
      'kept',
    ]);
  });
}

/** Adds copies of the store's oldest task, each in a session of its own, far faster than a server would. */
async function multiply({ options }: TestStore, copies: number) {
  const home = (await homeOf(settingsOf(options), new Secrets()))!;
  const store = await home.open(home.binding!);
  const [first] = await store.tasks.list({ states: TASK_STATES, order: 'oldest', limit: 1 });
  const log = await store.tasks.events(first!.taskId, { after: 0, through: first!.lastEvent });
  const rest = {
    epoch: 0,
    events: log!.map(({ event }) => event),
    checkpoint: { remembered: ['x'], historyBytes: 3 },
  };
  const commits = Array.from({ length: copies }, (_, index) => {
    const task = { ...first!, revision: 1, taskId: `t${index}`, contextId: `c${index}` };
    return store.tasks.commit({ task, ...rest }, boundsOf(settingsOf({})));
  });
  await Promise.all(commits).finally(() => store.close());
}

/** `tasks` must fill enough of the store's batches for the kill to fall among them. */
export function killedErasure(newStore: () => TestStore, tasks: number) {
  test('an erasure that is killed half way leaves a sound store, and a repeat ends it', async () => {
    const store = newStore();
    const { server, bob, carol } = await serveTeam(() => 'x', { ...store.options, auth });
    await bob.rpc.send('x');
    await carol.rpc.send('kept');
    await server.close();
    await multiply(store, tasks - 1);

    const reader = await (
      await siteAt({ databaseSchema: 'troupe', ...store.options } as any)
    ).follow();
    const left = () => reader.tasks.count({ states: TASK_STATES });
    const erasing = launch(['erase', '--principal', 'user:bob', '--yes', ...store.args], store);
    while ((await left()) > tasks && erasing.child.exitCode === null) await setTimeout(1);
    await erasing.kill('SIGKILL');
    const remaining = (await left()) - 1;
    expect(remaining).toBeGreaterThan(0);
    expect((await state(store, 'verify')).code).toBe(0);

    const repeat = await onStore(store, 'erase --principal user:bob --yes -o json');
    expect(repeat.code).toBe(0);
    expect([await left(), await reader.sessions.count()]).toEqual([1, 1]);
    await reader.close();
  });
}
