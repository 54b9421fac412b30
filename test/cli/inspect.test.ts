import { expect, test } from 'vitest';
import { troupe } from '../support/command.js';
import { folder } from '../support/files.js';

test('troupe inspect, given an agent file, points to serve --inspect', async () => {
  const cwd = folder({ 'agent.ts': '' });
  const { code, stderr } = await troupe(['inspect', 'agent.ts'], { cwd });
  expect(stderr).toMatch(/agent.ts is a file, not a state directory; .*--inspect to troupe serve/);
  expect(code).toBe(1);
});
