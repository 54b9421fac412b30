/** What the operator sends or cancels reaches what they saw, and nothing else. */
import { expect, test } from 'vitest';
import { expectText, expectTexts, openRow, press, useBrowser } from '../support/browser.js';
import { newGate, serveWithConsole, serveWithConsoleAs } from '../support/console.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';

const open = useBrowser();

test('an answer to a question that has since changed is refused by the server', async () => {
  const { consoleUrl, bob } = await serveWithConsole();
  const { id } = await bob.send('ask Deploy to staging?');
  const page = await open(`${consoleUrl}#task=${id}`);
  await page.getByLabel('Answer').fill('yes');
  await bob.send('ask Drop the database?', { taskId: id });
  await expectText(page.locator('.notice blockquote')).toBe('Drop the database?');
  // Neither a reload nor an edit makes it an answer to the new one.
  await page.reload();
  await page.getByLabel('Answer').press('!');
  await press(page, 'Send');
  await expectText(page.locator('.problem')).toContain('the question has changed');
  expect(stateOf(await bob.get(id))).toBe('input_required');
});

test('an answer and a cancel are marked as the operator’s, and a caller cannot pose as one', async () => {
  const { consoleUrl, bob } = await serveWithConsole();
  const { id } = await bob.send('ask First?', { messageId: 'console-1', by: 'operator:local' });
  const page = await open(`${consoleUrl}#task=${id}`);
  await page.getByLabel('Answer').fill('ask Second?');
  await press(page, 'Send');
  await expectText(page.locator('.notice blockquote')).toBe('Second?');
  await press(page, 'Cancel task');
  await press(page, 'Yes, cancel it');
  await expectTexts(page.locator('.message h3')).toEqual([
    'Caller',
    'Agent',
    'Operator',
    'Agent',
    'Operator',
  ]);
  expect(statusText(await bob.get(id))).toBe('Canceled by operator:local.');
});

test('the box keeps the focus from one question to the next', async () => {
  const { consoleUrl, bob } = await serveWithConsole();
  const { id } = await bob.send('ask First?');
  const gate = newGate();
  const page = await open(`${consoleUrl}#task=${id}`);
  await page.getByLabel('Answer').fill(`gated ${gate.path} ask Second?`);
  await press(page, 'Send');
  await expectText(page.locator('h1 .badge')).toBe('working');
  gate.open();
  await expectText(page.locator('.notice blockquote')).toBe('Second?');
  await page.keyboard.type('no thanks');
  await page.keyboard.press('Control+Enter');
  expect(resultText(await bob.reaches(id, 'completed'))).toBe('user:bob said no thanks');
  await expectTexts(page.locator('.row .badge')).toEqual(['completed']);
});

test('under a question, a "no" typed outside the box starts no task', async () => {
  const { consoleUrl, bob } = await serveWithConsole();
  const { id } = await bob.send('ask Shall I?');
  const page = await open(`${consoleUrl}#task=${id}`);
  await page.locator('.notice').waitFor();
  await page.keyboard.type('no');
  expect(new URL(page.url()).hash).toBe(`#task=${id}`);
  expect(await page.getByLabel('Answer').inputValue()).toBe('');
});

async function typeUnderAWorkingTask(text: string) {
  const server = await serveWithConsole();
  const gate = newGate();
  const page = await open(server.consoleUrl);
  await page.getByLabel('Send a message').fill(`gated ${gate.path} ask Delete it?`);
  await press(page, 'Send');
  await expectText(page.locator('h1 .badge')).toBe('working');
  await page.keyboard.type(text);
  gate.open();
  await expectText(page.locator('.notice blockquote')).toBe('Delete it?');
  return page;
}

test('a draft stays whole when its task pauses', async () => {
  const page = await typeUnderAWorkingTask('Do not ');
  await page.keyboard.type('delete it');
  await page.keyboard.press('Control+Enter');
  await expectTexts(page.locator('.artifact p')).toEqual(['operator:local said Do not delete it']);
});

test('words written before a question answer it only once the operator says so', async () => {
  const page = await typeUnderAWorkingTask('yes');
  await expectText(page.locator('.overtaken')).toContain('the agent has asked: Delete it?');
  expect(await page.getByRole('button', { name: 'Send' }).isDisabled()).toBe(true);
  await press(page, 'Answer that instead');
  await press(page, 'Send');
  await expectTexts(page.locator('.artifact p')).toEqual(['operator:local said yes']);
});

test('on a slow link, only the chosen task can be canceled, and the dialog names it', async () => {
  const server = await serveWithConsole();
  const [a, b] = [await server.start('hold A'), await server.start('hold B')];
  const page = await open(`${server.consoleUrl}#task=${a.id}`);
  await expectText(page.locator('h1 bdi')).toBe('hold A');
  let letThrough!: () => void;
  const slow = new Promise<void>((resolve) => (letThrough = resolve));
  await page.route('**/api/task?*', (route) => slow.then(() => route.continue()));
  await openRow(page, 'hold B');
  await expectText(page.locator('.task .empty')).toBe('Loading…');
  expect(await page.getByRole('button', { name: 'Cancel task' }).count()).toBe(0);

  letThrough();
  await press(page, 'Cancel task');
  await expectText(page.locator('dialog .target')).toBe(`hold B${b.id.slice(-8)} of user:alice`);
  await press(page, 'Yes, cancel it');
  await server.reaches(b.id, 'canceled');
  expect(stateOf(await server.get(a.id))).toBe('working');
});

test('an extension that the agent requires is named, in a message and in an answer', async () => {
  const extensions = [{ uri: 'urn:example:needed', required: true }, { uri: 'urn:example:extra' }];
  const page = await open((await serveWithConsoleAs({ extensions })).consoleUrl);
  await expectText(page.locator('.composer')).toMatch(/requires: urn:example:needed$/);
  await page.getByLabel('Send a message').fill('ask Which?');
  await press(page, 'Send');
  await expectText(page.locator('.notice blockquote')).toBe('Which?');
  await page.getByLabel('Answer').fill('this');
  await press(page, 'Send');
  await expectTexts(page.locator('.artifact p')).toEqual(['operator:local said this']);
});

test('an agent that takes only JSON is sent JSON', async () => {
  const { consoleUrl } = await serveWithConsoleAs({ inputModes: ['application/json'] });
  const page = await open(consoleUrl);
  await page.getByLabel('Send a message').fill('order 7');
  await press(page, 'Send');
  await expectText(page.locator('.problem')).toContain('must be JSON for this agent');
  await page.getByLabel('Send a message').fill('{"order":7}');
  await press(page, 'Send');
  await expectTexts(page.locator('.message pre')).toEqual(['{\n  "order": 7\n}']);
});

test('a blank message is not sent', async () => {
  const page = await open((await serveWithConsole()).consoleUrl);
  await page.getByLabel('Send a message').fill(' \n ');
  await page.keyboard.press('Control+Enter');
  await page.getByLabel('Send a message').fill('words');
  await page.keyboard.press('Control+Enter');
  await expectTexts(page.locator('.artifact p')).toEqual(['operator:local said words']);
  expect(page.requested.filter((url) => url.includes('api/send'))).toHaveLength(1);
});
