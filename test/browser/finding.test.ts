/** Getting to a task, or to what holds it up. */
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { expectText, expectTexts, expectTitles, press, useBrowser } from '../support/browser.js';
import { serveWithConsole } from '../support/console.js';

const open = useBrowser();

test('a name that is typed and a state that is clicked both filter, without Enter', async () => {
  const { consoleUrl, send, bob } = await serveWithConsole();
  await Promise.all([send('ask alice'), bob.send('ask bob'), bob.send('done')]);
  const page = await open(consoleUrl);
  await expectTitles(page).toHaveLength(3);
  await page.getByLabel('Principal').pressSequentially('bob');
  await page.locator('.states').getByText('input required').click();
  await expectTitles(page).toEqual(['ask bob']);
  expect(new URL(page.url()).hash).toBe('#state=input_required&principal=bob');
});

test('a task is opened by the eight characters that its row shows, however old it is', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  const { id } = await send('the oldest');
  for (let batch = 0; batch < 11; batch++) {
    await Promise.all(Array.from({ length: 50 }, () => send('newer')));
  }
  const page = await open(consoleUrl);
  async function openById(given: string) {
    await page.getByLabel('Open a task by id').fill(given);
    await page.keyboard.press('Enter');
  }
  await openById(` ${id.slice(-8).toUpperCase()} `);
  await expectText(page.locator('h1 bdi')).toBe('the oldest');
  expect(new URL(page.url()).hash).toBe(`#task=${id}`);
  await openById('00000000');
  await expectText(page.locator('.task .empty')).toContain('task "00000000" was not found');
});

test('a reload on page 6 keeps the way back, the open row in view, and the draft', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  for (let batch = 0; batch < 6; batch++) {
    await Promise.all(Array.from({ length: 50 }, (_, n) => send(`ask ${batch * 50 + n}`)));
  }
  const page = await open(consoleUrl);
  const titles = page.locator('.row .title');
  let before: string[] = [];
  for (let turned = 0; turned < 5; turned++) {
    await expectTitles(page).toHaveLength(50);
    before = await titles.allTextContents();
    await page.getByRole('link', { name: 'Older' }).click();
    await expectTitles(page).not.toEqual(before);
  }
  await titles.nth(45).click();
  await page.getByLabel('Answer').fill('half a thou');
  await page.reload();

  const row = page.locator('.row[aria-current=true]');
  await expect.poll(async () => (await row.boundingBox())!.y).toBeLessThan(850);
  expect(await page.getByLabel('Answer').inputValue()).toBe('half a thou');
  await page.getByRole('link', { name: 'Newer' }).click();
  await expectTitles(page).toEqual(before);
});

test('a stuck agent is explained, apart from those that hold the slots', async () => {
  const server = await serveWithConsole(['--max-concurrency', '2']);
  const hung = await server.start('hang');
  await server.reaches(hung.id, 'working');
  await server.cancel(hung.id);
  await server.start('hold one');
  await server.bob.reaches((await server.bob.start('hold two')).id, 'working');
  const page = await open(`${server.consoleUrl}#task=${(await server.start('waits')).id}`);
  await page.getByRole('link', { name: 'See what holds them' }).click();
  const group = (name: string) => page.getByRole('region', { name });
  await expectTexts(group('Holding a slot').locator('dd bdi')).toEqual(['hold one', 'hold two']);
  await expectText(group('Stuck')).toMatch(/ignores turn\.signal.*given its slot back.*hang$/);
  await expectTexts(group('Waiting').locator('dd bdi')).toEqual(['waits']);
});

test('a task that waits beside a free slot says that it is kept for others', async () => {
  const { consoleUrl, start, bob } = await serveWithConsole(['--max-concurrency', '2']);
  await start('hold one');
  const page = await open(`${consoleUrl}#task=${(await start('waits')).id}`);
  await expectText(page.locator('.notice')).toMatch(/1 of 2 .* the rest are kept for others\./);
  await bob.start('hold two');
  await expectText(page.locator('.notice')).toMatch(/2 of 2 \(--max-concurrency\)\. See what/);
});

test('at phone width, sessions can be read, and a task and the list take turns', async () => {
  const { consoleUrl, start } = await serveWithConsole();
  for (const text of ['hold the first', 'the second'])
    await start(text, { contextId: 'release-4.2' });
  const page = await open(`${consoleUrl}#view=sessions`);
  await page.setViewportSize({ width: 375, height: 700 });
  await expectTexts(page.locator('.session dd bdi')).toEqual(['hold the first', 'the second']);
  const cramped = await page
    .locator('.session :is(div > *, .badge, dd)')
    .evaluateAll(
      (all) =>
        all.filter((one) => one.clientHeight > 25 || one.scrollWidth > one.clientWidth).length,
    );
  expect(cramped).toBe(0);
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(375);

  await page.getByText('hold the first').click();
  await expectText(page.locator('h1 bdi')).toBe('hold the first');
  expect(await page.locator('.row:visible').count()).toBe(0);
  await page.getByRole('link', { name: 'All tasks' }).click();
  await press(page, 'New message');
  await page.locator('textarea:focus').waitFor();
});

test('at any width the slots are in view, and so is the chart’s present state', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  const page = await open(`${consoleUrl}#task=${(await send('fail now')).id}&tab=timeline`);
  for (const width of [1000, 860, 375]) {
    await page.setViewportSize({ width, height: 700 });
    await page.reload();
    for (const selector of ['.slots', '.chart .current', '.masthead .badge']) {
      const box = (await page.locator(selector).boundingBox())!;
      expect(box.x + box.width).toBeLessThanOrEqual(width);
    }
  }
});

test('a time that is not of today says its day', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  const page = await open(`${consoleUrl}#task=${(await send('hello')).id}`);
  await page.route('**/api/overview?*', async (route) => {
    const overview = await (await route.fetch()).json();
    await route.fulfill({ json: { ...overview, now: overview.now + 3 * 86_400_000 } });
  });
  await expectText(page.locator('.message time')).toMatch(/^\d+ \w+ \d{4}, \d\d:\d\d:\d\d$/);
  await page.unrouteAll({ behavior: 'ignoreErrors' });
});

test('through a forwarded port, it opens, follows and sends', async () => {
  const printed = new URL((await serveWithConsole()).consoleUrl);
  const tunnel = createServer((near) => {
    const far = connect(Number(printed.port), printed.hostname);
    near
      .on('error', () => far.destroy())
      .pipe(far.on('error', () => near.destroy()))
      .pipe(near);
  });
  await once(tunnel.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void tunnel.close());
  const origin = `http://localhost:${(tunnel.address() as any).port}`;
  const page = await open(`${origin}/${printed.search}`);
  await page.getByLabel('Send a message').fill('hello');
  await press(page, 'Send');
  await expectTexts(page.locator('.artifact p')).toEqual(['operator:local said hello']);
  expect(new Set(page.requested.map((url) => new URL(url).origin))).toEqual(new Set([origin]));
});
