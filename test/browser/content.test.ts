import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Locator, Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { expectText, expectTexts, press, useBrowser } from '../support/browser.js';
import { serveWithConsole, troupeInspect } from '../support/console.js';
import { folder, newStateDir } from '../support/files.js';
import { resultText } from '../support/rpc.js';

const open = useBrowser();

/** One pixel each. */
const PNG =
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==';
const GIF = 'R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7';

async function openResultOf(text: string) {
  const { consoleUrl, start } = await serveWithConsole();
  return open(`${consoleUrl}#task=${(await start(text)).id}`);
}

async function openStream(verb: 'write' | 'append') {
  const path = join(folder({ words: '' }), 'words');
  const page = await openResultOf(`${verb} ${path}`);
  return { page, add: (text: string) => appendFileSync(path, text) };
}

async function saved(page: Page, from: Locator) {
  const download = page.waitForEvent('download');
  await from.getByRole('button', { name: 'Save' }).first().click();
  const file = await download;
  return [file.suggestedFilename(), readFileSync(await file.path())];
}

test('Markdown is rendered, can be read raw and copied, and neither loads nor links', async () => {
  const text = [
    '# Title',
    '**Bold** [link](http://127.0.0.1/linked) ![picture](http://127.0.0.1/loaded.png) <b>tag</b>',
    '| a |\n| --: |\n| 1 |',
    '3. `code`',
  ].join('\n\n');
  const page = await openResultOf(`say ${text}`);
  const result = page.locator('.artifact');
  await expectTexts(result.locator('h4, strong, td, ol[start="3"] code')).toEqual([
    'Title',
    'Bold',
    '1',
    'code',
  ]);
  await expectText(result.locator('p')).toBe(
    'Bold link (http://127.0.0.1/linked) [image not loaded: picture http://127.0.0.1/loaded.png] <b>tag</b>',
  );
  expect(await result.locator('a, img, b, [href], [src]').count()).toBe(0);
  expect(page.requested.join()).not.toContain('loaded.png');

  await press(page, 'Raw');
  await expectText(result.locator('.parts')).toBe(text);
  await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
  await result.getByRole('button', { name: 'Copy' }).click();
  await expect.poll(() => page.evaluate('navigator.clipboard.readText()')).toBe(text);
  expect(await saved(page, result)).toEqual(['result.md', Buffer.from(text)]);
});

test('raster images are shown, and every file that the task holds is saved as it is', async () => {
  const svg = Buffer.from('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>');
  const bytes = Buffer.from([0xfb, 0xff, 0xfe, 0]);
  const files = [
    [{ raw: PNG, mediaType: 'image/png', filename: 'dot.png' }, Buffer.from(PNG, 'base64')],
    [{ url: `data:image/gif;base64,${GIF}`, filename: 'dot.gif' }, Buffer.from(GIF, 'base64')],
    [{ raw: svg.toString('base64'), mediaType: 'image/svg+xml', filename: 'a.svg' }, svg],
    [{ raw: bytes.toString('base64url'), filename: 'odd.bin' }, bytes],
    [{ text: 'a,*b*\né', filename: 'table.csv' }, Buffer.from('a,*b*\né')],
  ] as const;
  const remote = { url: 'http://127.0.0.1/far.png', mediaType: 'image/png', filename: 'far.png' };
  const page = await openResultOf(
    `make ${JSON.stringify([...files.map(([part]) => part), remote])}`,
  );
  const images = () =>
    page
      .locator('.artifact img')
      .evaluateAll((all: any[]) => all.map((one) => [one.alt, one.naturalWidth]));
  await expect.poll(images).toEqual([
    ['dot.png', 1],
    ['dot.gif', 1],
  ]);
  for (const [{ filename }, content] of files) {
    expect(await saved(page, page.locator('.file', { hasText: filename }))).toEqual([
      filename,
      content,
    ]);
  }
  await expectText(page.locator('.file pre')).toBe('a,*b*\né');
  await expectText(page.locator('.file').last()).toContain(remote.url);
  expect(page.requested).not.toContain(remote.url);
});

