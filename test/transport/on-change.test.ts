import { runInThisContext } from 'node:vm';
import { expect, onTestFinished, test, vi } from 'vitest';
import { rebind } from '../../index.js';
import { Runtime } from '../../runtime/runtime.js';
import { readManifest } from '../../storage/lmdb/manifest.js';
import { newStateDir } from '../support/files.js';
import { stateOf } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const first = {
  description: 'Asks',
  run: (turn) => ((turn.state.hasAsked = true), turn.inputRequired('?')),
};
const changed = { ...first, version: '2' };

async function withAPause(options = {}) {
  const stateDir = newStateDir();
  const server = await startServer(first, { stateDir, ...options });
  const paused = await server.send('go');
  await server.close();
  return { stateDir, paused };
}

test.each([
  [undefined, undefined],
  ['one', "it's two"],
  [{ adapter: 'a' }, { adapter: 'b', size: 2 }],
])('the rebind() that a refusal prints works as printed: %j to %j', async (old, binding) => {
  const { stateDir, paused } = await withAPause({ binding: old });
  const { message } = await startServer(changed, { stateDir, binding }).catch((error) => error);
  expect(message).toContain('onChange: "adopt"');
  await runInThisContext(`(rebind, agent) => ${/rebind\(.*/.exec(message)![0]}`)(rebind, changed);
  const server = await startServer(changed, { stateDir, binding });
  expect(stateOf(await server.get(paused.id))).toBe('input_required');
});

test('a change is adopted only by a start whose recovery succeeds', async () => {
  const { stateDir } = await withAPause();
  const start = vi.spyOn(Runtime.prototype, 'start').mockRejectedValueOnce(new Error('no disk'));
  onTestFinished(() => start.mockRestore());
  await expect(startServer(changed, { stateDir, onChange: 'adopt' })).rejects.toThrow('no disk');
  expect(readManifest(stateDir)?.binding.version).toBe('1.0.0');

  const { logged } = await startServer(changed, { stateDir, onChange: 'adopt' });
  expect(readManifest(stateDir)?.binding.version).toBe('2');
  expect(logged).toContainEqual(
    expect.objectContaining({ changes: ['version changed from "1.0.0" to "2"'], pausedTasks: 1 }),
  );
});

test('a new adapter is adopted if there is no session for it to misread', async () => {
  const stateDir = newStateDir();
  await (await startServer(first, { stateDir, binding: { adapter: 'a' } })).close();
  await startServer(first, { stateDir, binding: { adapter: 'b' }, onChange: 'adopt' });
  expect(readManifest(stateDir)?.binding).toEqual({ adapter: 'b' });
});
