import { expect, test } from 'vitest';
import {
  expectMarked,
  expectText,
  expectTexts,
  expectTitles,
  press,
  useBrowser,
} from '../support/browser.js';
import { lineage, serveWithConsole, troupeInspect } from '../support/console.js';
import { newStateDir } from '../support/files.js';
import { resultText } from '../support/rpc.js';

const open = useBrowser();

test('tasks appear and change as they are stored, with nothing loaded from elsewhere', async () => {
  const { consoleUrl, start, cancel } = await serveWithConsole();
  const page = await open(consoleUrl);
  await expectText(page.locator('.rows')).toContain('No tasks yet');
  const { id } = await start('hold on');
  await expectTexts(page.locator('.row .badge')).toEqual(['working']);
  await expectText(page.locator('.slots')).toBe('1 of 64 slots in use');
  await cancel(id);
  await expectTexts(page.locator('.row .badge')).toEqual(['canceled']);
  await expectTexts(page.locator('.states a:not(.none)')).toEqual(['all 1', 'canceled 1']);
  expect(new Set(page.requested.map((url) => new URL(url).origin))).toEqual(
    new Set([new URL(consoleUrl).origin]),
  );
});

test('the filters narrow the list, and outlast a reload', async () => {
  const { consoleUrl, send, bob } = await serveWithConsole();
  await send('one', { contextId: 'a & b', ...lineage({ ticketRunId: 'run 7' }) });
  await bob.send('ask two', { contextId: 'a & b' });
  await bob.send('three');
  const page = await open(consoleUrl);
  async function filter(name: string, value: string) {
    await page.getByLabel(name, { exact: true }).fill(value);
    await page.keyboard.press('Enter');
  }

  await filter('Context', ' a & b ');
  await expectTitles(page).toEqual(['ask two', 'one']);
  await filter('Principal', 'user:bob');
  await expectTitles(page).toEqual(['ask two']);
  await filter('Ticket run', 'run 7');
  await page.reload();
  await expectTitles(page).toEqual(['one']);
  await filter('Ticket run', 'run 8');
  await expectText(page.locator('.rows')).toContain('No task matches');
  await filter('Ticket run', '');
  await page.locator('.states').getByText('input required').click();
  await expectTitles(page).toEqual(['ask two']);
  await filter('Open a task by id', 'nonesuch');
  await expectText(page.locator('.task .empty')).toContain('task "nonesuch" was not found');
});

test('a pause is answered in the page, and the chart and the timeline follow', async () => {
  const { consoleUrl, bob } = await serveWithConsole();
  const { id } = await bob.send('ask Which branch?');
  const page = await open(`${consoleUrl}#task=${id}&tab=timeline`);
  await expectText(page.locator('.notice')).toMatch(
    /^Waiting for the caller.*fails in 29 d.*Which branch\?$/,
  );
  await expectMarked(page, '.current').toEqual(['task.input_required']);

  await page.getByLabel('Answer').fill('main');
  await page.getByRole('button', { name: 'Send' }).click();
  await expectMarked(page, '.current').toEqual(['task.completed']);
  await expectMarked(page, '.edge.taken').toEqual([
    'start--task.new',
    'task.input_required--task.submitted',
    'task.new--task.submitted',
    'task.submitted--task.working',
    'task.working.committing--task.working.running',
    'task.working.running--task.completed',
    'task.working.running--task.input_required',
  ]);
  const states = ['submitted', 'working', 'input required', 'submitted', 'working', 'completed'];
  await expectTexts(page.locator('.stay .badge')).toEqual(states);
  await expectTexts(page.locator('.stay b')).toEqual(
    Array(5).fill(expect.stringMatching(/^[\d.]+ m?s$/)),
  );
  await page.getByRole('link', { name: 'Conversation' }).click();
  await expectTexts(page.locator('.message p')).toEqual([
    'ask Which branch?',
    'Which branch?',
    'main',
  ]);
  await expectTexts(page.locator('.artifact p')).toEqual(['user:bob said main']);
  expect(resultText(await bob.get(id))).toBe('user:bob said main');
});

test('a queued task says what it waits for, and moves when that is canceled', async () => {
  const server = await serveWithConsole(['--max-concurrency', '1']);
  const { consoleUrl, start, bob } = server;
  const first = await start('hold first', { contextId: 'queue' });
  await start('hold second', { contextId: 'queue' });
  await start('third', { contextId: 'queue' });
  await bob.start('hold for bob', { contextId: 'other' });
  const page = await open(`${consoleUrl}#tab=timeline`);
  const notice = page.locator('.notice');

  await page.locator('.row', { hasText: 'third' }).click();
  await expectText(notice).toMatch(
    /behind \w+ hold second\. Of the 2 tasks ahead, \w+ hold first is running/,
  );
  await page.locator('.row', { hasText: 'for bob' }).click();
  await expectText(notice).toMatch(/^Waiting for a slot.*1 of 1/);
  await notice.getByRole('link').click();
  await expectTexts(page.locator('.session')).toEqual([
    expect.stringMatching(
      /^queueuser:alicerunningHeld by\w+ hold firstQueue\w+ hold second\w+ third$/,
    ),
    expect.stringMatching(/^otheruser:bobwaiting for a slotQueue\w+ hold for bob$/),
  ]);

  await page.locator('.session').getByText('hold first').click();
  await expectMarked(page, '.current').toEqual(['task.working.running']);
  await press(page, 'Cancel task');
  await press(page, 'Yes, cancel it');
  await server.reaches(first.id, 'canceled');
  await expectMarked(page, '.edge.taken').toContain('task--task.canceled');
  await page.locator('.row', { hasText: 'third' }).click();
  await expectText(notice).toMatch(/hold second, which is waiting for a slot/);
});

