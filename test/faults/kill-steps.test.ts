/** The kill rounds of a resumable agent. Its work outlasts two kills, and is then seen to its end. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { troupe } from '../support/command.js';
import { DEEP, PATIENCE, Tally } from '../support/depth.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { type Client, type Errand, Load } from './kill-load.js';
import { CALLERS, effectsIn, folderFor, isFinished, killWhileStarting } from './kill-rig.js';
import { pick, replay, ROUNDS, serve, tasksOf } from './kill-rig.js';

/** The steps of each kind of task, between `read` and `read-last`. */
const STEPS = {
  plain: ['pay'],
  sleep: ['pay'],
  ask: ['pay'],
  retry: ['read-flaky', 'pay'],
  together: ['pay-left', 'read-beside', 'pay-right', 'pay'],
  careful: ['pay-or-doubt'],
};
const MIX = { kinds: Object.keys(STEPS), ways: ['blocking', 'immediate', 'streaming'] } as const;
const WANTED = [
  'tasks completed',
  'tasks failed on a doubtful step',
  'idempotent steps run again',
  ...(DEEP ? ['doubts caught'] : []),
];

/** A check reads the whole directory, which a deep run makes large. */
const VERIFY_EVERY = DEEP ? 20 : 1;

const tally = new Tally();
const isIdempotent = (step: string) => step.startsWith('read');
const wordsOf = (task): [name: string, kind: string] => task.history[0].parts[0].text.split(' ');
const piecesOf = (text: string) => text.split(';').filter(Boolean);
const repeatsIn = (all: string[]) => all.filter((one, index) => all.indexOf(one) !== index);

async function expectSound(cwd: string) {
  const verified = await troupe(['state', 'verify', 'state'], { cwd });
  expect(verified).toMatchObject({ code: 0, stdout: expect.stringContaining('is sound') });
  tally.add('directories verified');
}

/** Answers each question, until every task of the session has finished. */
async function finish(client: Client, contextId: string) {
  for (;;) {
    const tasks = await tasksOf(client, { contextId });
    if (tasks.every(isFinished)) return tasks;
    const asking = tasks.filter((task) => stateOf(task) === 'input_required');
    await Promise.all(asking.map(({ id }) => client.start('yes', { taskId: id })));
    await setTimeout(50);
  }
}

function expectNoStepTwice(effects: any[]) {
  const steps = effects.map(({ step }) => step);
  const again = repeatsIn(steps);
  expect(
    again.filter((step) => !isIdempotent(step)),
    'ordinary steps entered twice',
  ).toEqual([]);

  // A function is called once all before it is synced, so the steps that it follows are finished.
  const markOf = new Map(effects.map(({ step, mark }) => [step, mark]));
  for (const { step, after } of effects.filter(({ step }) => !/left|beside|right/.test(step))) {
    expect([...markOf.values()], `a finished step ran again after ${step}`).toEqual(
      expect.arrayContaining(after),
    );
  }

  const keys = new Set(effects.map(({ key }) => key));
  const pairs = new Set(effects.map(({ step, key }) => step + key));
  expect([keys.size, pairs.size], 'each step has one key').toEqual([markOf.size, markOf.size]);
  const rerun = repeatsIn(effects.filter(({ fails }) => !fails).map(({ step }) => step));
  if (rerun.length > 0) tally.add('idempotent steps run again', rerun.length);
}

function expectFailedInDoubt(task, effects: any[]) {
  const [, step] = /The step "(.+)" was cut off by a restart/.exec(statusText(task)) ?? [];
  expect(step ?? statusText(task)).toMatch(/^pay(-left|-right)?$/);
  expect(STEPS[wordsOf(task)[1]]).toContain(step);
  expect(task.metadata.kedi_interruption.reason).toBe('server_interrupted');
  expect(effects.map(({ step }) => step)).not.toContain('read-last');
  tally.add('tasks failed on a doubtful step');
}

/** It has what each step's last attempt wrote and returned, and nothing of any other attempt. */
function expectWholeOutput(task, effects: any[]) {
  const pieces = piecesOf(resultText(task));
  const [, kind] = wordsOf(task);
  const expected = ['read', ...STEPS[kind], 'read-last'].flatMap((step) => {
    if (step === 'pay-or-doubt' && pieces.includes('in doubt')) return ['in doubt'];
    const mark = effects.findLast((effect) => effect.step === step)?.mark;
    return [`in ${step} ${mark}`, `after ${step} ${mark}`];
  });
  const inOrder = (all: string[]) => (kind === 'together' ? all.toSorted() : all);
  expect(inOrder(pieces)).toEqual(inOrder(expected));
  if (pieces.includes('in doubt')) tally.add('doubts caught');
  tally.add('tasks completed');
}

