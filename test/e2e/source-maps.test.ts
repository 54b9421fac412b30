import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { launch } from '../support/command.js';
import { ROOT } from '../support/files.js';

test('with --enable-source-maps, a stack names the source file and the line that threw', async () => {
  const library = pathToFileURL(join(ROOT, 'dist', 'index.js')).href;
  const script = `(await import('${library}')).fromExecutor({}, {})`;
  const flags = ['--enable-source-maps', '--input-type=module', '--eval', script];
  const { stderr } = await launch(flags, { program: [process.execPath] }).ended;

  const [, file, line] = /^ +at .*\((.+\.ts):(\d+):\d+\)$/m.exec(stderr) ?? [];
  expect(file).toBe(join(ROOT, 'runtime', 'agents', 'executor', 'agent.ts'));
  const source = readFileSync(file!, 'utf8').split('\n');
  expect(source[Number(line) - 1]).toContain('fromExecutor needs an object with an execute method');
});
