import { hash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { LOCK_FILE } from '../../storage/lmdb/directory-files.js';
import { launch } from '../support/command.js';
import { DEEP, PATIENCE, SEED, Tally } from '../support/depth.js';
import { folder } from '../support/files.js';
import { resultText, rpcClient, stateOf, statusText } from '../support/rpc.js';
import { type Client, type Errand, Load } from './kill-load.js';

const ROUNDS = DEEP ? 200 : 4;
const CLIENTS = 32;
const CALLERS = ['alice', 'bob'];
const SERVE = 'serve agent.mjs --state-dir state --credentials-file callers.json'.split(' ');
const ENV = {
  ALICE: 'secret-of-alice',
  BOB: 'secret-of-bob',
  TROUPE_PORT: '0',
  TROUPE_MAX_TASKS_PER_PRINCIPAL: '1000000',
};

const isFinished = (task) => ['completed', 'failed', 'canceled'].includes(stateOf(task));
const namesIn = (task): string[] => task.history.map(({ messageId }) => messageId);

let draws = 0;
const draw = (below: number) => hash('sha1', `${SEED} ${draws++}`, 'buffer').readUInt32BE() % below;

async function tasksOf(client: Client, filter = {}) {
  const tasks: any[] = [];
  let pageToken = '';
  do {
    const page = await client.list({ ...filter, pageToken, pageSize: 100, includeArtifacts: true });
    tasks.push(...page.tasks);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return tasks;
}

/** With no deadline of its own: a deep run goes on for long, on a machine that has other work. */
async function serve(cwd: string) {
  const { child, output, ended, kill } = launch(SERVE, { cwd, env: ENV });
  await Promise.race([once(child.stdout, 'data'), ended]);
  const [url] = output.stdout.split('\n');
  if (!url) throw new Error(`troupe serve failed: ${output.stderr}`);
  return { url, kill };
}

async function killWhileStarting(cwd: string) {
  const starting = launch(SERVE, { cwd, env: ENV });
  // It signs the lock just before it opens the database and recovers.
  const signature = () => readFileSync(join(cwd, 'state', LOCK_FILE), 'utf8');
  const { child } = starting;
  while (child.exitCode === null && Number.parseInt(signature()) !== child.pid) await setTimeout(2);
  await setTimeout(draw(30));
  expect((await starting.kill('SIGKILL')).signal).toBe('SIGKILL');
}

/** The task's log from its start, up to the event that `isLast` picks. */
async function replay(client: Client, task, isLast: (event) => boolean) {
  const stream = await client.subscribe(task.id, '0');
  for (let event = await stream.next(); event && !isLast(event);) event = await stream.next();
  await stream.close();
  return stream.seen;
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
    const cwd = folder({
      'agent.mjs': readFileSync(join(import.meta.dirname, 'kill-agent.mjs')),
      'callers.json': JSON.stringify(
        CALLERS.map((principal) => ({ principal, secret_env: principal.toUpperCase() })),
      ),
      effects: '',
    });
    const readEffects = () =>
      readFileSync(join(cwd, 'effects'), 'utf8')
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line));
    const tally = new Tally();
    const load = new Load((choices) => choices[draw(choices.length)]!);
    const finished = new Map<string, unknown>();
    let server = await serve(cwd);
    const clientOf = (caller: string) =>
      rpcClient(server.url, { authorization: `Bearer secret-of-${caller}` });

    for (let round = 0; round < ROUNDS; round++) {
      // Each context lives through two kills.
      const contexts = [0, 1, 2, 3].flatMap((index) => [
        `${round}-${index}`,
        `${round + 1}-${index}`,
      ]);
      const callers = Array.from({ length: CLIENTS }, (_, index) => CALLERS[index % 2]!);
      const { underWay, ended } = load.start(
        callers.map((caller) => [caller, clientOf(caller)]),
        contexts,
        1 + draw(150),
      );
      await underWay;
      await setTimeout(draw(20));
      expect((await server.kill('SIGKILL')).signal).toBe('SIGKILL');
      const errands = await ended;
      tally.step('kills under load', 20);

      if (round % 4 === 1) {
        await killWhileStarting(cwd);
        tally.add('kills while starting');
      }

      const ranBefore = readEffects().length;
      server = await serve(cwd);
      for (const caller of CALLERS) {
        for (const status of ['TASK_STATE_SUBMITTED', 'TASK_STATE_WORKING']) {
          expect(await tasksOf(clientOf(caller), { status })).toEqual([]);
        }
      }
      const answered = errands.filter(({ shown }) => shown.length > 0);
      await Promise.all(answered.map((errand) => expectKept(clientOf(errand.caller), errand)));
      expect(readEffects().length, 'nothing is replayed').toBe(ranBefore);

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
    expect(tally.missing(['messages answered', 'messages cut off', 'tasks interrupted'])).toEqual(
      [],
    );
  },
);
