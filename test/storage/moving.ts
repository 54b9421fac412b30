/** What export and import promise, through the built command, of a store of any kind. */
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { approvalRequest } from '../../index.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { sumOf, Tally } from '../../storage/tools/lines.js';
import { everyStepAgent, writeEveryKindOfStep } from '../fixtures/every-kind-of-step.js';
import { BLOB, copyDirectory, everyKindAgent, ODD_CONTEXT } from '../fixtures/every-kind.js';
import { TIMELESS, WEBHOOK_SECRETS, writeEveryKind } from '../fixtures/every-kind.js';
import { TROUPE, troupeServe } from '../support/command.js';
import { folder, newStateDir, ROOT } from '../support/files.js';
import { calls, notingTool, startModel } from '../support/model.js';
import { startReceiver } from '../support/receiver.js';
import { resumable } from '../support/resumable.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';
import { directoryStore, linesOf, state, type TestStore } from '../support/stores.js';
import { serveTeam } from '../support/team.js';

const ECHO = { 'agent.mjs': "export default { description: 'x', run: (t) => t.text };" };
const dataOf = (task) => task.artifacts.at(-1).parts[0].data;

export async function exportOf(store: TestStore, flags = ' --with-secrets') {
  const { code, stdout, stderr } = await state(store, `export${flags}`);
  expect([code, stderr]).toEqual([0, '']);
  return stdout;
}

export async function importInto(store: TestStore, text: string, flags = '') {
  const { code, stdout, stderr } = await state(store, `import${flags}`, text);
  expect([code, stderr]).toEqual([0, '']);
  return stdout;
}

async function written<Told>(write: (stateDir: string) => Promise<Told>) {
  const stateDir = newStateDir();
  return { ...(await write(stateDir)), source: directoryStore(stateDir) };
}

function fixture(name: string) {
  const path = join(ROOT, 'test', 'fixtures', name);
  const told = JSON.parse(readFileSync(join(path, 'told.json'), 'utf8'));
  return { ...told, source: directoryStore(copyDirectory(path, newStateDir())) };
}

/** As a faulty exporter would have written them. */
function withSums([first, ...rest]: any[]) {
  const tally = new Tally();
  const summed = (line) => ({ ...line, sum: sumOf(JSON.stringify({ ...line, sum: undefined })) });
  const middle = rest.filter(({ type }) => type !== 'end').map(summed);
  for (const { sum } of middle) tally.add(sum);
  return [summed(first), ...middle, summed(tally.lastLine)]
    .map((line) => JSON.stringify(line))
    .join('\n');
}

/** The command, with its input left open and its output unread. */
function spawnState(store: TestStore, command: string) {
  const env = { ...process.env, ...store.env };
  const child = spawn(process.execPath, [TROUPE, 'state', command, ...store.args], { env });
  let stderr = '';
  child.stderr.on('data', (text) => (stderr += text));
  child.stdin.on('error', () => {});
  onTestFinished(() => void child.kill('SIGKILL'));
  const ended = Promise.all([once(child, 'exit'), once(child.stderr, 'end')]);
  return { child, ended: ended.then(([[code]]) => ({ code, stderr })) };
}

