import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { call, calls, lastSaid, startModel } from '../support/model.js';
import { resultText, statusText } from '../support/rpc.js';

const example = (...path: string[]) => join(ROOT, 'examples', ...path);
const MODEL = ['--model', 'anthropic:claude-sonnet-4-5'];
const reaching = ({ baseUrl }) => ({ ANTHROPIC_BASE_URL: baseUrl, ANTHROPIC_API_KEY: 'test-key' });

test('the notebook writes a note once it is approved, reads it back, and stays in its folder', async () => {
  const model = await startModel([
    call('write_note', { name: 'milk.md', text: 'Oat' }),
    'Noted.',
    calls(['list_notes', {}], ['read_note', { name: '../milk.md' }]),
    call('read_note', { name: 'milk.md' }),
    lastSaid,
  ]);
  const cwd = folder();
  const { send } = await troupeServe([example('notebook', 'profiles.yaml'), ...MODEL], {
    cwd,
    env: reaching(model),
  });
  const paused = await send('I like oat milk', { contextId: 'c' });
  expect(statusText(paused)).toContain('Run write_note');
  expect(existsSync(join(cwd, 'notes', 'milk.md'))).toBe(false);
  await send('yes', { taskId: paused.id });
  expect(readFileSync(join(cwd, 'notes', 'milk.md'), 'utf8')).toBe('Oat');

  expect(resultText(await send('Which milk?', { contextId: 'c' }))).toBe('Oat');
  expect(model.sent(3).slice(-2)).toEqual([
    'tool: ["milk.md"]',
    expect.stringContaining('do not fit'),
  ]);
});
