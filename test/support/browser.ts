import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from './chromium.mjs';

/** One browser for a file's tests. A test fails if its page throws. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  return async function open(url: string) {
    const context = await browser.newContext({ viewport: { width: 1400, height: 900 } });
    const [thrown, requested]: [string[], string[]] = [[], []];
    context.on('weberror', (error) => thrown.push(error.error().message));
    context.on('request', (request) => requested.push(request.url()));
    onTestFinished(async () => {
      await context.close();
      expect(thrown).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(url);
    return Object.assign(page, { requested });
  };
}

/** Waits until the texts of what the locator finds are as expected. */
export const expectTexts = (locator: Locator) => expect.poll(() => locator.allTextContents());

export const expectText = (locator: Locator) =>
  expect.poll(async () => (await locator.allTextContents()).join('\n'));

export const expectTitles = (page: Page) => expectTexts(page.locator('.row .title'));

export const openRow = (page: Page, title: string) =>
  page.locator('.row', { hasText: title }).click();

export const press = (page: Page, name: string) =>
  page.getByRole('button', { name, exact: true }).click();

/** The same for the ids of parts of the task's chart. */
export const expectMarked = (page: Page, selector: string) =>
  expect.poll(() =>
    page
      .locator('.task .chart')
      .locator(selector)
      .evaluateAll((all) => all.map(({ id }) => String(id)).toSorted()),
  );
