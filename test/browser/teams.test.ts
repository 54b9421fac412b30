/** Roles, approvals and usage, as an operator meets them. */
import { expect, test } from 'vitest';
import { expectText, expectTexts, press, useBrowser } from '../support/browser.js';
import { troupe } from '../support/command.js';
import { newGate, serveTeamWithConsole, troupeInspect } from '../support/console.js';
import { newStateDir } from '../support/files.js';
import { resultText, SECRET } from '../support/rpc.js';

const open = useBrowser();

test('a question for a role is listed, answered as its page advises, and says by whom', async () => {
  const { consoleUrl, url, bob } = await serveTeamWithConsole();
  const { id } = await bob.send('pay finance <b>ACME</b>');
  await bob.send('ask');
  await bob.send('pay legal Initech');
  const page = await open(consoleUrl);
  await page.getByRole('link', { name: 'Approvals' }).click();
  await expectTexts(page.locator('.approval')).toEqual([
    expect.stringMatching(/^RolefinanceFromuser:bobSince.* ago\).*Run pay.*<b>ACME<\/b>/s),
    expect.stringMatching(/^RolelegalFromuser:bob/),
  ]);

  await page.locator('.approval .task-link').first().click();
  await expectText(page.locator('.notice')).toMatch(
    /^Waiting for someone with the role financeSince .*troupe approvals list.*approvals approve/,
  );
  expect(await page.locator('textarea:visible').count()).toBe(0);

  const asAlice = (...words: string[]) =>
    troupe(['approvals', ...words, '-a', url], { env: { TROUPE_CLIENT_SECRET: SECRET } });
  const [, question] = /^ID: (\S+)/.exec((await asAlice('list')).stdout)!;
  expect(await asAlice('approve', question!)).toMatchObject({ code: 0 });
  await bob.reaches(id, 'completed');
  await expectText(page.locator('.facts')).toMatch(/Approved byuser:alice as finance, .* ago\)/);
  await expectText(page.locator('[data-from=Approver] header')).toContain('user:alice as finance');
  await page.getByRole('link', { name: 'Approvals' }).click();
  await expectTexts(page.locator('.approval .named')).toEqual(['legal']);
});

test('approvals come 50 to a page, the longest waiting first, also offline', async () => {
  const stateDir = newStateDir();
  const { bob, kill } = await serveTeamWithConsole(['--state-dir', stateDir]);
  const roles = Array.from({ length: 52 }, (_, n) => `role-${n}`);
  for (const role of roles) await bob.send(`pay ${role}`);
  await kill('SIGTERM');
  const page = await open(`${(await troupeInspect(stateDir)).consoleUrl}#view=approvals`);
  await expectTexts(page.locator('.approval .named')).toEqual(roles.slice(0, 50));
  await page.getByRole('link', { name: 'Later' }).click();
  await expectTexts(page.locator('.approval .named')).toEqual(roles.slice(50));
  expect(await page.getByRole('link', { name: 'Later' }).count()).toBe(0);
});

test('usage is summed by principal, model and day, and narrowed by a click, also offline', async () => {
  const stateDir = newStateDir();
  const server = await serveTeamWithConsole(['--state-dir', stateDir]);
  await server.send('spend small 9');
  await server.bob.send('spend small 99');
  await server.bob.send('spend large 1999');

  async function check(consoleUrl: string) {
    const page = await open(consoleUrl);
    const expectSums = (name: string) =>
      expectTexts(page.getByRole('region', { name }).locator('tbody :is(th, td:last-child)'));
    await page.getByRole('link', { name: 'Usage' }).click();
    await expectSums('Principal').toEqual(['user:bob', '2,100', 'user:alice', '10']);
    await expectSums('Model').toEqual(['large', '2,000', 'small', '110']);
    await expectSums('Day').toEqual([expect.stringMatching(/^\d{4}-\d\d-\d\d$/), '2,110']);
    await page.getByRole('link', { name: 'small' }).click();
    await expectSums('Principal').toEqual(['user:bob', '100', 'user:alice', '10']);
    await page.getByRole('link', { name: 'user:alice' }).click();
    await expectText(page.locator('.total')).toMatch(/^10 tokens in 1 call,/);

    await page.getByLabel('To', { exact: true }).fill('2020-01-30');
    await expectText(page.locator('.empty')).toContain('counted from 2020-01-01 to 2020-01-30');
    await page.getByLabel('From').fill('2020-02-01');
    await expectText(page.locator('.empty')).toContain('is after 2020-01-30');
    await page.getByRole('link', { name: 'Clear' }).click();
    await expectText(page.locator('.total')).toMatch(/^2,110 tokens in 3 calls,/);
    await page.setViewportSize({ width: 375, height: 700 });
    expect(await page.locator('.usage').evaluate((all) => all.scrollWidth)).toBe(375);
  }
  await check(server.consoleUrl);
  await server.kill('SIGTERM');
  await check((await troupeInspect(stateDir)).consoleUrl);
});

test("where a role is required, the operator's task has none, and an answer keeps the caller's", async () => {
  const { consoleUrl, bob } = await serveTeamWithConsole(['--require-role', 'staff']);
  const { id } = await bob.send('ask');
  const page = await open(consoleUrl);
  await page.getByLabel('Send a message').fill('hello');
  await press(page, 'Send');
  await expectTexts(page.locator('.artifact p')).toEqual(['operator:local with []']);
  await page.locator('.row', { hasText: 'user:bob' }).click();
  // The first answer goes on with the turn, and the second begins another.
  for (const question of ['Sure?', 'Really?']) {
    await expectText(page.locator('.purpose')).toContain(question);
    await page.getByLabel('Answer').fill('yes');
    await press(page, 'Send');
  }
  expect(resultText(await bob.reaches(id, 'completed'))).toBe('user:bob with [staff writer]');
});

test('a retry has the roles and the budget that the failed task last had', async () => {
  const [flags, gate] = [['--state-dir', newStateDir(), '--tokens-per-day', '10'], newGate()];
  const before = await serveTeamWithConsole(flags);
  const { id } = await before.bob.send(`gated ${gate.path}`);
  await before.kill('SIGTERM');
  const demoted = { roles: ['staff'], tokens_per_day: 1000 };
  const { consoleUrl, bob } = await serveTeamWithConsole(flags, demoted);
  await bob.send('spend small 99');
  await bob.send('fail', { taskId: id });
  gate.open();

  const page = await open(`${consoleUrl}#task=${id}`);
  await press(page, 'Retry with its steps');
  await press(page, 'Yes, retry it');
  await expectTexts(page.locator('.artifact p')).toEqual(['user:bob with [staff]']);
});
