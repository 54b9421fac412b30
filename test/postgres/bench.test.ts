import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch } from '../support/command.js';
import { ROOT } from '../support/files.js';

test('the benchmark runs its rows on PostgreSQL', { timeout: 300_000 }, async () => {
  const program = [process.execPath, join(ROOT, 'test', 'bench', 'run.mjs')];
  const alone = ['--without', 'DBOS', '--without', 'Restate'];
  const ran = await launch(['--quick', ...alone, 'tenSteps', 'replicas'], { program }).ended;
  expect([ran.code, ran.stderr]).toEqual([0, '']);
  expect(ran.stdout.match(/^### /gm)).toHaveLength(2);
});