test('a file is an image only by its bytes, and is saved from any data URL under a fitting name', async () => {
  const svg = '<svg xmlns="http://www.w3.org/2000/svg"><text>é %</text></svg>';
  const parts = [
    { raw: PNG, mediaType: 'application/octet-stream', filename: 'dot' },
    { raw: btoa('<svg/>'), mediaType: 'image/png', filename: 'fake.png' },
    { url: `data:image/svg+xml,${svg.replaceAll('<', '%3C')}` },
    { url: `data:image/png;base64,${'A'.repeat(4001)}`, filename: 'broken.png' },
  ];
  const page = await openResultOf(`make ${JSON.stringify(parts)}`);
  const files = page.locator('.file');
  await expectTexts(files.locator('button')).toEqual(['Save', 'Save', 'Save', 'Copy URL']);
  expect(await files.locator('img').getAttribute('alt')).toBe('dot');
  expect(await saved(page, files.nth(2))).toEqual(['made.svg', Buffer.from(svg)]);
  await expectText(files.last().locator('.quiet')).toMatch(/^image\/png · data:.{295}…$/);
});

test('a question and a file’s name cannot be made to read backwards, and no part of it is left out', async () => {
  const parts = [{ text: 'Pay \u202e0001?' }, { raw: 'AA==', filename: 'bill\u202egnp.exe' }];
  const page = await openResultOf(`pose ${JSON.stringify(parts)}`);
  await expectText(page.locator('.notice blockquote')).toBe('Pay \\u202e0001?');
  await page.getByText('It has 1 more part').click();
  await expectText(page.locator('.notice .file bdi:visible').first()).toBe('bill\\u202egnp.exe');
  await expectText(page.locator('h1, .row, .composer, .file, .plain')).not.toContain('\u202e');
});

test('a session’s artifacts are listed with each of its tasks, and saved, also offline', async () => {
  const stateDir = newStateDir();
  const server = await serveWithConsole(['--state-dir', stateDir]);
  const inContext = { contextId: 'c' };
  const { id } = await server.send('hello', inContext);
  await server.bob.send('keep another’s', inContext);
  await server.send('keep <b>kept</b>', inContext);
  const dropped = resultText(await server.send('keep dropped', inContext));
  await server.send(`drop ${dropped}`, inContext);
  const gone = await fetch(server.urlOf('api/artifact', { task: id, id: dropped }));
  expect(await gone.text()).toContain("is no longer in this task's session");

  async function expectKeptAt(consoleUrl: string) {
    const page = await open(`${consoleUrl}#task=${id}&tab=session`);
    await expectTexts(page.locator('.file')).toEqual([
      expect.stringMatching(/^notes.* 11 bytes.*until/),
    ]);
    expect(await saved(page, page.locator('.file'))).toEqual([
      'notes.txt',
      Buffer.from('<b>kept</b>'),
    ]);
    return page;
  }
  const page = await expectKeptAt(server.consoleUrl);
  await server.kill('SIGTERM');
  await press(page, 'Save');
  await expectText(page.locator('.file button')).toBe('Not saved: the server did not answer');
  await expectKeptAt((await troupeInspect(stateDir)).consoleUrl);
});

test('the pieces of an appended artifact read as running text', async () => {
  const { page, add } = await openStream('append');
  const text = `${'Many words make a sentence. '.repeat(200)}END`;
  add(text);
  await expectTexts(page.locator('.artifact p')).toEqual([text]);
  expect(await page.locator('.more').count()).toBe(0);
});

test('a live answer is followed to its end, but not while the reader has scrolled up', async () => {
  const { page, add } = await openStream('write');
  const scroller = page.locator('.scroller');
  const fromTheEnd = () =>
    scroller.evaluate((one) => Math.round(one.scrollHeight - one.clientHeight - one.scrollTop));
  async function addLines(last: string) {
    add(`${'A line that goes on for a while, as lines do.\n\n'.repeat(100)}${last}`);
    await expectText(page.locator('.artifact p').last()).toBe(last.trim());
  }
  await addLines('one\n\n');
  expect(await fromTheEnd()).toBe(0);
  await scroller.evaluate((one) => one.scrollTo(0, 100));
  await addLines('two\n\n');
  expect(await scroller.evaluate((one) => one.scrollTop)).toBe(100);
  await scroller.evaluate((one) => one.scrollTo(0, one.scrollHeight));
  await addLines('END');
  await expectText(page.locator('h1 .badge')).toBe('completed');
  expect(await fromTheEnd()).toBe(0);
});

test('a selection outlasts the growth of its paragraph, and the end of the task', async () => {
  const { page, add } = await openStream('write');
  const paragraph = page.locator('.artifact p');
  add('Selected and');
  await paragraph.dblclick({ position: { x: 10, y: 10 } });
  add(' more, **much** more. END');
  await expectText(paragraph).toBe('Selected and more, much more. END');
  await expectText(page.locator('h1 .badge')).toBe('completed');
  expect(await page.evaluate('String(getSelection())')).toBe('Selected');
});
