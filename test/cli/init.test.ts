import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { troupe } from '../support/command.js';
import { contentsOf, folder } from '../support/files.js';

const init = (cwd: string, ...args: string[]) =>
  troupe(['init', ...args], { cwd, env: { NODE_PATH: '' } });

test('it writes four files and prints the next commands; a second time it changes nothing', async () => {
  const cwd = folder();
  const { code, stdout } = await init(cwd, 'my agent');
  const made = join(cwd, 'my agent');
  expect([code, readdirSync(made)]).toEqual([
    0,
    ['.env.example', '.gitignore', 'agent.test.ts', 'agent.ts'],
  ]);
  expect(stdout).toMatch(/cd 'my agent'\n.*install a2a-troupe.*\n  npx --no troupe dev agent.ts\n/);

  const before = contentsOf(made);
  expect((await init(made)).stdout).not.toContain('Wrote');
  expect(contentsOf(made)).toEqual(before);
});

test("it keeps the user's files, follows no link, and says what their .gitignore lacks", async () => {
  const own = { 'agent.ts': 'mine', '.gitignore': '\ufeff/node_modules\r\n.env*\r\n' };
  const cwd = folder(own);
  symlinkSync('elsewhere', join(cwd, '.env.example'));
  const { stdout } = await init(cwd);
  for (const [name, text] of Object.entries(own))
    expect(readFileSync(join(cwd, name), 'utf8')).toBe(text);
  expect(['elsewhere', 'agent.test.ts'].filter((name) => existsSync(join(cwd, name)))).toEqual([]);
  expect(stdout).toContain('Left out agent.test.ts');
  expect(stdout).not.toContain('jiti agent.test.ts');
  expect(stdout).toContain('Kept your .gitignore; add to it: .troupe/ state/ token\n');
});

test.for([
  [{}, /cp .env.example .env/],
  [{ '.env.example': 'MINE=' }, /# Put TROUPE_MODEL=/],
  [{ '.env': 'MINE=1' }, /# Put TROUPE_MODEL=/],
  [{ '.env': 'TROUPE_MODEL=openai:x' }, /tarball.\n  npx --no troupe dev/],
] as const)('beside %j, it says what a profile needs for a model', async ([files, said]) => {
  expect((await init(folder(files), '--profile')).stdout).toMatch(said);
});

test('it names the packages that a strict package manager has not put within reach', async () => {
  const cwd = folder({ 'node_modules/a2a-troupe/x': '', 'node_modules/zod/x': '' });
  expect((await init(cwd, '--profile')).stdout).toContain('npm install jiti@2 ai@6 ');
});

test('a folder that cannot be made is named', async () => {
  expect(await init(folder({ taken: '' }), 'taken')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^troupe: the files cannot be written to taken: .*\n$/),
  });
});
