import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { rebind, type Turn } from '../../index.js';
import { deferred } from '../../runtime/deferred.js';
import { verifyState } from '../../storage/lmdb/tools/verify.js';
import { launch, troupeServe } from '../support/command.js';
import { copyDirectory } from '../fixtures/every-kind.js';
import { folder, newStateDir } from '../support/files.js';
import { never, resumable, serveSteps, untilAborted } from '../support/resumable.js';
import { brief, resultText, SECRET, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

test('a shutdown waits for the running step alone, and a reader sees no gap and no repeat', async () => {
  const [gate, calls] = [deferred(), [] as string[]];
  const server = await serveSteps(async (turn) => {
    try {
      for (const name of ['a', 'b']) {
        await turn.step(name, () => (calls.push(name), gate.promise));
        await turn.write(name);
      }
    } finally {
      calls.push('finally');
    }
  });
  const stream = await server.stream('go');
  await expect.poll(() => calls).toEqual(['a']);
  const closing = server.close({ graceMs: 3_600_000 });
  gate.resolve();
  await closing;
  const before = await stream.all();
  expect([before.map(brief), calls]).toEqual([
    ['task submitted', 'working', '=a', 'error NOT_ACCEPTING_WORK'],
    ['a'],
  ]);
  expect((await verifyState(server.stateDir)).problems).toEqual([]);

  const after = await (
    await server.redeploy()
  ).subscribe(before[0].result.task.id, before.at(-1).eventId);
  expect((await after.all()).map(brief)).toEqual(['+b', '=ab', 'completed']);
  expect(calls).toEqual(['a', 'b', 'finally']);
});

test('a turn that is in no step uses none of the grace', async () => {
  let runs = 0;
  const server = await serveSteps(() => (++runs === 1 ? never() : 'done'), {
    shutdownGraceMs: 3_600_000,
  });
  const { id } = await server.start('go');
  await expect.poll(() => runs).toBe(1);
  expect(resultText(await (await server.redeploy()).reaches(id, 'completed'))).toBe('done');
});

test('a step that outlasts the grace is cut off, not failed, and that counts as no recovery', async () => {
  let attempts = 0;
  let server = await serveSteps(
    (turn) =>
      turn.step('long', (context) => (++attempts < 3 ? untilAborted(context) : 'done'), {
        idempotent: true,
      }),
    { shutdownGraceMs: 0, maxRecoveries: 0 },
  );
  const { id } = await server.start('go');
  for (const count of [1, 2]) {
    await expect.poll(() => attempts).toBe(count);
    server = await server.redeploy();
  }
  expect(resultText(await server.reaches(id, 'completed'))).toBe('done');
});

test('after a crash the cut-off turn goes on first, and its queue after it', async () => {
  const order: string[] = [];
  const server = await serveSteps((turn) =>
    turn.step(
      'work',
      ({ attempt }) => (order.push(turn.text), turn.text === '1' && attempt === 1 ? never() : 0),
      { idempotent: true },
    ),
  );
  const ids: string[] = [];
  for (const text of '123') ids.push((await server.start(text, { contextId: 'c' })).id);
  await expect.poll(() => order).toEqual(['1']);
  await (await server.crash()).reaches(ids[2]!, 'completed');
  expect(order).toEqual(['1', '1', '2', '3']);
});

test('a callback that comes while the server stops is kept for the next start', async () => {
  const [gate, urls] = [deferred(), [] as string[]];
  const server = await serveSteps(async (turn) => {
    if (turn.text === 'holds the stop')
      return turn.step('hold', () => (urls.push(''), gate.promise));
    const { url, wait } = await turn.callback('bank');
    urls.push(url);
    if (turn.text === 'parked' && urls.length <= 3) await never();
    return wait();
  });
  const waiting = await server.waits((await server.start('waiting')).id);
  const [parked] = [await server.start('parked'), await server.start('holds the stop')];
  await expect.poll(() => urls).toHaveLength(3);
  const closing = server.close();
  for (const url of urls.filter(Boolean))
    expect((await fetch(url, { method: 'POST', body: 'paid' })).status).toBe(200);
  gate.resolve();
  await closing;
  expect((await verifyState(server.stateDir)).problems).toEqual([]);
  const after = await server.redeploy();
  for (const { id } of [waiting, parked])
    expect(resultText(await after.reaches(id, 'completed'))).toBe('paid');
});

test('if the new code is not resumable, each task in the middle of a turn fails as interrupted', async () => {
  const waysToWait = {
    sleep: (turn: Turn) => turn.sleep('nap', 1e9),
    ask: (turn: Turn) => turn.ask('ok', '?'),
    callback: async (turn: Turn) => (await turn.callback('bank')).wait(),
    step: (turn: Turn) => turn.step('long', untilAborted, { idempotent: true }),
    plainPause: (turn: Turn) => turn.inputRequired('?'),
  };
  const server = await serveSteps((turn) => waysToWait[turn.text](turn));
  const ids: string[] = [];
  for (const way of Object.keys(waysToWait)) ids.push((await server.start(way)).id);
  await server.reaches(ids[4]!, 'input_required');
  await server.close({ graceMs: 0 });
  let runs = 0;
  const plain = await startServer(() => runs++, { stateDir: server.stateDir, keepQueued: true });
  for (const id of ids.slice(0, 4)) {
    const task = await plain.get(id);
    expect([statusText(task), task.metadata.kedi_interruption.reason]).toEqual([
      expect.stringContaining('no longer resumable'),
      'server_interrupted',
    ]);
  }
  expect([stateOf(await plain.get(ids[4]!)), runs]).toEqual(['input_required', 0]);
});

const ONE_IS_DEADLY = `
  import { appendFileSync, existsSync } from 'node:fs';
  import { setTimeout } from 'node:timers/promises';
  export default {
    description: 'Dies of one task',
    resumable: true,
    run: (turn) => turn.step('work', async () => {
      appendFileSync('effects', turn.text + '\\n');
      while (!existsSync('go')) await setTimeout(10);
      await setTimeout({ deadly: 50, long: 11_000 }[turn.text] ?? 400);
      if (turn.text === 'deadly') process.kill(process.pid, 'SIGKILL');
      return 'survived';
    }, { idempotent: true }),
  };`;

test.each([
  [1, 'long'],
  [3, 'short'],
])(
  'a task that kills the process ends at --max-recoveries %i, and takes no %s one along',
  async (max, neighbour) => {
    const cwd = folder({ 'agent.mjs': ONE_IS_DEADLY });
    const args = ['agent.mjs', '--state-dir', 'state', '--max-recoveries', String(max)];
    const first = await troupeServe(args, { cwd });
    const ids: string[] = [];
    for (const text of [neighbour, 'deadly', 'after']) ids.push((await first.start(text)).id);
    const deaths = () => readFileSync(join(cwd, 'effects'), 'utf8').match(/deadly/g)!.length;
    writeFileSync(join(cwd, 'go'), '');
    await first.ended;
    const env = { TROUPE_SECRET: SECRET, TROUPE_PORT: '0' };
    for (let count = 0; count < max; count++) {
      expect((await launch(['serve', ...args], { cwd, env }).ended).signal).toBe('SIGKILL');
    }
    const last = await troupeServe(args, { cwd });
    expect(statusText(await last.get(ids[1]!))).toMatch(/server_interrupted.*--max-recoveries/);
    for (const id of [ids[0]!, ids[2]!])
      expect(resultText(await last.reaches(id, 'completed'))).toBe('survived');
    expect(deaths()).toBe(max + 1);
  },
);

test('rebind treats queued, waiting and resumable tasks as it treats paused ones', async () => {
  const server = await serveSteps((turn) =>
    turn.text === 'sleeps'
      ? turn.sleep('nap', 1e9)
      : turn.step('long', untilAborted, { idempotent: true }),
  );
  const ids: string[] = [];
  for (const text of ['sleeps', 'runs', 'is queued'])
    ids.push((await server.start(text, { contextId: 'c' })).id);
  await server.reaches(ids[1]!, 'working');
  await server.close({ graceMs: 0 });
  const [changed, { stateDir }] = [resumable(() => 'new code', { version: '2' }), server];
  await expect(rebind(changed, { stateDir })).rejects.toThrow(
    '3 paused, queued or resumable task(s)',
  );
  const copy = copyDirectory(stateDir, newStateDir());

  await rebind(changed, { stateDir, paused: 'fail' });
  const failed = await startServer(changed, { stateDir });
  for (const id of ids) expect(statusText(await failed.get(id))).toContain('The agent was changed');
  await rebind(changed, { stateDir: copy, paused: 'keep' });
  const kept = await startServer(changed, { stateDir: copy });
  expect(resultText(await kept.reaches(ids[2]!, 'completed'))).toBe('new code');
});

test('output that a deploy adds is not taken for other output that was in its place', async () => {
  const agent = (isNew: boolean) => async (turn) => {
    await turn.step('look up', () => 1);
    if (isNew) await turn.artifact({ name: 'invoice', parts: [{ text: 'new' }] });
    turn.progress('looked up');
    await turn.artifact({ name: 'notes', parts: [{ text: 'old' }] });
    await turn.ask('approve', '?');
  };
  const server = await serveSteps(agent(false));
  const { id } = await server.send('go');
  const { artifacts } = await (await server.redeploy(agent(true))).send('yes', { taskId: id });
  expect(artifacts.map(({ name }) => name)).toEqual(['notes', 'invoice']);
});
