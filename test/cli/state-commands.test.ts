import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Snapshot } from '../../storage/lmdb/data-file/snapshot.js';
import { copyState } from '../../storage/lmdb/tools/copy.js';
import { verifyState } from '../../storage/lmdb/tools/verify.js';
import { BLOB, everyKindAgent, ODD_CONTEXT, TIMELESS } from '../fixtures/every-kind.js';
import { WEBHOOK_SECRETS, writeEveryKind } from '../fixtures/every-kind.js';
import { troupe, troupeServe } from '../support/command.js';
import { contentsOf, folder } from '../support/files.js';
import { serveSteps } from '../support/resumable.js';
import { resultText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const CONTROLS = /[^\P{Cc}\n]/u;
const modeOf = (path: string) => (statSync(path).mode & 0o777).toString(8);
const linesOf = (stdout: string) =>
  stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

async function everyKind() {
  const cwd = folder();
  const stateDir = join(cwd, 'state');
  const told = await writeEveryKind(stateDir);
  return {
    ...told,
    cwd,
    stateDir,
    state: (...args: string[]) => troupe(['state', ...args], { cwd }),
  };
}

function replaceIn(path: string, text: string, replacement: string) {
  writeFileSync(path, readFileSync(path, 'latin1').replaceAll(text, replacement), 'latin1');
}

test('info and verify describe a directory, as text or JSON, and change nothing', async () => {
  const { state, stateDir, totalSize } = await everyKind();
  replaceIn(join(stateDir, 'troupe.json'), 'every-kind', String.raw`every\u001b[2J\nkind`);
  const before = contentsOf(stateDir);

  const { stdout } = await state('info', 'state');
  expect(stdout).toMatch(new RegExp(`^Tasks +${totalSize + 1}$`, 'm'));
  expect(stdout).toMatch(/^ {2}auth_required +1$/m);
  expect(stdout).toContain(String.raw`every\u001b[2J\nkind`);
  expect(stdout).not.toMatch(CONTROLS);
  expect(JSON.parse((await state('info', 'state', '-o', 'json')).stdout)).toMatchObject({
    format: 2,
    sealed: false,
    tasks: { submitted: 1, working: 1, rejected: 2 },
    principals: 2,
    tasksOwedToWebhooks: 1,
  });
  expect(await state('verify', 'state')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      new RegExp(`^state is sound at commit \\d+: ${totalSize + 1} task`),
    ),
  });
  expect(contentsOf(stateDir)).toEqual(before);
});

test('export gives every record, without credentials or control characters', async () => {
  const { state, tasks, artifacts, totalSize } = await everyKind();
  const { code, stdout } = await state('export', 'state');
  const lines = linesOf(stdout);
  const ofType = (wanted: string) => lines.filter(({ type }) => type === wanted);
  expect([code, lines[0].type, ofType('task').length]).toEqual([0, 'directory', totalSize + 1]);
  for (const told of Object.values(tasks)) {
    expect(ofType('task').find(({ task }) => task.id === told.id).task).toEqual(told);
  }
  expect(ofType('task').find(({ task }) => task.id === tasks.owed.id).webhooks).toEqual([
    { id: 'hook', origin: expect.stringMatching(/^http:\/\/127.0.0.1:\d+$/), owed: true },
  ]);
  expect(ofType('session').find(({ contextId }) => contextId === ODD_CONTEXT)).toMatchObject({
    state: { turns: 2 },
    history: { length: 4 },
  });
  const blob = ofType('artifact').find(({ artifact }) => artifact.id === artifacts.blob);
  expect(blob.base64).toBe(Buffer.from(BLOB).toString('base64'));
  const taskIds = ofType('task').map(({ task }) => task.id);
  expect(ofType('receipt').filter(({ taskId }) => !taskIds.includes(taskId))).toHaveLength(1);
  for (const secret of Object.values(WEBHOOK_SECRETS)) expect(stdout).not.toContain(secret);
  expect(stdout).not.toMatch(CONTROLS);
});

