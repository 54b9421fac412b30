/** Once the server is gone, the page says what it last knew and when, or that it does not know. */
import { setTimeout } from 'node:timers/promises';
import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { expectText, expectTitles, openRow, useBrowser } from '../support/browser.js';
import { newGate, serveWithConsole } from '../support/console.js';
import { newStateDir } from '../support/files.js';

const open = useBrowser();

/** A browser that is driven by a program has every tab in view. */
const setHidden = (page: Page, value: boolean) =>
  page.evaluate(`
    Object.defineProperty(document, 'hidden', { value: ${value}, configurable: true });
    document.dispatchEvent(new Event('visibilitychange'));
  `);

test('sessions that were read on an earlier visit are not shown', async () => {
  const { consoleUrl, start, cancel, kill } = await serveWithConsole();
  const { id } = await start('hold early');
  const page = await open(`${consoleUrl}#view=sessions`);
  await expectText(page.locator('.session')).toContain('hold early');
  await page.getByRole('link', { name: 'Tasks' }).click();
  await cancel(id);
  await start('hold late');
  await expectTitles(page).toContain('hold late');
  await kill('SIGKILL');
  await page.getByRole('link', { name: 'Sessions' }).click();
  await expectText(page.locator('.sessions')).toMatch(
    /^SessionsThe sessions cannot be loaded.*not known/,
  );
});

test('a server that dies while the tab is hidden leaves the clocks at the last good read', async () => {
  const { consoleUrl, start, kill } = await serveWithConsole();
  const page = await open(`${consoleUrl}#task=${(await start('hold')).id}&tab=timeline`);
  const clock = page.locator('.stay b').last();
  await expectText(clock).toContain('so far');
  await setHidden(page, true);
  await kill('SIGKILL');
  const diedAt = Date.now();
  await setTimeout(1500);
  const shown = await clock.textContent();
  await setTimeout(1500);
  await setHidden(page, false);
  const readAt = await page.locator('.banner time').getAttribute('datetime');
  expect(Date.parse(readAt!)).toBeLessThanOrEqual(diedAt);
  expect(await clock.textContent()).toBe(shown);
});

test('without the server, another task or filter gets a note, and nothing can be canceled', async () => {
  const { consoleUrl, start, kill } = await serveWithConsole();
  const [a] = [await start('hold A'), await start('hold B')];
  const page = await open(`${consoleUrl}#task=${a.id}`);
  const cancel = page.getByRole('button', { name: 'Cancel task' });
  await cancel.waitFor();
  await kill('SIGKILL');
  await expectText(page.getByRole('status')).toBe('Disconnected');
  expect(await cancel.isDisabled()).toBe(true);

  await openRow(page, 'hold B');
  await expectText(page.locator('.task .empty strong')).toBe('This task cannot be loaded');
  expect(await cancel.count()).toBe(0);
  await page.locator('.states').getByText('failed').click();
  await expectText(page.locator('.list .empty strong')).toBe('This list cannot be loaded');
  expect(await page.locator('.row').count()).toBe(0);
});

test('a task that finishes in the grace is shown finished, in every tab, under "shut down"', async () => {
  const { consoleUrl, start, kill } = await serveWithConsole(['--state-dir', newStateDir()]);
  const gate = newGate();
  const page = await open(`${consoleUrl}#task=${(await start(`gated ${gate.path} say Done.`)).id}`);
  await expectText(page.locator('h1 .badge')).toBe('working');
  await setHidden(page, true);
  const other = await page.context().newPage();
  await other.goto(page.url());
  await expectText(other.locator('h1 .badge')).toBe('working');

  const ended = kill('SIGTERM');
  await expectText(other.locator('.banner')).toContain('the server is shutting down');
  gate.open();
  expect(await ended).toMatchObject({ code: 0 });
  for (const tab of [page, other]) {
    await expectText(tab.locator('.banner')).toMatch(/^The server was shut down\./);
    await expectText(tab.getByRole('status')).toBe('Shut down');
    await expectText(tab.locator('h1 .badge, .artifact p')).toBe('completed\nDone.');
  }
});

test('a restart is told in one sentence, to the old page and on the task that it cut off', async () => {
  const stateDir = ['--state-dir', newStateDir()];
  const first = await serveWithConsole(stateDir);
  const { id } = await first.start('hold');
  const page = await open(`${first.consoleUrl}#task=${id}`);
  await expectText(page.locator('h1 .badge')).toBe('working');
  await first.kill('SIGKILL');
  const port = ['--inspect-port', new URL(first.consoleUrl).port];
  const { consoleUrl } = await serveWithConsole([...stateDir, ...port]);
  await expectText(page.locator('.banner strong')).toBe(
    'The server has restarted, so open the new URL that it printed.',
  );
  await page.goto(`${consoleUrl}#task=${id}`);
  await expectText(page.locator('.notice')).toBe(
    'It failedThe server stopped before this task had finished.',
  );
});

test('seven consoles in view at once all stay live', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  const first = await open(consoleUrl);
  const tabs: Page[] = [first];
  while (tabs.length < 7) {
    tabs.push(await first.context().newPage());
    await tabs.at(-1)!.goto(first.url());
  }
  await send('hello');
  for (const tab of tabs) await expectTitles(tab).toEqual(['hello']);
});