test('a link opens a task that is stored here, and only names one that is not', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  const [parent, failed] = [await send('the parent'), await send('fail no luck')];
  const { id } = await send(
    'again',
    lineage({ parent: parent.id, retryOf: failed.id, supersedes: 'far' }),
  );
  const page = await open(`${consoleUrl}#task=${id}`);
  await expectTexts(page.locator('.facts div:nth-last-child(-n+3)')).toEqual([
    `Parent${parent.id}`,
    `Retry of${failed.id}`,
    'Supersedesfar at https://agents.example/a2a',
  ]);
  expect(await page.locator('.facts a', { hasText: 'far' }).count()).toBe(0);
  await page.getByRole('link', { name: failed.id }).click();
  await expectText(page.locator('.notice')).toMatch(/^It failed.*Error: no luck/);
});

test('what a caller or an agent wrote is shown as text', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  const markup =
    '</template><img src=x class=written><script class=written>document.title=1</script>';
  const { id } = await send(`everywhere ${markup}`, {
    contextId: markup,
    ...lineage({ ticketRunId: markup, parent: markup }),
  });
  const page = await open(`${consoleUrl}#task=${id}`);
  for (const [tab, parts] of [
    ['Conversation', ['.row', 'h1', '.facts', '.notice', '.message', '.artifact', '.composer']],
    ['Timeline', ['.timeline']],
    ['Metadata', ['.panel']],
  ] as const) {
    await page.getByRole('link', { name: tab }).click();
    for (const part of parts) await expectText(page.locator(part)).toContain(markup);
    expect(await page.locator('.written').count()).toBe(0);
  }
  expect(await page.title()).toBe('obedient · Troupe');
});

test('a log of several megabytes is read to its end, and folded away', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  const { id } = await send('long 30');
  const page = await open(`${consoleUrl}#task=${id}`);
  await expectTexts(page.locator('.more')).toEqual(['Show 2,980,000 more characters']);
  await expectText(page.locator('.artifact', { hasText: 'last' }).locator('p')).toBe('the end');
});

test('it works by keyboard, and news takes away neither the focus nor a draft', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  await send('older');
  await send('newer');
  const page = await open(consoleUrl);
  await expectTitles(page).toEqual(['newer', 'older']);
  await page.keyboard.press('j');
  await page.keyboard.press('ArrowDown');
  await expectText(page.locator('h1 bdi')).toBe('older');
  await send('newest');
  await expectTitles(page).toHaveLength(3);
  await expectText(page.locator('.row:focus .title')).toBe('older');

  await page.keyboard.type('njust ');
  await send('meanwhile');
  await expectTitles(page).toHaveLength(4);
  await page.keyboard.type('typing');
  await page.keyboard.press('Control+Enter');
  await expectTexts(page.locator('.artifact p')).toEqual(['operator:local said just typing']);
});

test('a long question is shown whole, and the keyboard reaches its box past the list', async () => {
  const { consoleUrl, send } = await serveWithConsole();
  const question = `${'It is a long story. '.repeat(30)}Shall I?`;
  await send('older');
  const { id } = await send(`ask ${question}`);
  const page = await open(consoleUrl);
  await expectTitles(page).toHaveLength(2);
  await page.keyboard.press('j');
  await expectText(page.locator('.notice blockquote')).toBe(question);
  await page.keyboard.press('ArrowRight');
  await page.keyboard.press('Tab');
  await expectText(page.locator(':focus')).toBe('Cancel task');
  await page.keyboard.press('a');
  expect(await page.locator('textarea:focus').count()).toBe(1);

  await page.getByRole('link', { name: 'Sessions' }).click();
  await expectText(page.locator('.sessions')).toContain('Every session is idle');
  await page.keyboard.press('j');
  expect(await page.evaluate('location.hash')).toBe(`#view=sessions&task=${id}`);
});

test('a message that is refused stays in the box, with the reason', async () => {
  const { consoleUrl } = await serveWithConsole(['--max-input-chars', '5']);
  const page = await open(consoleUrl);
  await page.getByLabel('Send a message').fill('far too long');
  await page.getByRole('button', { name: 'Send' }).click();
  await expectText(page.locator('.composer .problem')).toContain('--max-input-chars');
  expect(await page.getByLabel('Send a message').inputValue()).toBe('far too long');
});

test('a server that hangs or has gone is shown as such, and one that wakes is live again', async () => {
  const { consoleUrl, send, child, kill } = await serveWithConsole();
  await send('kept');
  const page = await open(consoleUrl);
  const status = page.getByRole('status');
  await expectText(status).toBe('Live');
  child.kill('SIGSTOP');
  await expectText(status).toBe('Disconnected');
  child.kill('SIGCONT');
  await expectText(status).toBe('Live');
  await kill('SIGKILL');
  await expectText(page.locator('.banner')).toContain('Contact is lost');
  await expectTitles(page).toEqual(['kept']);
});

test('troupe inspect shows the same console, with nothing that changes a task', async () => {
  const stateDir = newStateDir();
  const server = await serveWithConsole(['--state-dir', stateDir]);
  const { id } = await server.send('ask Ready?');
  await server.kill('SIGTERM');
  const { consoleUrl } = await troupeInspect(stateDir);
  const page = await open(`${consoleUrl}#task=${id}&tab=timeline`);
  await expectText(page.getByRole('status')).toBe('Read-only');
  await expectMarked(page, '.current').toEqual(['task.input_required']);
  expect(await page.locator('button:visible, textarea:visible').count()).toBe(0);

  await page.goto(page.url().replace(/#.*/, '#'));
  await expectTexts(page.locator('kbd')).toEqual(['J', 'K', '→', '/']);
  await page.keyboard.press('n');
  expect(new URL(page.url()).hash).toBe('');
});
