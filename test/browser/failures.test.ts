import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { expectText, expectTexts, useBrowser } from '../support/browser.js';
import {
  BANK_KEY,
  serveStepsWithConsole,
  serveWithConsole,
  troupeInspect,
} from '../support/console.js';
import { folder, newStateDir } from '../support/files.js';
import { call, startModel } from '../support/model.js';
import { statusText } from '../support/rpc.js';

const open = useBrowser();

/** That of a server which has just closed. */
async function closedAddress() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as any;
  await once(server.close(), 'close');
  return `127.0.0.1:${port}`;
}

test.each([
  ['run', serveWithConsole, /threw this\..*console-agent\.mjs:\d+/],
  ['a step', serveStepsWithConsole, /in the step fetch\..*console-steps-agent\.mjs:\d+/],
])(
  'a refused connection in %s shows its address and line, also offline',
  async (_, serve, line) => {
    const [stateDir, address] = [newStateDir(), await closedAddress()];
    const server = await serve(['--state-dir', stateDir]);
    const task = await server.send(`fetch http://${address}`);
    expect(statusText(task)).toBe('fetch failed');
    expect(JSON.stringify(task)).not.toMatch(/ECONNREFUSED|\.mjs/);

    async function expectCausesAt(consoleUrl: string) {
      const page = await open(`${consoleUrl}#task=${task.id}`);
      await expectTexts(page.locator('.cause summary :is(b, bdi)')).toEqual([
        'TypeError',
        'fetch failed',
        'Error (ECONNREFUSED)',
        `connect ECONNREFUSED ${address}`,
      ]);
      await expectText(page.locator('.notice > p, .notice .place')).toMatch(new RegExp(line, 's'));
    }
    await expectCausesAt(server.consoleUrl);
    await server.kill('SIGTERM');
    await expectCausesAt((await troupeInspect(stateDir)).consoleUrl);
  },
);

test('causes are stored without secrets, so a console that knows none shows none', async () => {
  const stateDir = newStateDir();
  const server = await serveWithConsole(['--state-dir', stateDir]);
  const { id } = await server.send('leak');
  await server.kill('SIGTERM');
  const page = await open(`${(await troupeInspect(stateDir)).consoleUrl}#task=${id}`);
  await expectTexts(page.locator('.cause summary :is(b, bdi)')).toEqual([
    'BankError',
    'no way in',
    'Error',
    'it refused [redacted]',
    'string',
    '[redacted]',
  ]);
});

test('a failed step shows no secret in its name or in a URL, also offline where the key is set', async () => {
  const stateDir = newStateDir();
  const server = await serveStepsWithConsole(['--state-dir', stateDir]);
  const task = await server.send('leak');
  const told = 'GET https://app:[redacted]@bank.example/[redacted]?key=[redacted]';
  expect(statusText(task)).toBe(told);

  async function expectNoSecretAt(consoleUrl: string) {
    const page = await open(`${consoleUrl}#task=${task.id}&tab=steps`);
    await expectText(page.locator('.notice .named')).toBe(
      `pay with [redacted] to ${server.url}/callbacks/[redacted]`,
    );
    await expectText(page.locator('.cause summary bdi')).toBe(told);
    await expectText(page.locator('.outcome').nth(1)).toBe('{"key":"[redacted]"}');
  }
  await expectNoSecretAt(server.consoleUrl);
  await server.kill('SIGTERM');
  await expectNoSecretAt((await troupeInspect(stateDir, { BANK_KEY })).consoleUrl);
});

test.each([false, true])(
  'a profile’s model and tool calls show their arguments, results and tokens (resumable: %s)',
  async (resumable) => {
    const usage = { prompt_tokens: 1200, completion_tokens: 34 };
    const model = await startModel([
      { ...call('stock', { sku: 'A' }), usage },
      { error: { message: 'over quota' }, status: 400 },
    ]);
    const cwd = folder({
      'agent.mjs': `import { defineProfile } from ${JSON.stringify(join(import.meta.dirname, '../../dist/index.js'))};
        export default defineProfile({
          description: 'Checks stock', resumable: ${resumable},
          model: 'openai-compatible:m', baseUrl: '${model.baseUrl}',
          tools: { stock: { description: 'Counts', inputSchema: { type: 'object' }, execute: () => ({ left: 3 }) } },
        });`,
    });
    const { consoleUrl, send } = await serveWithConsole([], undefined, join(cwd, 'agent.mjs'));
    const page = await open(`${consoleUrl}#task=${(await send('Any A left?')).id}&tab=steps`);
    const calls = page.locator('.step:has(.kind)');
    await expectTexts(calls.locator('.name')).toEqual(['model 1', 'stock 1.1', 'model 2']);
    await expectTexts(calls.locator('.badge')).toEqual(['done', 'done', 'failed']);
    await expectTexts(calls.locator('.tokens')).toEqual(['1,200 in, 34 out']);
    await expectText(calls.last()).toContain('over quota');
    expect(await page.locator('.name', { hasText: /model|stock/ }).count()).toBe(3);

    for (const row of [0, 1]) await calls.nth(row).locator('summary').click();
    await expectTexts(calls.locator('.value pre')).toHaveLength(4);
    const values = await calls.locator('.value pre').allTextContents();
    expect(values.map((json) => JSON.parse(json))).toMatchObject([
      {
        messages: [{ role: 'user', content: 'Any A left?' }],
        tools: expect.arrayContaining(['stock']),
      },
      { calls: [{ stock: { sku: 'A' } }] },
      { sku: 'A' },
      { left: 3 },
    ]);
  },
);
