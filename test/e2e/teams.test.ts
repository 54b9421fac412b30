/** The example in docs/teams.md, with its own files, through the built command. */
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, troupe, troupeServe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { call, startModel } from '../support/model.js';

const page = readFileSync(join(ROOT, 'docs', 'teams.md'), 'utf8');
const blocks = page.matchAll(/```(?:yaml|js)\n(?:#|\/\/) (\S+)\n(.*?)```/gs);
const FILES = Object.fromEntries(Array.from(blocks, ([, name, text]) => [name, text]));
const TOKENS = Object.fromEntries(
  Array.from(page.matchAll(/secret_env: (\w+)/g), ([, name]) => [
    name,
    `secret of ${name}`.replaceAll(' ', '-'),
  ]),
);

test('Carol cannot write, and Bob can once Alice agrees, though the server is killed meanwhile', async () => {
  const write = (text: string) => call('write_notes', { text });
  const model = await startModel([
    write('mine'),
    'I cannot.',
    write('Friday'),
    'Noted.',
    write('Monday'),
    'Not noted.',
  ]);
  const cwd = folder(FILES);
  const env = {
    ...TOKENS,
    TROUPE_SECRET: '',
    ANTHROPIC_BASE_URL: model.baseUrl,
    ANTHROPIC_API_KEY: 'test-key',
  };
  const flags = ['notes.yaml', '--credentials-file', 'callers.yaml', '--state-dir', './state'];
  let server = await troupeServe(flags, { cwd, env });
  const words = (who: string, ...args: string[]) => [
    ...args,
    '-a',
    server.url,
    '--secret-env',
    `${who}_TOKEN`,
  ];
  const as = (who: string, ...args: string[]) => troupe(words(who, ...args), { env });
  const fieldOf = (label: string, { stdout }) =>
    new RegExp(`^${label}: (.*)$`, 'm').exec(stdout)?.[1] ?? '';

  expect((await as('CAROL', 'send', 'Write')).stdout).toContain('I cannot.');
  expect(model.toolNames()).not.toContain('write_notes');

  const asked = await as('BOB', 'send', 'Note Friday');
  const taskId = fieldOf('Task ID', asked);
  expect(asked.stderr).toMatch(
    /waits for someone with the role editor.*\n.*--wait-through approvals/,
  );
  const own = await as('BOB', 'send', 'yes', '--task-id', taskId);
  expect([own.code, own.stderr]).toEqual([4, expect.stringContaining('asks someone else')]);

  await server.kill('SIGKILL');
  server = await troupeServe(flags, { cwd, env });
  const waiting = launch(words('BOB', 'task', 'subscribe', taskId, '--wait-through', 'approvals'), {
    env,
  });
  const listed = await as('ALICE', 'approvals', 'list');
  expect(listed.stdout).toMatch(/^From: user:bob\nRole: editor\n.*\nQuestion:\nRun write_notes/m);
  const id = fieldOf('ID', listed);
  expect((await as('CAROL', 'approvals', 'approve', id)).stderr).toContain('was not found');
  await expect.poll(() => waiting.output.stderr).toContain('following task');
  expect(existsSync(join(cwd, 'notes.md'))).toBe(false);

  expect(fieldOf('Approved', await as('ALICE', 'approvals', 'approve', id))).toContain(
    'by user:alice',
  );
  expect((await waiting.ended).stdout).toMatch(
    /Noted\..*Approved: by user:alice as editor at.*State: completed/s,
  );
  expect(server.output.stderr).toMatch(/^(?=.*question answered)(?=.*user:alice)/m);

  const second = launch(words('BOB', 'send', 'Note Monday', '--wait-through', 'approvals'), {
    env,
  });
  const open = async () =>
    JSON.parse((await as('ALICE', 'approvals', 'list', '-o', 'json')).stdout).approvals;
  await expect.poll(open).toHaveLength(1);
  const late = await as('ALICE', 'approvals', 'approve', id);
  expect([late.code, late.stderr]).toEqual([1, expect.stringContaining('user:alice answered it')]);
  await as('ALICE', 'approvals', 'deny', (await open())[0].id, '--reason', 'Too soon');
  expect((await second.ended).stdout).toMatch(/Not noted\..*Denied: by user:alice/s);
  expect(readFileSync(join(cwd, 'notes.md'), 'utf8')).toBe('Friday');
}, 180_000);
