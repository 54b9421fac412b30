import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { everyStepAgent, writeEveryKindOfStep } from '../fixtures/every-kind-of-step.js';
import { TIMELESS, writeEveryKind } from '../fixtures/every-kind.js';
import { exportOf, importInto } from '../storage/moving.js';
import { inShell, launch, troupeServe } from '../support/command.js';
import { databaseProxy } from '../support/database-proxy.js';
import { databaseStore, databaseUrl, newDatabase, psql } from '../support/database.js';
import { folder, newStateDir } from '../support/files.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';
import { directoryStore, linesOf, state } from '../support/stores.js';

async function filled<Told>(write: (stateDir: string) => Promise<Told>) {
  const source = directoryStore(newStateDir());
  const told = await write(source.options.stateDir!);
  const [text, store] = [await exportOf(source), databaseStore()];
  await importInto(store, text);
  return { ...told, source, text, store, schema: store.options.databaseSchema };
}

test('info, verify and inspect show a database as they would a directory', async () => {
  const { source, store, schema, tasks } = await filled(writeEveryKind);
  const [ofDirectory, ofDatabase] = await Promise.all(
    [source, store].map(async (one) => JSON.parse((await state(one, 'info -o json')).stdout)),
  );
  const { commit: _, sealed: __, usedBytes: ___, ...shared } = ofDirectory;
  expect(ofDatabase).toEqual({ ...shared, fileBytes: expect.any(Number), replicas: [] });
  expect((await state(store, 'verify')).stdout).toMatch(
    new RegExp(`^schema ${schema} of database .* is sound: \\d+ task`),
  );

  const { output } = launch(['inspect', ...store.args], store);
  await expect.poll(() => output.stdout + output.stderr).toContain('token=');
  const url = new URL(output.stdout);
  url.pathname = '/api/tasks';
  expect(await (await fetch(url)).text()).toContain(tasks.asking.id);
});

test('info names the replicas that are running', async () => {
  const store = databaseStore();
  await startServer(() => {}, store.options);
  expect((await state(store, 'info')).stdout).toMatch(
    new RegExp(`Replicas +\\S+:${process.pid}\n`),
  );
});

test('the reading commands refuse a schema that nothing has served, and do not make it', async () => {
  const store = databaseStore();
  for (const words of [['state', 'info'], ['state', 'verify'], ['state', 'export'], ['inspect']]) {
    const { code, stderr } = await launch([...words, ...store.args], store).ended;
    expect([code, stderr]).toEqual([1, expect.stringContaining('holds no state')]);
  }
  expect(await store.exists()).toBe(false);
});

test('verify names each way in which the tables can disagree, and export goes round a loss', async () => {
  const { store, schema, tasks } = await filled(writeEveryKind);
  const its = (name: keyof typeof tasks) => `'${tasks[name].id}'`;
  const faults = {
    'events are stored': `DELETE FROM $.events WHERE task = ${its('streamed')} AND number = 2`,
    'its record is not its own': `UPDATE $.tasks SET record = '{}' WHERE id = ${its('rejected')}`,
    'its record and its state disagree': `UPDATE $.tasks SET state = 'failed' WHERE id = ${its('kept')}`,
    "its turn's input is missing": `UPDATE $.tasks SET input = NULL WHERE id = ${its('submitted')}`,
    [`its task ${tasks.failed.id} is missing`]: `DELETE FROM $.tasks WHERE id = ${its('failed')}`,
    'it has events, but no record': '',
    'would be forgotten': `UPDATE $.receipts SET dropped_at = 1 WHERE task = ${its('asking')}`,
    'does not match its hash': "UPDATE $.session_artifacts SET payload = 'x' WHERE fate IS NULL",
    miscounted: 'UPDATE $.sessions SET unfinished_tasks = 9',
    'not as long as it says': 'DELETE FROM $.history WHERE position = 1',
    'no replica would take its queue': 'UPDATE $.sessions SET vacant_since = NULL',
    'one of its webhooks': 'UPDATE $.webhooks SET last_event = 1',
    'it has steps, but no record': "INSERT INTO $.steps VALUES ('ghost', 1, '[]')",
    'it has a history, but no record': "INSERT INTO $.history VALUES ('ghost', 0, '1')",
    'it has artifacts, but no record': "INSERT INTO $.session_artifacts VALUES ('ghost', 'a')",
  };
  await psql(Object.values(faults).join(';').replaceAll('$', schema!));
  const { code, stdout } = await state(store, 'verify');
  expect(code).toBe(1);
  for (const complaint of Object.keys(faults)) expect(stdout).toContain(complaint);

  const exported = await state(store, 'export');
  expect([exported.code, linesOf(exported.stdout).at(-1).type]).toEqual([1, 'unreadable']);
  expect(exported.stdout).toContain(tasks.asking.id);
});

