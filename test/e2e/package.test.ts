import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, troupeServe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { resultText } from '../support/rpc.js';

const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

const AGENT = `import { defineAgent } from 'a2a-troupe';
export default defineAgent({ description: 'Greets', run: (turn) => 'Hello ' + turn.text });`;

/**
 * A project with what an install gives it: the published files and their dependencies, but no
 * development dependency and no optional peer. Running npm itself would rebuild `dist`.
 */
function projectWith(files: Record<string, string>) {
  const cwd = folder(files);
  const installed = join(cwd, 'node_modules', manifest.name);
  for (const name of ['package.json', ...manifest.files]) {
    cpSync(join(ROOT, name), join(installed, name), { recursive: true });
  }
  // Node's types come with Koa's.
  for (const name of [...Object.keys(manifest.dependencies), '@types/node']) {
    const link = join(cwd, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), link);
  }
  return { cwd, troupe: join(installed, manifest.bin.troupe) };
}

function typeCheck(cwd: string) {
  const tsc = join(ROOT, 'node_modules', '.bin', 'tsc');
  const flags = '--strict --skipLibCheck false --module nodenext --target es2022'.split(' ');
  return launch([...flags, 'main.mts'], { cwd, program: [tsc] }).ended;
}

test('the installed command serves an agent from a state directory', async () => {
  const { cwd, troupe } = projectWith({ 'agent.ts': AGENT });
  const server = await troupeServe(['agent.ts', '--state-dir', 'state'], {
    cwd,
    program: [troupe],
  });
  expect(resultText(await server.send('Ada'))).toBe('Hello Ada');
});

test.for([
  ['agent', [], 'agent.ts', ', { idempotent: true }'],
  ['profile', ['--profile'], 'tools.ts', 'idempotent: true,'],
] as const)(
  'the %s that init writes has sound types, and a test that passes until its step is not idempotent',
  async ([, flags, code, idempotent]) => {
    const { cwd, troupe } = projectWith({});
    const run = (program: string, ...args: string[]) =>
      launch(args, { cwd, program: [program] }).ended;
    const { stdout } = await run(troupe, 'init', ...flags);
    expect(stdout).not.toContain('install');
    expect(stdout).toContain('npx --no jiti agent.test.ts');
    const bin = (name: string) => join(ROOT, 'node_modules', '.bin', name);
    const strict = '--strict --noEmit --skipLibCheck --types node --module nodenext'.split(' ');
    expect(await run(bin('tsc'), ...strict, 'agent.test.ts', code)).toMatchObject({
      code: 0,
      stdout: '',
    });
    const passed = await run(bin('jiti'), 'agent.test.ts');
    expect(passed).toMatchObject({ code: 0, stdout: expect.stringMatching(/pass 2\b/) });

    const agent = join(cwd, code);
    writeFileSync(agent, readFileSync(agent, 'utf8').replace(idempotent, ''));
    const failed = await run(bin('jiti'), 'agent.test.ts');
    expect(failed).toMatchObject({ code: 1, stdout: expect.stringContaining('is left in doubt') });
  },
);

test('a program that imports the package passes a full type check, and runs', async () => {
  const { cwd } = projectWith({
    'agent.mts': AGENT,
    'main.mts': `import { connect, serve } from 'a2a-troupe';
      import { testAgent } from 'a2a-troupe/testing';
      import agent from './agent.mjs';
      await testAgent(agent);
      const server = await serve(agent, { port: 0, allowUnauthenticated: true });
      const remote = connect({ endpoint: server.url });
      console.log((await remote.invoke('Ada')).text);
      await remote.close();
      await server.close();
      // @ts-expect-error
      void (() => serve(agent, { port: 'any' }));`,
  });
  expect(await typeCheck(cwd)).toMatchObject({ code: 0, stdout: '' });
  const ran = await launch(['main.mjs'], { cwd, program: [process.execPath] }).ended;
  expect(ran).toMatchObject({ code: 0, stdout: 'Hello Ada\n' });
});

test("the package's types pass a full check beside Express 5", async () => {
  const { cwd } = projectWith({
    'main.mts': `import express from 'express';
      import { createApp } from 'a2a-troupe';
      import agent from './agent.mjs';
      express().use('/agents', (await createApp(agent)).handler);`,
    'agent.mts': AGENT,
  });
  const [ours, theirs] = [join(ROOT, 'node_modules'), join(cwd, 'node_modules')];
  // An install lifts Express's own content-disposition to where Koa's types look for theirs.
  const express = createRequire(join(ours, 'express', 'index.js'));
  const lifted = express.resolve
    .paths('content-disposition')!
    .map((one) => join(one, 'content-disposition'))
    .find((one) => existsSync(one))!;
  symlinkSync(lifted, join(theirs, 'content-disposition'));
  rmSync(join(theirs, '@types', 'koa'));
  cpSync(join(ours, '@types', 'koa'), join(theirs, '@types', 'koa'), { recursive: true });
  for (const name of readdirSync(join(ours, '@types'))) {
    const link = join(theirs, '@types', name);
    if (!existsSync(link)) symlinkSync(join(ours, '@types', name), link);
  }
  expect(await typeCheck(cwd)).toMatchObject({ code: 0, stdout: '' });
});

test('every package that the built code imports, even on first use, is declared', () => {
  const declared = [
    manifest.name,
    ...Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }),
  ];
  const imported = readdirSync(join(ROOT, 'dist'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.js'))
    .map((name) => readFileSync(join(ROOT, 'dist', name), 'utf8'))
    .flatMap((code) => [
      ...code.matchAll(/(?:^import .*|^} from |(?:import|require)\()"((?:@[\w-]+\/)?\w[\w:.-]*)/gm),
    ])
    .map(([, name]) => name!);
  expect(imported).toEqual(expect.arrayContaining(['koa', '@inquirer/password']));
  expect(imported.filter((name) => !isBuiltin(name) && !declared.includes(name))).toEqual([]);
});
