import { once } from 'node:events';
import { createServer } from 'node:http';
import type { Page } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import {
  expectMarked,
  expectText,
  expectTexts,
  openRow,
  press,
  useBrowser,
} from '../support/browser.js';
import { lineage, newGate, serveStepsWithConsole, troupeInspect } from '../support/console.js';
import { newStateDir } from '../support/files.js';

const open = useBrowser();

const expectColumn = (page: Page, column: string) => expectTexts(page.locator(`.step .${column}`));
const expectStates = (page: Page) => expectTexts(page.locator('.steps .badge'));

test('steps are shown as text, and the page follows the task from its question to its wait', async () => {
  const { consoleUrl, send } = await serveStepsWithConsole();
  const markup = '<img src=x class=written>';
  const { id } = await send(`refund ${markup}`);
  const page = await open(`${consoleUrl}#task=${id}`);
  await page.getByRole('link', { name: 'Steps 3' }).click();
  const notice = page.locator('.notice');
  await expectColumn(page, 'name').toEqual([`look up ${markup}`, 'check', 'approve']);
  await expectColumn(page, 'tag').toEqual(['2 attempts', 'ask']);
  await expectColumn(page, 'outcome').toEqual([
    `{"order":"${markup}"}`,
    `Error (E_NO): ${markup}`,
    expect.stringMatching(/^Until .*\(in 1 d 23 h\)\. Refund <img/),
  ]);
  await expectText(notice).toMatch(/meanwhile\.The question approve runs out .*\(in 1 d 23 h\)/);

  await page.getByLabel('Answer').fill('yes');
  await page.getByRole('button', { name: 'Send' }).click();
  await expectStates(page).toEqual(['done', 'failed', 'done', 'done', 'done', 'waiting']);
  await expectText(notice).toMatch(/^Waiting for a callback.*the callback settled has no deadline/);
  expect(await page.locator('.written').count()).toBe(0);
  expect(await page.content()).not.toContain('tcb_');
  await page.getByRole('link', { name: 'Timeline' }).click();
  await expectMarked(page, '.current').toEqual(['task.working.waiting']);
  await expectMarked(page, '[id*=unwritten], [id*=released], [id*=parked]').toEqual([]);
});

test('the waterfall follows commits that add no event', async () => {
  const { consoleUrl, start } = await serveStepsWithConsole();
  const gate = newGate();
  const { id } = await start(`gated ${gate.path}`);
  const page = await open(`${consoleUrl}#task=${id}&tab=steps`);
  await expectStates(page).toEqual(['running']);
  gate.open();
  await expectStates(page).toEqual(['done', 'running']);
  await page.getByRole('link', { name: 'Timeline' }).click();
  await expectTexts(page.locator('.timeline ul li')).toEqual(['Received a message']);
});

test('10,000 steps are paged and filtered, and the next task starts from its own last page', async () => {
  const { consoleUrl, send } = await serveStepsWithConsole();
  await send('refund A-1');
  const { id } = await send('many 10000');
  const page = await open(`${consoleUrl}#task=${id}&tab=steps`);
  const top = page.locator('.step .number').first();
  await expectText(top).toBe('9,951');
  await expectStates(page).toHaveLength(50);
  await page.getByRole('link', { name: 'First' }).click();
  await expectText(top).toBe('1');
  await page.getByRole('link', { name: 'Later' }).click();
  await expectText(top).toBe('51');
  await page.getByRole('link', { name: 'done 10,000' }).click();
  await expectText(top).toBe('9,951');

  await page.locator('.row', { hasText: 'refund' }).click();
  await expectStates(page).toEqual(['done', 'failed', 'waiting']);
  await page.locator('.steps').getByRole('link', { name: 'failed 1' }).click();
  await expectColumn(page, 'name').toEqual(['check']);
});

test('the chart shows a wait that is over', async () => {
  const { consoleUrl, send } = await serveStepsWithConsole();
  const page = await open(`${consoleUrl}#tab=timeline&task=${(await send('sleep 300')).id}`);
  await expectMarked(page, '.edge.taken[id^="task.working"]').toEqual([
    'task.working.committing--task.working.running',
    'task.working.queued--task.working.committing',
    'task.working.running--task.completed',
    'task.working.running--task.working.waiting',
    'task.working.waiting--task.working.queued',
  ]);
});

