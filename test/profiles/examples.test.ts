import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { answerWith, call, calls, lastSaid, startModel } from '../support/model.js';
import { resultText, SECRET, statusText } from '../support/rpc.js';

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

test("the coordinator's model answers the worker's question, and its caller approves, after kill -9", async () => {
  const model = await startModel([
    call('worker', { task: 'Deploy 1.4.2' }),
    answerWith('staging'),
    lastSaid,
  ]);
  const worker = await troupeServe([example('coordinator', 'worker.ts')]);
  const yaml = readFileSync(example('coordinator', 'profiles.yaml'), 'utf8');
  const cwd = folder({ 'profiles.yaml': yaml.replace('http://127.0.0.1:8001', worker.url) });
  const how = { cwd, env: { ...reaching(model), WORKER_TOKEN: SECRET } };
  const start = () => troupeServe(['profiles.yaml', '--state-dir', 'state', ...MODEL], how);

  const first = await start();
  const paused = await first.send('Put 1.4.2 on staging');
  expect(statusText(paused)).toMatch(/^worker: Run deploy.*1\.4\.2.*staging/s);
  await first.kill('SIGKILL');
  const done = await (await start()).send('Yes', { taskId: paused.id });
  expect(resultText(done)).toBe('1.4.2 is live in staging.');
  expect((await worker.list()).tasks).toHaveLength(1);
});
