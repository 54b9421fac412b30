import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { taskChart } from '../../machines/task.js';
import { expectText, expectTitles, useBrowser } from '../support/browser.js';
import { launch } from '../support/command.js';
import { serveStepsWithConsole, serveWithConsole } from '../support/console.js';
import { folder, ROOT } from '../support/files.js';
import { SECRET } from '../support/rpc.js';
import { startStatelyStandIn } from '../support/stately-stand-in.js';

const open = useBrowser();

async function startBridge(serve = serveWithConsole) {
  const stately = await startStatelyStandIn();
  const server = await serve([], stately.url);
  const home = await open(server.consoleUrl);
  await expectText(home.getByRole('status')).toBe('Live');

  async function openView() {
    const popup = home.waitForEvent('popup');
    await home.getByRole('link', { name: 'Stately inspector' }).click();
    const page = await popup;
    await expectText(page.getByRole('status')).toBe('Live');
    const frame = page.frame({ url: stately.url })!;
    const received = (): Promise<any[]> => frame.evaluate('received');
    /** The states that each actor whose name starts so was seen in. */
    async function statesOf(name: string) {
      const events = await received();
      const actors = events
        .filter((event) => event.name?.startsWith(name))
        .map(({ sessionId }) => sessionId);
      return events
        .filter(({ type, sessionId }) => type === '@xstate.snapshot' && actors.includes(sessionId))
        .map(({ snapshot }) => snapshot.value);
    }
    return { page, frame, received, sees: (name: string) => expect.poll(() => statesOf(name)) };
  }
  const token = new URL(home.url()).searchParams.get('token')!;
  return { ...server, token, home, stately, openView };
}

test("Stately's page is not asked for until its view is opened, and never learns the token", async () => {
  const { stately, openView, token, send } = await startBridge();
  await send('hello');
  expect(stately.requests).toEqual([]);
  const { frame } = await openView();
  expect(stately.requests[0]).toMatchObject({ url: '/inspect' });
  expect(JSON.stringify(stately.requests)).not.toContain(token);
  expect(await frame.evaluate('[document.referrer, window.name]')).toEqual(['', '']);
});

test('actors that were already alive show up, with their names, charts and states', async () => {
  const server = await startBridge();
  const { start, cancel, openView } = server;
  const { id } = await start('hold on');
  await server.reaches(id, 'working');
  const { received, sees } = await openView();
  await sees(`task ${id}`).toEqual([{ working: 'running' }]);
  await sees('session ').toEqual(['running']);
  const { definition } = (await received()).find(({ name }) => name === `task ${id}`);
  // The package sends a function, such as XState's `and`, as its name.
  const config = JSON.stringify(taskChart.config, (_, value) =>
    typeof value === 'function' ? { type: value.name } : value,
  );
  expect(JSON.parse(definition)).toEqual(JSON.parse(config));
  await cancel(id);
  await sees(`task ${id}`).toContain('canceled');
});

test("an agent's own calls show up, whether they began before the view or after", async () => {
  const { url, start, send, list, openView } = await startBridge();
  await start(`call ${url} hold on`);
  await expect.poll(async () => (await list({ status: 'TASK_STATE_WORKING' })).totalSize).toBe(2);
  const { sees } = await openView();
  await sees('client').toContainEqual({ streaming: 'listening' });
  await send(`call ${url} hello`);
  await sees('client').toContain('settled');
});

test('waiting and resuming show up, without the name, result, question or error of a step', async () => {
  const { send, start, openView } = await startBridge(serveStepsWithConsole);
  const { frame, sees } = await openView();
  const sleeper = await send('sleep 300 PRIVATE');
  for (const state of [{ working: 'waiting' }, { working: 'queued' }, 'completed']) {
    await sees(`task ${sleeper.id}`).toContainEqual(state);
  }
  const { id } = await send('refund PRIVATE');
  await start('yes PRIVATE', { taskId: id });
  await sees(`task ${id}`).toContainEqual({ working: 'waiting' });

  const posted = await frame.evaluate<any[]>('posted');
  expect(posted.map(({ event }) => event?.type)).toEqual(
    expect.arrayContaining(['record', 'wait', 'wake']),
  );
  expect(JSON.stringify(posted)).not.toMatch(/PRIVATE|approve|settled|E_NO|tcb_/);
});

test("all that is posted fits the package's event types, and holds nobody's words", async () => {
  const { url, send, token, openView } = await startBridge();
  const { frame, received, sees } = await openView();
  const words = { contextId: 'PRIVATE context', messageId: 'PRIVATE id', metadata: { PRIVATE: 1 } };
  const { id } = await send('everywhere PRIVATE words', words);
  await send('fail PRIVATE error', { taskId: id });
  await send(`call ${url} PRIVATE request`);
  await send(`call ${url} fail PRIVATE remote error`);
  const last = await send('the end');
  await sees(`task ${last.id}`).toContain('completed');

  const [posted, accepted] = await frame.evaluate<any[]>('[posted, received]');
  expect(accepted).toEqual(posted);
  expect((await received()).map(({ event }) => event?.type)).toEqual(
    expect.arrayContaining(['message', 'progress', 'askForInput', 'fail', 'enqueue', 'sighted']),
  );
  const json = JSON.stringify(posted);
  for (const secret of ['PRIVATE', 'alice', SECRET, token, url]) expect(json).not.toContain(secret);

  // JSON leaves out a field that is undefined, and nothing else is relaxed.
  const cwd = folder({
    'posted.mts': `import type { StatelyInspectionEvent } from '@statelyai/inspect';
      type Sent<T> = T extends object
        ? { [K in keyof T as undefined extends T[K] ? never : K]: Sent<T[K]> } &
          { [K in keyof T as undefined extends T[K] ? K : never]?: T[K] } & Record<string, unknown>
        : T;
      export const posted: Sent<StatelyInspectionEvent>[] = ${json};`,
  });
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  const flags = ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', 'posted.mts'];
  const checked = await launch(flags, { cwd, program: [join(ROOT, 'node_modules/.bin/tsc')] })
    .ended;
  expect(checked).toMatchObject({ code: 0, stdout: '' });
});

test('with seven views open, each is fed and the console works, also after the newest is closed', async () => {
  const { home, send, openView } = await startBridge();
  const views = [];
  while (views.length < 7) views.push(await openView());
  const { id } = await send('hello');
  await expectTitles(home).toEqual(['hello']);
  for (const { sees } of views) await sees(`task ${id}`).toContain('completed');

  await views.pop()!.page.close();
  await views[0]!.page.bringToFront();
  const introductions = async () => {
    await send('again');
    return (await views[0]!.received()).filter(({ name }) => name?.startsWith('task ')).length;
  };
  await expect.poll(introductions).toBeGreaterThan(1);
});

test('a page that fails to load gets advice, and the console goes on', async () => {
  const stately = await startStatelyStandIn();
  const { consoleUrl, send } = await serveWithConsole([], stately.url);
  const home = await open(consoleUrl);
  await home.context().route(stately.url, (route) => route.abort());
  const popup = home.waitForEvent('popup');
  await home.getByRole('link', { name: 'Stately inspector' }).click();
  const page = await popup;
  await expectText(page.getByRole('alert')).toMatch(/has not answered.*--inspect-stately-url/);
  await expectText(page.getByRole('status')).toBe('Not loaded');
  await send('hello');
  await expectTitles(home).toEqual(['hello']);
});
