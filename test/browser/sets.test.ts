import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { expectText, expectTitles, useBrowser } from '../support/browser.js';
import { launch } from '../support/command.js';
import { folder } from '../support/files.js';
import { rpcClient } from '../support/rpc.js';

const open = useBrowser();

const saying = (word: string) => `export default { description: 'Says', run: () => '${word}' };`;

test('the console of a set shows, and sends to, the agent that is chosen, across a reload', async () => {
  const cwd = folder({ 'one.ts': saying('one'), 'b.ts': saying('two') });
  const { output, kill } = launch(['dev', 'one.ts', 'two=b.ts', '--port', '0'], { cwd });
  onTestFinished(() => kill('SIGTERM').then(() => {}));
  await expect.poll(() => output.stdout).toMatch(/Console: .*\n/);
  const [, one, two, consoleUrl] = output.stdout.match(/http\S+/g)!;
  const [first, second] = [rpcClient(one!, {}), rpcClient(two!, {})];
  await first.send('for the first');
  await second.send('for the second');

  const page = await open(consoleUrl!);
  await expectTitles(page).toEqual(['for the first']);
  // A letter that is typed at the menu is the menu's, and no shortcut.
  await page.getByLabel('Agent', { exact: true }).press('n');
  expect(await page.evaluate('location.hash')).toBe('');
  await page.getByLabel('Agent', { exact: true }).selectOption('two');
  await page.waitForURL(/agent=two/);
  await expectTitles(page).toEqual(['for the second']);

  writeFileSync(join(cwd, 'b.ts'), saying('changed'));
  await expect.poll(() => output.stdout.match(/Console: /g)).toHaveLength(2);
  await page.goto(`${page.url()}#view=new`);
  await page.locator('textarea').fill('from the console');
  await page.getByRole('button', { name: /^Send/ }).click();
  await expectTitles(page).toEqual(['from the console', 'for the second']);
  await expectText(page.locator('.task .panel')).toContain('changed');
  await page.getByLabel('Agent', { exact: true }).selectOption('one');
  await expectTitles(page).toEqual(['for the first']);
}, 120_000);