test('after a crash, the page says what each task waits for, offline and then live', async () => {
  const stateDir = newStateDir();
  const flags = ['--state-dir', stateDir, '--max-concurrency'];
  const server = await serveStepsWithConsole([...flags, '4']);
  for (const text of ['sleep', 'retry', 'spin']) await server.start(text);
  const { id } = await server.start('hold');
  await expect.poll(async () => (await server.read('steps', { task: id })).steps).toHaveLength(2);
  await server.kill('SIGKILL');

  const offline = await open((await troupeInspect(stateDir)).consoleUrl);
  for (const [title, words] of [
    ['sleep', /only while a server runs here\.The sleep nap +ends .*\(in 23 h 59 min\)/],
    ['retry', /Attempt 2 of flaky is due .*\(in 23 h 59 min\)/],
    ['hold', /it is kept for the next that starts here/],
  ] as const) {
    await offline.locator('.row', { hasText: title }).click();
    await expectText(offline.locator('.notice')).toMatch(words);
  }

  const { consoleUrl } = await serveStepsWithConsole([...flags, '1']);
  const page = await open(`${consoleUrl}#task=${id}&tab=timeline`);
  await expectText(page.locator('.notice')).toMatch(
    /for a slot.*The server restarted, and the task will go on from its last finished step\.$/,
  );
  await expectMarked(page, '.current').toEqual(['task.working.queued']);
  await page.getByRole('link', { name: 'Steps' }).click();
  await expectStates(page).toEqual(['in doubt', 'cut off']);
});

test('a restart is marked between the steps that it came between, and in a step’s attempts', async () => {
  const flags = ['--state-dir', newStateDir()];
  const first = await serveStepsWithConsole(flags);
  const asker = await first.send('refund A-1');
  const spinner = await first.start('spin');
  await expect
    .poll(async () => (await first.read('steps', { task: spinner.id })).steps)
    .toHaveLength(1);
  await first.kill('SIGKILL');
  const { consoleUrl, start } = await serveStepsWithConsole(flags);
  await start('yes', { taskId: asker.id });

  const page = await open(`${consoleUrl}#task=${asker.id}&tab=steps`);
  const restart = expect.stringMatching(/^The server restarted, and the task went on from here/);
  await expectTexts(page.locator('.name, .restart')).toEqual([
    'look up A-1',
    'check',
    'approve',
    restart,
    'settled',
    'pay',
    'settled',
  ]);
  await openRow(page, 'spin');
  await page.locator('.step', { hasText: 'spin' }).click();
  await expectTexts(page.locator('.attempts bdi')).toEqual(['cut off by a restart', 'running']);

  // These tests have no database. Those that have one hold that a replica's console says this.
  await page.route('**/api/overview?*', async (route) => {
    const overview = await (await route.fetch()).json();
    await route.fulfill({ json: { ...overview, hasReplicas: true } });
  });
  await expectText(page.locator('.restart')).toMatch(/^Another replica took over, and the task/);
  await expectText(page.locator('.attempts bdi')).toContain('cut off by the loss of its replica');
  await page.unrouteAll({ behavior: 'wait' });
});

test('bars stand in the order of time, and a long wait leaves the work its room', async () => {
  const { consoleUrl, send } = await serveStepsWithConsole();
  const { id } = await send('paced');
  const page = await open(`${consoleUrl}#task=${id}&tab=steps`);
  await expectStates(page).toEqual(['done', 'done', 'done']);
  const [before, wait, after] = await page
    .locator('.track i')
    .evaluateAll((bars) => bars.map((bar) => bar.getBoundingClientRect().toJSON()));
  expect(before.right).toBeLessThanOrEqual(wait.left + 1);
  expect(wait.right).toBeLessThanOrEqual(after.left + 1);
  expect(wait.width).toBeLessThan(before.width + after.width);
  await expectText(page.locator('.legend')).toContain('long waits shorter');
});

test('a step unfolds to its result, and a long one is read whole, still without secrets', async () => {
  const { consoleUrl, send } = await serveStepsWithConsole();
  const page = await open(`${consoleUrl}#task=${(await send('secret 5000')).id}&tab=steps`);
  await page.locator('.step').click();
  await expectText(page.locator('.value pre')).toMatch(/^\["x+…$/);
  await press(page, 'Show all of it');
  await expectText(page.locator('.value pre')).toMatch(/^\[\n {2}"x{5000}\[redacted\]"\n\]$/);
});

test('a failed task is retried with its steps, for its own principal, and only once', async () => {
  let isUp = false;
  const bank = createServer((_, response) => (isUp ? response.end() : response.destroy()));
  await once(bank.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (bank.closeAllConnections(), void bank.close()));
  const { consoleUrl, bob } = await serveStepsWithConsole();
  const url = `http://127.0.0.1:${(bank.address() as any).port}`;
  const { id } = await bob.send(`fetch ${url}`, lineage({ ticketRunId: 'run 7' }));
  const page = await open(`${consoleUrl}#task=${id}&tab=steps`);
  await expectStates(page).toEqual(['done', 'failed']);
  const [drawn] = await page.locator('.outcome').allTextContents();

  isUp = true;
  await press(page, 'Retry with its steps');
  await press(page, 'Yes, retry it');
  await expectColumn(page, 'outcome').toEqual([drawn, '"OK"']);
  await expectColumn(page, 'what').toEqual(['drawkept', 'fetch']);
  await expectText(page.locator('.facts')).toMatch(new RegExp(`user:bob.*run 7Retry of${id}`));
  const [retry] = (await bob.list()).tasks;

  await page.getByRole('link', { name: id }).click();
  await press(page, 'Retry with its steps');
  await press(page, 'Yes, retry it');
  await expectText(page.locator('dialog .problem')).toContain(`as task ${retry.id}`);
});