test('export gives the artifacts of a session, whatever its name', async () => {
  const cwd = folder();
  const server = await startServer(everyKindAgent, { stateDir: join(cwd, 'state') });
  const contexts = ['GERMANY', ODD_CONTEXT, 'artifact'];
  for (const contextId of contexts) await server.send('store', { contextId });
  const lines = linesOf((await troupe(['state', 'export', 'state'], { cwd })).stdout);
  const owners = lines.filter(({ type }) => type === 'artifact').map(({ contextId }) => contextId);
  expect(new Set(owners)).toEqual(new Set(contexts));
});

test('export gives the steps of a task that has any, whole and without tokens', async () => {
  const long = 'x'.repeat(10_000);
  const server = await serveSteps(async (turn) => {
    if (turn.text === 'plain') return;
    const { url, wait } = await turn.callback('settled');
    await turn.step('pay', () => ({ long, [url]: url }));
    await wait({ timeoutMs: 60_000 });
  });
  const [plain, { id }] = [await server.send('plain'), await server.start('refund')];
  await server.waits(id);
  const { stdout } = await troupe(['state', 'export', server.stateDir]);
  const lineOf = (taskId: string) => linesOf(stdout).find(({ task }) => task?.id === taskId);
  expect(lineOf(plain.id)).not.toHaveProperty('steps');
  expect(lineOf(id).steps).toMatchObject([
    { name: 'settled', kind: 'callback', state: 'done' },
    { name: 'pay', kind: 'step', state: 'done', attempts: 1, result: { long } },
    { name: 'settled', kind: 'wait', state: 'waiting', until: expect.any(Number) },
  ]);
  expect(stdout).not.toContain('tcb_');
});

test('an empty name is not taken for the working directory', async () => {
  const { stateDir } = await everyKind();
  const { code, stderr } = await troupe(['state', 'verify', ''], { cwd: stateDir });
  expect([code, stderr]).toEqual([1, expect.stringContaining('state directory is empty')]);
});

test('of a damaged directory, verify and export name the loss, and no backup is made', async () => {
  const { state, cwd, stateDir, tasks, totalSize } = await everyKind();
  replaceIn(join(stateDir, 'data.mdb'), 'Sign in', 'Sign up');
  const loss = `task ${tasks.authorizing.id}: `;

  const verified = await state('verify', 'state', '--output', 'json');
  expect([verified.code, JSON.parse(verified.stdout).sound]).toEqual([1, false]);
  expect(verified.stdout).toContain(loss);

  const exported = await state('export', 'state');
  const lines = linesOf(exported.stdout);
  expect([exported.code, exported.stderr]).toEqual([1, expect.stringContaining('is damaged')]);
  expect(lines.filter(({ type }) => type === 'task')).toHaveLength(totalSize);
  expect(lines.at(-1)).toEqual({ type: 'unreadable', problem: expect.stringContaining(loss) });

  expect((await state('backup', 'state', 'copy')).stderr).toContain('checksum');
  expect(readdirSync(cwd)).toEqual(['state']);
});

test('export goes round a lost header and a lost page', async () => {
  const { state, stateDir, bobs } = await everyKind();
  const snapshot = new Snapshot(stateDir);
  const { pageSize, commit } = snapshot.header;
  const firstLeaf = snapshot.rows.leafFor('')!.number;
  snapshot.close();
  const bytes = readFileSync(join(stateDir, 'data.mdb'));
  for (const page of [(commit + 1) % 2, firstLeaf])
    bytes.fill(0, page * pageSize, (page + 1) * pageSize);
  writeFileSync(join(stateDir, 'data.mdb'), bytes);
  const { code, stdout } = await state('export', 'state');
  expect(code).toBe(1);
  for (const part of [bobs.id, 'its header on page', `page ${firstLeaf} is not`]) {
    expect(stdout).toContain(part);
  }
});

