import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { openReadOnly } from '../../storage/lmdb/read-only.js';
import { PATIENCE, Tally } from '../support/depth.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { type Client, type Errand, Load } from './kill-load.js';
import { CALLERS, effectsIn, folderFor, isFinished, killWhileStarting } from './kill-rig.js';
import { pick, replay, ROUNDS, serve, tasksOf } from './kill-rig.js';

const MIX = {
  kinds: ['quick', 'quick', 'slow', 'slow', 'ask', 'throw'],
  ways: ['blocking', 'blocking', 'immediate', 'streaming', 'streaming', 'canceled'],
  prefix: 'e',
} as const;
const WANTED = ['messages answered', 'messages cut off', 'tasks interrupted', 'queued turns kept'];

const namesIn = (task): string[] => task.history.map(({ messageId }) => messageId);

async function queuedIn(cwd: string) {
  const store = await openReadOnly(join(cwd, 'state'));
  const query = { states: ['TASK_STATE_SUBMITTED'], order: 'oldest', limit: 10_000 } as const;
  const queued = await store.tasks.list(query);
  await store.close();
  return queued.map(({ taskId }) => taskId);
}

/** In the order that a task moves, so that none slips between the two lists. */
async function underWay(client: Client) {
  const submitted = await tasksOf(client, { status: 'TASK_STATE_SUBMITTED' });
  return [...submitted, ...(await tasksOf(client, { status: 'TASK_STATE_WORKING' }))];
}

async function expectKept(client: Client, { name, shown, heard }: Errand) {
  const task = await client.get(shown[0].id);
  expect(namesIn(task)).toContain(name);
  for (const told of shown) {
    expect(resultText(task).slice(0, resultText(told).length)).toBe(resultText(told));
  }
  for (const told of shown.filter(isFinished)) expect(task).toEqual(told);
  const isLatest = ({ result }) =>
    JSON.stringify(result.statusUpdate?.status) === JSON.stringify(task.status);
  const log = await replay(client, task, isLatest);
  for (const event of heard) expect(log[event.eventId - 1]?.result).toEqual(event.result);
  const statuses = log.map(({ result }) => result.statusUpdate?.status);
  for (const told of shown) expect(statuses).toContainEqual(told.status);
}

/** A turn has committed if its task holds the words that it ended with. */
const hasCommitted = (task, name: string) =>
  task.history.some(({ role, parts }) => role === 'ROLE_AGENT' && parts[0].text === name);

async function expectSession(client: Client, contextId: string, effects: any[]) {
  const tasks = await tasksOf(client, { contextId });
  const taskOf = ({ taskId }) => tasks.find(({ id }) => id === taskId);
  for (const effect of effects) expect(namesIn(taskOf(effect))).toContain(effect.name);
  const committed = effects.filter((effect) => hasCommitted(taskOf(effect), effect.name));
  for (const effect of committed) {
    const { name } = effect;
    expect(resultText(taskOf(effect))).toContain(`${name}.1;${name}.2;${name}.3;`);
  }
  const history = committed.map(({ name }) => name);
  const recalled = await client.send('- recall', { contextId });
  expect(recalled.artifacts[0].parts[0].data).toEqual({ history, last: history.at(-1) ?? null });
}

test(
  'kill -9 under load loses nothing told and runs nothing twice',
  { timeout: PATIENCE },
  async () => {
    const cwd = folderFor('kill-agent.mjs');
    const readEffects = () => effectsIn(cwd);
    const tally = new Tally();
    const load = new Load(pick, MIX);
    const finished = new Map<string, unknown>();
    let server = await serve(cwd);
    const clientOf = (caller: string) => server.clientOf(caller);

    for (const round of tally.rounds(ROUNDS, WANTED)) {
      // Each context lives through two kills.
      const contexts = [0, 1, 2, 3].flatMap((index) => [
        `${round}-${index}`,
        `${round + 1}-${index}`,
      ]);
      const errands = await server.killUnder(load, contexts);
      tally.step('kills under load', 20);

      if (round % 4 === 1) {
        await killWhileStarting(cwd);
        tally.add('kills while starting');
      }

      const ranBefore = readEffects().length;
      const keepsQueued = round % 4 >= 2;
      const kept = keepsQueued ? await queuedIn(cwd) : [];
      if (kept.length > 0) tally.add('queued turns kept', kept.length);
      server = await serve(cwd, keepsQueued ? ['--keep-queued'] : []);
      for (const client of CALLERS.map(clientOf)) {
        if (keepsQueued) while ((await underWay(client)).length > 0) await setTimeout(20);
        expect(await underWay(client)).toEqual([]);
      }
      const answered = errands.filter(({ shown }) => shown.length > 0);
      await Promise.all(answered.map((errand) => expectKept(clientOf(errand.caller), errand)));
      const ranSince = readEffects()
        .slice(ranBefore)
        .map(({ taskId }): string => taskId);
      expect(ranSince.toSorted(), 'only what was kept runs').toEqual(kept.toSorted());

      // Every message goes again, as from a client that cannot know whether it arrived.
      await Promise.all(
        errands.map(async ({ caller, message, shown }) => {
          const request = { jsonrpc: '2.0', id: 1, method: 'SendMessage', params: { message } };
          const response = await clientOf(caller).post(JSON.stringify(request));
          const body = await response.text();
          expect([response.status, body]).toEqual([200, expect.stringContaining('"result"')]);
          const { task } = JSON.parse(body).result;
          expect(task.id).toBe(shown[0]?.id ?? task.id);
          if (isFinished(task)) finished.set(task.id, { artifacts: [], ...task });
          tally.add(shown[0] ? 'messages answered' : 'messages cut off');
          if (stateOf(task) !== 'failed' || statusText(task) === 'as asked') return;
          expect(task.metadata.kedi_interruption.reason).toBe('server_interrupted');
          tally.add('tasks interrupted');
        }),
      );

      const effects = readEffects();
      expect(effects.filter(({ overlaps }) => overlaps)).toEqual([]);
      expect(new Set(effects.map(({ name }) => name)).size, 'nothing ran twice').toBe(
        effects.length,
      );
      for (const caller of CALLERS) {
        const inContext = (contextId: string) =>
          effects.filter(({ session }) => session.endsWith(`:${caller} ${contextId}`));
        await Promise.all(contexts.map((id) => expectSession(clientOf(caller), id, inContext(id))));
      }
    }

    const all = await Promise.all(CALLERS.map((caller) => tasksOf(clientOf(caller))));
    const stored = new Map(all.flat().map((task) => [task.id, task]));
    for (const [id, task] of finished) expect(stored.get(id)).toEqual(task);
    tally.add('turns run', readEffects().length);
    expect(tally.missing(WANTED)).toEqual([]);
  },
);
