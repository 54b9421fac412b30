import { execFileSync, execSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { resultText, SECRET, stateOf, statusText } from '../support/rpc.js';

const EXAMPLE = join(ROOT, 'examples', 'repo-inspector.ts');

function repository(cwd: string) {
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t.test', ...args], { cwd });
  git('init', '-q');
  return git;
}

test('the example summarises, asks, searches and remembers, and its printed request works', async () => {
  const cwd = folder({ 'src/hay.txt': 'a --needle\n'.repeat(25), 'README.md': 'Hello\n' });
  const git = repository(cwd);
  git('add', '.');
  git('commit', '-qm', 'Stack the hay');
  const server = await troupeServe([EXAMPLE, '--print-example'], { cwd });
  await expect.poll(() => server.output.stdout).toContain('curl');
  const curl = /^curl .*/m.exec(server.output.stdout)![0];
  const env = { ...process.env, SECRET };
  expect(execSync(curl, { env, encoding: 'utf8' })).toMatch(
    /2 tracked files.*Stack the hay.*COMPLETED/s,
  );

  const unclear = await server.send('Do something', { contextId: 'c' });
  expect(stateOf(unclear)).toBe('input_required');
  expect(statusText(await server.send('search', { taskId: unclear.id }))).toContain('search for?');
  expect(resultText(await server.send('--needle', { taskId: unclear.id }))).toMatch(
    /hay.txt:20:.*\nSay "more"/,
  );
  expect(resultText(await server.send('more', { contextId: 'c' }))).toMatch(/^src\/hay.txt:21:/);
  expect(resultText(await server.send('recap', { contextId: 'c' }))).toMatch(/--needle.*more/s);
});

test('the example reads requests as people type them, and only the checked-out history', async () => {
  const cwd = folder({ 'hay.txt': 'a needle\n' });
  const git = repository(cwd);
  git('add', '.');
  const server = await troupeServe([EXAMPLE], { cwd });
  for (const request of [
    'Search for needle.',
    'Can you find "needle"?',
    'Please search the repository for `needle`',
  ]) {
    expect(resultText(await server.send(request))).toBe('hay.txt:1:a needle\n');
  }

  expect(resultText(await server.send('summarise'))).toMatch(/Latest commits:\n$/);
  git('commit', '-qm', 'Here');
  git('checkout', '-qb', 'other');
  git('commit', '-qm', 'Elsewhere', '--allow-empty');
  git('checkout', '-q', '-');
  expect(resultText(await server.send('summarise'))).toMatch(/Latest commits:\n.* Here\n$/);
});

test('outside a repository the example fails with the words of git', async () => {
  const server = await troupeServe([EXAMPLE], { cwd: folder(), env: { LC_ALL: 'C' } });
  expect(statusText(await server.send('summarise'))).toContain('not a git repository');
});