test('a signal that was taken for another replica, and not yet handed over, moves too', async () => {
  const { store, schema, tasks, text } = await filled(writeEveryKindOfStep);
  const taskId = tasks.calledBack.id;
  const { step } = linesOf(text).find((line) => line.type === 'callback' && line.name === 'bank');
  const signal = { type: 'signal', id: 's', at: Date.now(), name: 'bank', step, value: 'mailed' };
  const letter = { id: 'l', taskId, command: { type: 'signal', signal } };
  await psql(`INSERT INTO ${schema}.letters (id, task, session, letter) VALUES ('l', $1, '', $2)`, [
    taskId,
    letter,
  ]);
  const target = directoryStore();
  await importInto(target, await exportOf(store));
  const server = await startServer(everyStepAgent().agent, { ...TIMELESS, ...target.options });
  expect(resultText(await server.reaches(taskId, 'completed'))).toContain('mailed, signalled');
});

test.each([true, false])(
  'an import whose commit is not answered does not claim to know (landed: %s)',
  async (lands) => {
    const { text } = await filled(writeEveryKindOfStep);
    const [where, proxy] = [newDatabase(), await databaseProxy(databaseUrl())];
    proxy.cutAtCommit = { of: 'ANALYZE', lands };
    const cut = await state(databaseStore({ ...where, databaseUrl: proxy.url }), 'import', text);
    expect([cut.code, cut.stderr]).toEqual([1, expect.stringContaining('all of it or nothing')]);
    expect((await state(databaseStore(where), 'info')).code).toBe(lands ? 0 : 1);
  },
);

const AGENT = `export default {
  description: 'Waits',
  resumable: true,
  async run(turn) {
    if (turn.text === 'ask') return (await turn.ask('which', 'Which?')).text;
    await turn.sleep('nap', 2000);
    return 'woke';
  },
};`;

test.each([
  ['--keep-paused', 'completed'],
  ['--fail-paused', 'failed'],
])('rebind works as a refused start prints it; with %s tasks end %s', async (flag, end) => {
  const { serveArgs } = databaseStore();
  const cwd = folder({ 'agent.mjs': AGENT, 'the url': databaseUrl() });
  const serve = () =>
    troupeServe(['agent.mjs', '--database-url-file', 'the url', ...serveArgs], { cwd });
  const first = await serve();
  const asking = await first.send('ask');
  appendFileSync(join(cwd, 'agent.mjs'), '// changed');
  const [advice] = /troupe state rebind .*/.exec(await serve().then(() => '', String))!;
  const rebind = () => inShell(advice.replace('--keep-paused', flag), { cwd });
  expect((await rebind()).stderr).toContain('is in use by 1 replica(s)');

  const sleeping = await first.start('sleep');
  await expect.poll(async () => statusText(await first.get(sleeping.id))).toContain('Waiting');
  await first.kill('SIGTERM');
  expect(await rebind()).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/is bound to agent.mjs: the served file changed\n\w+ 2 paused/),
  });
  const second = await serve();
  await second.trySend('this', { taskId: asking.id });
  const tasks = [await second.get(asking.id), await second.reaches(sleeping.id, end)];
  expect(tasks.map(stateOf)).toEqual([end, end]);
  expect(tasks.map((task) => task.artifacts && resultText(task))).toEqual(
    end === 'completed' ? ['this', 'woke'] : [undefined, undefined],
  );
});
