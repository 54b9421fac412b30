import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openReadOnly } from '../../storage/read-only.js';
import { troupeServe } from '../support/command.js';
import { contentsOf, folder, newStateDir } from '../support/files.js';

const ECHO = "export default { description: 'Echoes', run: (turn) => turn.text };";

test('a reader follows the commits of a running server', async () => {
  const [cwd, stateDir] = [folder({ 'agent.mjs': ECHO }), newStateDir()];
  const server = await troupeServe(['agent.mjs', '--state-dir', stateDir], { cwd });
  const store = await openReadOnly(stateDir);
  onTestFinished(() => store.close());
  const task = await server.send('hello');
  await expect.poll(async () => (await store.task(task.id))?.state).toBe('TASK_STATE_COMPLETED');
});

test('a path that is no state directory is refused, and not created', async () => {
  const stateDir = newStateDir();
  await expect(openReadOnly(stateDir)).rejects.toThrow('is not a state directory');
  expect(existsSync(stateDir)).toBe(false);
});

test('a reader refuses a newer format untouched', async () => {
  const stateDir = folder();
  writeFileSync(join(stateDir, 'troupe.json'), '{"format":2}');
  const before = contentsOf(stateDir);
  await expect(openReadOnly(stateDir)).rejects.toThrow('has format 2');
  expect(contentsOf(stateDir)).toEqual(before);
});
