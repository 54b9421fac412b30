import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../index.js';
import { troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { SECRET } from '../support/rpc.js';
import { freePort } from '../support/server.js';

/** With `STALL`, it gets no further than between its two steps. */
const AGENT = `import { appendFileSync } from 'node:fs';
export default { description: 'Works in two steps', resumable: true, async run(turn) {
  await turn.step('first', () => appendFileSync('effects', 'first;'));
  await turn.write('one, ');
  if (process.env.STALL) await new Promise(() => {});
  await turn.step('second', () => appendFileSync('effects', 'second;'));
  await turn.write('two');
} };`;

test.each([
  ['SIGTERM', 'waits'],
  ['SIGTERM', 'listens'],
  ['SIGKILL', 'waits'],
  ['SIGKILL', 'listens'],
] as const)(
  'of %s between steps, a caller with resend that %s notices nothing',
  async (signal, way) => {
    const cwd = folder({ 'agent.mjs': AGENT });
    const args = ['agent.mjs', '--state-dir=state', `--port=${await freePort()}`];
    const old = await troupeServe(args, { cwd, env: { STALL: '1' } });
    const auth = { scheme: 'bearer', provider: () => SECRET } as const;
    const remote = connect({ endpoint: old.url, auth, resend: true });
    onTestFinished(() => remote.close());

    const [pieces, states] = [[] as string[], new Set<string>()];
    function onEvent(event) {
      if (event.type === 'artifact' && !event.lastChunk) pieces.push(event.text);
      if (event.type === 'status') states.add(event.state);
    }
    const call = remote.invoke('go', way === 'listens' ? { onEvent } : {});
    const stored = async () => JSON.stringify(await old.list({ includeArtifacts: true }));
    await expect.poll(stored).toContain('one, ');
    // A caller that had heard nothing yet would rightly catch up in one piece.
    await expect.poll(() => pieces).toEqual(way === 'listens' ? ['one, '] : []);
    await old.kill(signal);
    const next = await troupeServe(args, { cwd });

    const { text, taskId } = await call;
    expect(text).toBe('one, two');
    expect((await next.list()).tasks.map(({ id }) => id)).toEqual([taskId]);
    expect(readFileSync(join(cwd, 'effects'), 'utf8')).toBe('first;second;');
    if (way === 'waits') return;
    expect(pieces).toEqual(['one, ', 'two']);
    states.delete('TASK_STATE_SUBMITTED');
    expect([...states]).toEqual(['TASK_STATE_WORKING', 'TASK_STATE_COMPLETED']);
  },
);
