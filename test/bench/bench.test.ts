import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch } from '../support/command.js';

test(
  'the benchmark runs every row that needs no database, with every answer checked',
  { timeout: 300_000 },
  async () => {
    const program = [process.execPath, join(import.meta.dirname, 'run.mjs')];
    const { code, stdout, stderr } = await launch(['--quick', '--no-database'], { program }).ended;
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(stdout.match(/^### /gm)).toHaveLength(12);
  },
);
