/** What a resumable turn says to its caller and does to its session counts once. */
import { expect, test } from 'vitest';
import type { Turn } from '../../index.js';
import { askForData } from '../support/ask-for-data.js';
import { contentsOf } from '../support/files.js';
import { never, serveSteps } from '../support/resumable.js';
import { brief, message, resultText, stateOf, statusText } from '../support/rpc.js';

const dataOf = (task) => task.artifacts.at(-1).parts[0].data;

test('a replay repeats no output, progress or metadata, even if its words differ', async () => {
  let runs = 0;
  const server = await serveSteps(async (turn) => {
    turn.progress(`run ${++runs}`);
    for (const piece of ['a', 'a']) {
      await turn.write(piece);
      await turn.artifact({ name: 'log', append: true, parts: [{ text: 'line' }] });
      await turn.step('inside', () => turn.write('b'));
      turn.setMetadata({ runs });
      turn.addEvidence(`proof ${runs}`);
      await turn.sleep('nap', 300);
    }
  });
  const events = await (await server.stream('go')).all();
  const task = await server.get(events[0].result.task.id);
  expect(events.map(brief).filter((one) => one !== 'working')).toEqual([
    'task submitted',
    '=a',
    '=line',
    '+b',
    '+a',
    '+line',
    '+b',
    '=abab',
    'completed',
  ]);
  expect(JSON.stringify(events).match(/run \d/g)).toEqual(
    expect.not.arrayContaining(['run 2', 'run 3']),
  );
  expect([runs, resultText(task), task.metadata.runs]).toEqual([3, 'abab|line|line', 2]);
  expect(task.metadata['outfitter-task/v1'].evidence).toEqual(['proof 1', 'proof 2']);
});

test('nor does a deploy that puts a step ahead of what was said', async () => {
  const rest = async (turn: Turn) => {
    await turn.write('once');
    await turn.ask('ok', '?');
  };
  const server = await serveSteps(rest);
  const { id } = await server.send('go');
  const after = await server.redeploy((turn) => turn.step('new', () => {}).then(() => rest(turn)));
  expect(resultText(await after.send('yes', { taskId: id }))).toBe('once');
});

test.each(['crash', 'retry'])('what an attempt wrote before a %s is replaced', async (fate) => {
  const server = await serveSteps(async (turn) => {
    await turn.write('Dear ');
    await turn.step(
      'draft',
      async ({ attempt }) => {
        await turn.write(attempt === 1 ? 'Bob' : 'Ada');
        await turn.artifact({ name: 'table', parts: [{ text: `try ${attempt}` }] });
        if (attempt > 1) return;
        await turn.artifact({ name: 'scrap', parts: [{ text: 'scrap' }] });
        if (fate === 'retry') throw new Error('again');
        await never();
      },
      { idempotent: true, retries: 1, retryDelayMs: 0 },
    );
    await turn.sleep('replay', 300);
  });
  const { id } = await server.start('go');
  await expect.poll(async () => resultText(await server.get(id))).toMatch(/scrap|try 2/);
  const after = fate === 'crash' ? await server.crash() : server;
  expect(resultText(await after.reaches(id, 'completed'))).toBe('Dear Ada|try 2');
  const told = (await (await after.subscribe(id, '0')).all())
    .map(brief)
    .filter((one) => /^[=+]/.test(one));
  expect(told).toEqual([
    '=Dear ',
    '+Bob',
    '=try 1',
    '=scrap',
    '=Dear ',
    '=',
    '=',
    '+Ada',
    '=try 2',
    '=Dear Ada',
  ]);
});

test('changes to the session count once, when run ends, and lose nothing that others did meanwhile', async () => {
  const server = await serveSteps(async (turn) => {
    if (turn.text === 'look') return { state: turn.state, history: await turn.history() };
    turn.state.visits = Number(turn.state.visits ?? 0) + 1;
    turn.remember(`${turn.text} outside`);
    await turn.step(
      'inside',
      ({ attempt }) => {
        turn.remember(`${turn.text} inside`);
        if (attempt === 1) throw new Error('again');
      },
      { retries: 1, retryDelayMs: 0 },
    );
    if (turn.text === 'slow') await turn.ask('ok', '?');
  });
  const look = async () => dataOf(await server.send('look', { contextId: 'c' }));
  const { id } = await server.send('slow', { contextId: 'c' });
  expect(await look()).toEqual({ state: {}, history: [] });
  await server.send('quick', { contextId: 'c' });
  await server.send('yes', { taskId: id });
  expect(await look()).toEqual({
    state: { visits: 2 },
    history: ['quick outside', 'quick inside', 'slow outside', 'slow inside'],
  });
});

test('a session artifact keeps its id through a replay, stored in a step or outside', async () => {
  const server = await serveSteps(async (turn) => {
    const { store, load, list, release } = turn.sessionArtifacts;
    if (turn.text === 'list') return (await list()).length;
    const outside = await store('outside');
    const ids = await turn.step('keep', async () => {
      const spare = await store('spare');
      await release(spare.id);
      return [outside.id, (await store('inside')).id];
    });
    await turn.ask('ok', '?');
    return Promise.all(ids.map(load));
  });
  const { id } = await server.send('go', { contextId: 'c' });
  const after = await server.crash();
  expect(dataOf(await after.send('yes', { taskId: id }))).toEqual(['outside', 'inside']);
  expect(dataOf(await after.send('list', { contextId: 'c' }))).toBe(2);
});

test('the output schema of the first message holds after an ask', async () => {
  const server = await serveSteps((turn) => turn.ask('how many', '?').then(({ text }) => text));
  const { metadata, extensions } = askForData({ type: 'number' });
  const { task } = await server.result('SendMessage', {
    message: message('go', { extensions }),
    metadata,
  });
  expect(statusText(await server.send('many', { taskId: task.id }))).toContain('number');
});

test('a pause that run returns starts a turn with steps of its own', async () => {
  let calls = 0;
  const server = await serveSteps(async (turn) => {
    const count = await turn.step('count', () => ++calls);
    await turn.write(`${turn.text} ${count}`);
    await turn.sleep('replay', 300);
    if (!turn.memo) return turn.inputRequired('?', 'memo');
  });
  const { id } = await server.send('first');
  expect(resultText(await server.send('second', { taskId: id }))).toBe('first 1|second 2');
});

test('a turn that was given a credential asks for it again after a wait, and keeps its steps', async () => {
  const used: string[] = [];
  const server = await serveSteps(async (turn) => {
    if (!turn.memo) return turn.authRequired('Sign in', 'memo');
    await turn.step('first', () => void used.push(turn.text));
    await turn.sleep('nap', 300);
    await turn.step('second', () => void used.push(turn.text));
  });
  const { id } = await server.send('go');
  await server.resume(id, 'token-1');
  await expect.poll(() => used).toEqual(['token-1']);
  expect(statusText(await server.reaches(id, 'auth_required'))).toBe('Sign in');
  await server.resume(id, 'token-2');
  expect([stateOf(await server.reaches(id, 'completed')), used]).toEqual([
    'completed',
    ['token-1', 'token-2'],
  ]);
  expect(JSON.stringify(contentsOf(server.stateDir))).not.toContain('token-');
});