/** A reader of the whole log gets each piece once, and all that any client was told. */
async function expectToldOnce(client: Client, task, errands: Errand[]) {
  const log = await replay(client, task, () => false);
  const added: string[] = [];
  let text = '';
  for (const { artifact, append } of log.flatMap(({ result }) => result.artifactUpdate ?? [])) {
    const said = resultText({ artifacts: [artifact] });
    const had = piecesOf(text);
    added.push(...piecesOf(said).filter((piece) => append || !had.includes(piece)));
    text = append ? text + said : said;
  }
  expect([text, repeatsIn(added)]).toEqual([resultText(task), []]);

  const statuses = log.map(({ result }) => result.statusUpdate?.status);
  for (const { shown, heard } of errands.filter(({ shown }) => shown[0]?.id === task.id)) {
    for (const event of heard) expect(log[event.eventId - 1]?.result).toEqual(event.result);
    for (const told of shown) expect(statuses).toContainEqual(told.status);
    for (const told of shown.filter(isFinished)) expect(task).toEqual(told);
  }
}

/** Each completed task has changed the session once, and no other has. */
async function expectSession(client: Client, contextId: string, tasks: any[]) {
  const names = tasks.filter((task) => stateOf(task) === 'completed').map((one) => wordsOf(one)[0]);
  const recalled = await client.send('- recall', { contextId });
  const { history, count } = recalled.artifacts[0].parts[0].data;
  const items = names.flatMap((name) => [`${name} outside`, `${name} inside`]);
  expect([count, history.toSorted()]).toEqual([names.length, items.toSorted()]);
}

test(
  'after kill -9 under load, work goes on from its last finished step and no step runs twice',
  { timeout: PATIENCE },
  async () => {
    const cwd = folderFor('kill-steps-agent.mjs');
    let server = await serve(cwd);

    for (const pair of tally.rounds(ROUNDS / 2, WANTED)) {
      const round = 2 * pair;
      const load = new Load(pick, { ...MIX, prefix: `${round}e` });
      const contexts = Array.from({ length: 12 }, (_, index) => `${round}-${index}`);
      const errands: Errand[] = [];
      for (const kill of [round, round + 1]) {
        errands.push(...(await server.killUnder(load, contexts)));
        tally.step('kills under load', 20);
        if (kill % VERIFY_EVERY === 0) await expectSound(cwd);
        if (kill % 4 === 1) {
          await killWhileStarting(cwd);
          tally.add('kills while starting');
        }
        server = await serve(cwd);
      }
      const { clientOf } = server;

      // Every message goes again, as from a client that cannot know whether it arrived.
      const resent = await Promise.all(
        errands.map(async ({ caller, message, shown }) => {
          const configuration = { returnImmediately: true };
          const { task } = await clientOf(caller).result('SendMessage', { message, configuration });
          expect(task.id).toBe(shown[0]?.id ?? task.id);
          return task.id;
        }),
      );
      const sessions = await Promise.all(
        CALLERS.map(clientOf).flatMap((client) =>
          contexts.map(async (id) => ({ client, id, tasks: await finish(client, id) })),
        ),
      );

      const effects = effectsIn(cwd);
      writeFileSync(join(cwd, 'effects'), '');
      const ids = new Set(sessions.flatMap(({ tasks }) => tasks.map(({ id }) => id)));
      expect(ids, 'one task for each first message').toEqual(new Set(resent));
      expect(effects.filter(({ taskId, overlaps }) => overlaps || !ids.has(taskId))).toEqual([]);
      tally.add('step functions called', effects.length);
      await Promise.all(
        sessions.map(async ({ client, id, tasks }) => {
          for (const task of tasks) {
            const own = effects.filter(({ taskId }) => taskId === task.id);
            expectNoStepTwice(own);
            if (stateOf(task) === 'completed') expectWholeOutput(task, own);
            else expectFailedInDoubt(task, own);
            await expectToldOnce(client, task, errands);
          }
          await expectSession(client, id, tasks);
        }),
      );
    }

    await server.kill('SIGKILL');
    await expectSound(cwd);
    expect(effectsIn(cwd)).toEqual([]);
    expect(tally.missing(WANTED)).toEqual([]);
  },
);
