import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { expectMarked, expectText, expectTexts, useBrowser } from '../support/browser.js';
import { serveStepsWithConsole, troupeInspect } from '../support/console.js';
import { folder, newStateDir } from '../support/files.js';

const open = useBrowser();

const expectColumn = (page: Page, column: number) =>
  expectTexts(page.locator(`.steps td:nth-child(${column})`));
const expectStates = (page: Page) => expectTexts(page.locator('.steps .badge'));

test('steps are shown as text, and the page follows the task from its question to its wait', async () => {
  const { consoleUrl, send } = await serveStepsWithConsole();
  const markup = '<img src=x class=written>';
  const { id } = await send(`refund ${markup}`);
  const page = await open(`${consoleUrl}#task=${id}`);
  const notice = page.locator('.notice');
  await expectColumn(page, 2).toEqual([`look up ${markup}`, 'check', 'approve']);
  await expectColumn(page, 5).toEqual(['1', '2', '']);
  await expectColumn(page, 8).toEqual([
    `{"order":"${markup}"}`,
    `Error (E_NO): ${markup}`,
    expect.stringMatching(/^Until .*\(in 1 d 23 h\)Refund <img/),
  ]);
  await expectText(notice).toMatch(/meanwhile\.The question approve runs out .*\(in 1 d 23 h\)/);

  await page.getByLabel('Answer').fill('yes');
  await page.getByRole('button', { name: 'Send' }).click();
  await expectStates(page).toEqual(['done', 'failed', 'done', 'done', 'done', 'waiting']);
  await expectText(notice).toMatch(/^Waiting for a callback.*the callback settled has no deadline/);
  await expectMarked(page, '.current').toEqual(['task.working.waiting']);
  await expectMarked(page, '[id*=unwritten], [id*=released], [id*=parked]').toEqual([]);
  expect(await page.locator('.written').count()).toBe(0);
  expect(await page.content()).not.toContain('tcb_');
});

test('the table follows commits that add no event', async () => {
  const { consoleUrl, start } = await serveStepsWithConsole();
  const gate = join(folder(), 'gate');
  const { id } = await start(`gated ${gate}`);
  const page = await open(`${consoleUrl}#task=${id}`);
  await expectStates(page).toEqual(['running']);
  writeFileSync(gate, '');
  await expectStates(page).toEqual(['done', 'running']);
  await expectTexts(page.locator('.timeline ul li')).toEqual(['Received a message']);
});

test('10,000 steps are paged and filtered, and the next task starts from its own last page', async () => {
  const { consoleUrl, send } = await serveStepsWithConsole();
  await send('refund A-1');
  const { id } = await send('many 10000');
  const page = await open(`${consoleUrl}#task=${id}`);
  const top = page.locator('.steps td').first();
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
  await expectColumn(page, 2).toEqual(['check']);
});

test('the chart shows a wait that is over', async () => {
  const { consoleUrl, send } = await serveStepsWithConsole();
  const page = await open(`${consoleUrl}#task=${(await send('sleep 300')).id}`);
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
  const page = await open(`${consoleUrl}#task=${id}`);
  await expectText(page.locator('.notice')).toMatch(/for a slot.*queued again after a restart/);
  await expectMarked(page, '.current').toEqual(['task.working.queued']);
  await expectStates(page).toEqual(['in doubt', 'cut off']);
});