export function describeMoving(newStore: () => TestStore) {
  async function moved(source: TestStore, exportFlags?: string, importFlags?: string) {
    const target = newStore();
    await importInto(target, await exportOf(source, exportFlags), importFlags);
    return target;
  }

  describe('a move', () => {
    test("keeps a question for its role, and its caller's roles for the next turn", async () => {
      const agent = (turn) =>
        turn.memo
          ? turn.caller.roles.join()
          : turn.inputRequired(approvalRequest('pay', 7, { role: 'approver' }), 1);
      const source = directoryStore();
      const before = await serveTeam(agent, source.options);
      const { id: taskId } = await before.bob.rpc.send('x');
      const waiting = await before.alice.listApprovals();
      await before.server.close();
      const target = await moved(source);
      expect((await state(target, 'verify')).code).toBe(0);
      const { alice, bob } = await serveTeam(agent, target.options);
      expect(await alice.listApprovals()).toEqual(waiting);
      expect((await bob.rpc.trySend('yes', { taskId })).status).toBe(403);
      await alice.approve(waiting.approvals[0]!.id);
      expect((await bob.watchTask(taskId)).text).toBe('writer');
    });

    test.each(['format-1', 'format-2', 'format-2/steps'])(
      'of %s, and back into a directory, changes no record',
      async (name) => {
        const { source } = fixture(name);
        const there = await moved(source);
        const back = directoryStore();
        await importInto(back, await exportOf(there));
        const [original, ...copies] = await Promise.all(
          [source, there, back].map(async (store) => {
            const [{ binding }, ...rest] = linesOf(await exportOf(store));
            return [binding, new Set(rest.map((line) => JSON.stringify(line)))];
          }),
        );
        expect(copies).toEqual([original, original]);
      },
    );

    test.each([
      ["today's directory", () => written(writeEveryKind)],
      ['a directory of format 1', async () => fixture('format-1')],
    ])('of %s keeps tasks, streams, receipts, sessions and webhooks', async (_, make) => {
      const { source, tasks, bobs, artifacts } = await make();
      const { options } = await moved(source);
      const receiver = await startReceiver();
      const push = { push: true, pushAllow: [`127.0.0.1:${receiver.port}`] };
      const changed = { ...everyKindAgent, version: '2' };
      await expect(startServer(changed, options)).rejects.toThrow('a different agent');
      const server = await startServer(everyKindAgent, { ...TIMELESS, ...push, ...options });
      const original = await startServer(everyKindAgent, { ...TIMELESS, ...source.options });

      const { working, submitted, ...atRest } = tasks;
      for (const task of Object.values<any>(atRest))
        expect(await server.get(task.id)).toEqual(task);
      expect(await server.bob.get(bobs.id)).toEqual(bobs);
      for (const { id } of [working, submitted]) {
        const { metadata } = await server.reaches(id, 'failed');
        expect(metadata.kedi_interruption.reason).toBe('server_interrupted');
      }
      const replayOf = async (one) => (await one.subscribe(tasks.streamed.id, '2')).all();
      expect(await replayOf(server)).toEqual(await replayOf(original));

      expect(await server.send('stream', { messageId: 'streamed' })).toEqual(tasks.streamed);
      const dropped = await server.trySend('store', { messageId: 'dropped', contextId: 'shelf' });
      expect(dropped.reason).toBe('TASK_NOT_FOUND');

      expect(dataOf(await server.send('answer', { taskId: tasks.asking.id }))).toEqual({
        memo: { asked: 'which' },
        schema: { type: 'object' },
      });
      expect(dataOf(await server.send('recall', { contextId: ODD_CONTEXT }))).toEqual({
        state: { turns: 2 },
        history: ['remember first', { turn: 1 }, 'remember second', { turn: 2 }],
      });
      const load = (id: string) => server.send(`load ${id}`, { contextId: 'shelf' });
      expect(resultText(await load(artifacts.blob))).toBe(Buffer.from(BLOB).toString('base64'));
      expect(statusText(await load(artifacts.released))).toContain('released');
      expect(statusText(await load(artifacts.expired))).toContain('expired');

      const hook = { taskId: tasks.owed.id, id: 'hook' };
      const { url } = await server.result('GetTaskPushNotificationConfig', hook);
      expect(url).toContain(WEBHOOK_SECRETS.path);
      await server.result('CreateTaskPushNotificationConfig', { ...hook, url: receiver.url });
      await receiver.hears('completed');
    });

    test.each(['', ' --with-secrets'])(
      'by export%s carries on queued, cut-off and waiting turns, and repeats no step',
      async (flags) => {
        const { source, tasks, callbackPath, ...told } = await written(writeEveryKindOfStep);
        const target = await moved(await moved(source, flags), flags);
        const { agent, calls } = everyStepAgent();
        const server = await startServer(agent, { ...TIMELESS, ...target.options });
        const resultOf = async ({ id }) => resultText(await server.reaches(id, 'completed'));

        expect(await resultOf(tasks.cutOff)).toBe('first, again, done');
        const cutOff = told.calls.findLast(({ text }) => text === 'idempotent');
        expect(calls).toContainEqual({ ...cutOff, attempt: 2 });
        const history = dataOf(await server.send('recall', { contextId: 'busy' }));
        expect(history).toEqual(['idempotent', 'second', 'third']);
        expect(statusText(await server.reaches(tasks.inDoubt.id, 'failed'))).toContain('cut off');
        expect(await server.get(tasks.sleeping.id)).toEqual(tasks.sleeping);

        await fetch(server.url + callbackPath, { method: 'POST', body: 'posted' });
        expect(await resultOf(tasks.calledBack)).toBe('first, posted, signalled, done');
        const answered = await server.send('yes', { taskId: tasks.asking.id });
        expect(resultText(answered)).toBe('first, true, done');
        const metadata = { [KEEP_STEPS_URI]: { taskId: tasks.failed.id } };
        expect(resultText(await server.send('', { metadata }))).toBe('first, done');
        const firsts = calls.filter(({ step }) => step === 'first').map(({ text }) => text);
        expect(firsts).toEqual(['second', 'third']);
      },
    );

    test('wakes a sleeper, whose callback has a URL that works though no token was exported', async () => {
      const urls: string[] = [];
      const agent = resumable(async (turn) => {
        const { url, wait } = await turn.callback<string>('bank');
        await turn.sleep('nap', 1500);
        await turn.step('register', () => void urls.push(url));
        return wait();
      });
      const source = directoryStore();
      const before = await startServer(agent, source.options);
      const { id } = await before.start('go');
      await expect.poll(async () => statusText(await before.get(id))).toContain('Waiting');
      await before.close();
      const text = await exportOf(source, '');
      expect([text.includes('tcb_'), urls]).toEqual([false, []]);

      const target = newStore();
      await importInto(target, text);
      const server = await startServer(agent, target.options);
      await expect.poll(() => urls).toHaveLength(1);
      await fetch(urls[0]!, { method: 'POST', body: 'paid' });
      expect(resultText(await server.reaches(id, 'completed'))).toBe('paid');
    });

    test('keeps any text', async () => {
      const odd = 'nul \0, half \ud800, \u2028 \r\n \ufeff \u202e troupe.x';
      const value = JSON.parse(`{"__proto__":${JSON.stringify(odd)},"2":1,"1":2}`);
      const run = async (turn) => {
        if (turn.text === 'recall') return JSON.stringify([turn.state, await turn.history()]);
        turn.state.value = value;
        turn.remember(value);
        return odd;
      };
      const source = directoryStore();
      const before = await startServer(run, source.options);
      const task = await before.send(odd, { contextId: odd, messageId: odd });
      const server = await startServer(run, (await moved(await moved(source))).options);
      expect(await server.send(odd, { contextId: odd, messageId: odd })).toEqual(task);
      expect(resultText(await server.send('recall', { contextId: odd }))).toBe(
        JSON.stringify([{ value }, [value]]),
      );
    });
  });

  describe('an export without secrets', () => {
    test('is refused if a webhook is still needed, unless the loss is accepted', async () => {
      const { source, tasks } = fixture('format-2');
      const [text, target] = [await exportOf(source, ''), newStore()];
      const { code, stderr } = await state(target, 'import', text);
      expect([code, await target.exists()]).toEqual([1, false]);
      expect(stderr).toMatch(`nothing was imported: task ${tasks.owed.id} has a webhook`);
      expect(await importInto(target, text, ' --without-secrets')).toContain('lacks 2 webhook(s)');
      const server = await startServer(everyKindAgent, { ...TIMELESS, ...target.options });
      expect(await server.get(tasks.owed.id)).toEqual(tasks.owed);
    });

    test("lacks a tool's result that held one, and that tool does not simply run again", async () => {
      vi.stubEnv('SHOP_API_KEY', 'sk-shop-0123456789');
      onTestFinished(() => void vi.unstubAllEnvs());
      const look = notingTool(() => ({ key: process.env.SHOP_API_KEY }));
      const model = await startModel([calls(['look', {}]), calls(['pay', {}]), 'ok']);
      const pay = notingTool(() => new Promise(() => {}));
      const profile = model.profile({ resumable: true, tools: { look: look.tool, pay: pay.tool } });
      const stateDir = newStateDir();
      const { id } = await (await startServer(profile, { stateDir })).start('go');
      await expect.poll(() => pay.ran).toHaveLength(1);
      const [text, target] = [await exportOf(directoryStore(stateDir), ''), newStore()];
      expect(text).not.toContain('sk-shop');
      expect((await state(target, 'import', text)).stderr).toContain('may hold a secret');

      await importInto(target, text, ' --without-secrets');
      const server = await startServer(profile, target.options);
      const asked = statusText(await server.reaches(id, 'input_required'));
      expect([asked, look.ran.length]).toEqual([expect.stringContaining('look was cut off'), 1]);
    });
  });

  describe('an import', () => {
    test('takes an export as editors and other programs save it', async () => {
      const text = await exportOf(fixture('format-2').source);
      const lines = text.trimEnd().split('\n');
      const receipts = lines.filter((line) => line.startsWith('{"type":"receipt"')).reverse();
      const others = lines.filter((line) => !receipts.includes(line));
      const saved = [
        `\ufeff${lines.join('\r\n')}\r\n\r\n`,
        linesOf(text)
          .map((line) => JSON.stringify(line, null, 1).replaceAll(/\n */g, ' '))
          .join('\n\n'),
        [...others.slice(0, -1), ...receipts, others.at(-1)].join('\n'),
      ];
      for (const variant of saved) {
        const target = newStore();
        await importInto(target, variant);
        expect(linesOf(await exportOf(target)).at(-1)).toEqual(linesOf(text).at(-1));
      }
    });

    test('refuses an export that is not whole, names the cause, and leaves nothing', async () => {
      const text = await exportOf(fixture('format-2').source);
      const [lines, parsed] = [text.trimEnd().split('\n'), linesOf(text)];
      const at = (type: string) => parsed.findIndex((line) => line.type === type);
      const { exportFormat: _, hasSecrets: __, sum: ___, ...released } = parsed[0];
      const faults: [string, string | string[]][] = [
        ['the export is empty', ''],
        ['line 1 is not the start of an export', Buffer.from(text, 'utf16le').toString('latin1')],
        ['an earlier Troupe wrote this export', [JSON.stringify(released), lines[1]!]],
        ['has format 3', withSums(parsed.with(0, { ...parsed[0], exportFormat: 3 }))],
        ['the export is cut off', lines.slice(0, -1)],
        ['is cut off or damaged', text.slice(0, -300)],
        ['has been changed or damaged', text.replace('Sign in', 'Sign up')],
        [`was written with ${lines.length}`, lines.toSpliced(at('session'), 1)],
        ['a line twice|was written with', lines.toSpliced(at('log'), 0, lines[at('log')]!)],
        ['begins with a "artifact" line', lines.toSorted()],
        ['a log follows a receipt', lines.toSpliced(1, 0, lines[at('receipt')]!)],
        [`a second export begins on line ${lines.length + 1}`, text + text],
        ['of a damaged store', lines.with(-1, '{"type":"unreadable","problem":"page 7"}')],
        ['unknown type "weather"', withSums(parsed.toSpliced(-1, 0, { type: 'weather' }))],
        ['records disagree', withSums(parsed.filter(({ type }) => type !== 'session'))],
      ];
      const target = newStore();
      for (const [cause, fault] of faults) {
        const { code, stderr } = await state(target, 'import', [fault].flat().join('\n'));
        expect(stderr).toMatch(new RegExp(`^troupe: nothing was imported: .*(${cause}).*\n$`));
        expect([code, await target.exists()]).toEqual([1, false]);
      }
    });

    test('takes a store that was served and never used, but none with a server or a task', async () => {
      const [text, target] = [await exportOf(fixture('format-2').source), newStore()];
      const refusal = async () => (await state(target, 'import', text)).stderr;
      const idle = await startServer(() => 'other', target.options);
      expect(await refusal()).toContain('is in use by');
      await idle.close();
      await importInto(newStore(), await exportOf(target));

      await importInto(target, text);
      const before = await exportOf(target);
      expect(await refusal()).toContain('already holds tasks; nothing is ever overwritten');
      expect(await exportOf(target)).toBe(before);
    });

    test.each(['SIGKILL', 'SIGINT'] as const)(
      'that is ended by %s leaves no store, and can be run again',
      async (signal) => {
        const source = directoryStore();
        const server = await startServer(({ text }) => text, source.options);
        for (let sent = 0; sent < 8; sent++) await server.send('x'.repeat(1_000_000));
        const [text, target] = [await exportOf(source), newStore()];
        const { child, ended } = spawnState(target, 'import');
        // By the time that all but the end has been read, several batches are written.
        await new Promise((done) => child.stdin.write(text.slice(0, -20), done));
        child.kill(signal);
        const said = signal === 'SIGINT' ? 'nothing was imported: interrupted by SIGINT' : '';
        expect((await ended).stderr).toContain(said);
        expect(await target.exists()).toBe(false);
        expect(await importInto(target, text)).toContain('holds 8 task(s)');
      },
    );
  });

  describe('beside a busy server, an export', () => {
    async function busy(text: string) {
      const store = newStore();
      const limits = ['--max-tasks-per-principal=20', '--max-sessions=20'];
      const args = ['agent.mjs', ...limits, ...store.serveArgs];
      const server = await troupeServe(args, { cwd: folder(ECHO), env: store.env });
      let [sent, isBusy] = [0, true];
      const client = async () => {
        for (; isBusy; sent++) expect(stateOf(await server.send(text))).toBe('completed');
      };
      const load = Promise.all([client(), client(), client(), client()]);
      await expect.poll(() => sent).toBeGreaterThan(30);
      return { store, stop: () => ((isBusy = false), load) };
    }

    test('is of one moment, and so is a check', async () => {
      const { store, stop } = await busy('hello');
      for (let round = 0; round < 3; round++) {
        await importInto(directoryStore(), await exportOf(store, ''));
        expect((await state(store, 'verify')).stdout).toContain('is sound');
      }
      await stop();
    });

    test('whose reader stalls is ended, with the reason', async () => {
      // Random, since PostgreSQL would compress it.
      const { store, stop } = await busy(randomBytes(150_000).toString('base64'));
      const { code, stderr } = await spawnState(store, 'export').ended;
      await stop();
      expect([code, stderr]).toEqual([1, expect.stringMatching(/reader is slow.*has grown by/)]);
    });
  });

  test('an export waits for a slow reader while the store does not grow', async () => {
    const store = await moved(fixture('format-2').source);
    const { child, ended } = spawnState(store, 'export');
    await once(child.stdout, 'readable');
    await setTimeout(1000);
    expect(await textOf(child.stdout)).toBe(await exportOf(store, ''));
    expect(await ended).toEqual({ code: 0, stderr: '' });
  });
}