test('a backup is private and, restored, serves all that the original held', async () => {
  const { state, cwd, tasks, artifacts } = await everyKind();
  expect((await state('backup', 'state', 'backups/monday/')).stdout).toContain(
    'holds state as of commit',
  );
  const backup = join(cwd, 'backups', 'monday');
  expect(modeOf(backup)).toBe('700');
  expect(new Set(readdirSync(backup).map((name) => modeOf(join(backup, name))))).toEqual(
    new Set(['600']),
  );
  const before = contentsOf(backup);

  mkdirSync(join(cwd, 'mounted', 'lost+found'), { recursive: true, mode: 0o700 });
  const original = linesOf((await state('export', 'state')).stdout).slice(1);
  for (const target of ['new', 'mounted']) {
    expect((await state('restore', backup, target)).code).toBe(0);
    expect(linesOf((await state('export', target)).stdout).slice(1)).toEqual(original);
    const server = await startServer(everyKindAgent, { ...TIMELESS, stateDir: join(cwd, target) });
    expect(await server.send('stream', { messageId: 'streamed' })).toEqual(tasks.streamed);
    const loaded = await server.send(`load ${artifacts.blob}`, { contextId: 'shelf' });
    expect(resultText(loaded)).toBe(Buffer.from(BLOB).toString('base64'));
  }
  expect(contentsOf(backup)).toEqual(before);
});

test('a copy overwrites nothing, and an interrupted one leaves nothing', async () => {
  const { cwd, stateDir } = await everyKind();
  const [live, file, open] = ['live', 'file', 'open'].map((name) => join(cwd, name)) as [
    string,
    string,
    string,
  ];
  const server = await startServer(everyKindAgent, { stateDir: live });
  const task = await server.send('reject');
  writeFileSync(file, 'mine');
  mkdirSync(open);
  chmodSync(open, 0o755);
  for (const target of [live, stateDir, file, cwd]) {
    await expect(copyState(stateDir, target)).rejects.toThrow('nothing is ever overwritten');
  }
  await expect(copyState(stateDir, open)).rejects.toThrow(`chmod 700 ${open}`);
  await expect(copyState(stateDir, '')).rejects.toThrow('is empty');
  const stopped = AbortSignal.abort(new Error('stopped'));
  await expect(copyState(stateDir, join(cwd, 'copy'), stopped)).rejects.toThrow(
    'was not written: stopped',
  );
  expect(readdirSync(cwd).sort()).toEqual(['file', 'live', 'open', 'state']);
  expect([await server.get(task.id), readFileSync(file, 'utf8')]).toEqual([task, 'mine']);
});

test('every command refuses a newer format, untouched', async () => {
  const cwd = folder({ 'state/troupe.json': '{"format":3}' });
  const before = contentsOf(join(cwd, 'state'));
  for (const [name, ...rest] of [['info'], ['verify'], ['export'], ['restore', 'copy']]) {
    const { code, stderr } = await troupe(['state', name!, 'state', ...rest], { cwd });
    expect([code, stderr]).toEqual([1, expect.stringContaining('has format 3')]);
  }
  expect([readdirSync(cwd), contentsOf(join(cwd, 'state'))]).toEqual([['state'], before]);
});

test('beside a busy server, a backup is one whole commit and the server loses none', async () => {
  const cwd = folder({ 'agent.mjs': "export default { description: 'x', run: (t) => t.text };" });
  const args = ['agent.mjs', '--max-tasks-per-principal=100', '--max-sessions=100', '--state-dir'];
  const server = await troupeServe([...args, 'state'], { cwd });
  const early = await server.send('early');
  let [sent, isBusy] = [1, true];
  const client = async () => {
    while (isBusy) expect(resultText(await server.send(`task ${sent++}`))).toContain('task');
  };
  const load = Promise.all(Array.from({ length: 8 }, client));
  await expect.poll(() => sent).toBeGreaterThan(120);
  for (const command of [['verify'], ['export'], ['info'], ['backup', 'copy']]) {
    const { code, stderr } = await troupe(['state', command[0]!, 'state', ...command.slice(1)], {
      cwd,
    });
    expect([code, stderr]).toEqual([0, '']);
  }
  isBusy = false;
  await load;
  expect((await server.call('GetTask', { id: early.id })).reason).toBe('TASK_NOT_FOUND');
  expect(await verifyState(join(cwd, 'copy'))).toMatchObject({
    problems: [],
    checked: { tasks: 100 },
  });
  expect(await verifyState(join(cwd, 'state'))).toMatchObject({
    problems: [],
    checked: { receipts: sent },
  });
});
