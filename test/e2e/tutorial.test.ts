/** docs/tutorial.md, block by block, as a reader would type it. Only the port is another. */
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { launch, TROUPE } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { freePort } from '../support/server.js';

/** In place of the first block, since npm would build `dist` again under the other tests. */
function installedProject() {
  const cwd = folder({ 'package.json': '{}', '.shell': '' });
  const modules = join(cwd, 'node_modules');
  mkdirSync(join(modules, '.bin'), { recursive: true });
  symlinkSync(ROOT, join(modules, 'a2a-troupe'));
  symlinkSync(TROUPE, join(modules, '.bin', 'troupe'));
  symlinkSync(join(ROOT, 'node_modules', '.bin', 'jiti'), join(modules, '.bin', 'jiti'));
  return cwd;
}

/** `…` stands for anything, and indentation does not count. */
function patternOf(shown: string) {
  const pieces = shown.split(/\s*…\s*/).map((piece) => piece.trim());
  const escaped = pieces.map((piece) => piece.replace(/[^\w\s]/g, '\\$&').replace(/\s+/g, '\\s+'));
  return new RegExp(escaped.join('.*'), 's');
}

test('the tutorial works as it is typed, and prints what it shows', async () => {
  const port = String(await freePort());
  const page = readFileSync(join(ROOT, 'docs', 'tutorial.md'), 'utf8').replaceAll('8000', port);
  const [install, ...blocks] = page.matchAll(/^```(\w+)\n(.*?)\n```$/gms);
  const { name, version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  expect(install![2]).toContain(`${name}-${version}.tgz`);

  const cwd = installedProject();
  const agentFile = join(cwd, 'agent.ts');
  const shell = (script: string) =>
    launch([`set -ae; . ./.shell; ${script}`], {
      cwd,
      env: { TROUPE_PORT: port },
      program: ['bash', '-c'],
    });
  let server: ReturnType<typeof launch> | undefined;
  let printed = '';
  const starts = () => server!.output.stdout.match(/^http:/gm)?.length ?? 0;

  async function start(command: string) {
    await server?.kill('SIGINT');
    const started = (server = shell(`exec ${command}`));
    onTestFinished(() => started.kill('SIGTERM').then(() => {}));
    await expect.poll(starts).toBe(1);
  }

  async function type(commands: string) {
    const { code, stdout, stderr } = await shell(`${commands}\nexport -p > .shell`).ended;
    expect(code, `${commands}\n${stdout}${stderr}`).toBe(commands.endsWith('# fails') ? 1 : 0);
    printed = stdout;
  }

  async function edit(diff: string) {
    const [before, after] = diff.split('\n').map((line) => line.slice(1));
    const [code, startsBefore] = [readFileSync(agentFile, 'utf8'), starts()];
    expect(code).toContain(before);
    writeFileSync(agentFile, code.replace(before!, after!));
    const reloads = server!.output.stdout.includes('Console:') ? 1 : 0;
    await expect.poll(starts).toBe(startsBefore + reloads);
  }

  const FOLLOW = {
    sh: (text: string) => (/^troupe (dev|serve) /.test(text) ? start(text) : type(text)),
    diff: edit,
    text: (text: string) => expect(printed).toMatch(patternOf(text)),
    ts: (text: string) =>
      expect(readFileSync(agentFile, 'utf8').replace(/^ *\/\/.*\n/gm, '')).toContain(text),
  };
  expect(new Set(blocks.map(([, kind]) => kind))).toEqual(new Set(Object.keys(FOLLOW)));
  for (const [, kind, text] of blocks) await FOLLOW[kind!](text);
}, 300_000);
