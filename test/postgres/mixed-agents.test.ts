/** In the middle of a rolling deploy, one replica's agent may be resumable and the other's not. */
import { expect, test } from 'vitest';
import { newDatabase } from '../support/database.js';
import { resumable } from '../support/resumable.js';
import { stateOf } from '../support/rpc.js';
import { startServer } from '../support/server.js';

test.each(['sleep', 'ask'])(
  'an agent that is not resumable does not begin a turn again that waited in turn.%s',
  async (kind) => {
    const [where, calls] = [newDatabase(), [] as string[]];
    const plain = await startServer(() => void calls.push('pay'), where);
    const old = await startServer(
      resumable(async (turn) => {
        await turn.step('pay', () => void calls.push('pay'));
        await (kind === 'sleep' ? turn.sleep('nap', 4000) : turn.ask('sure', 'Sure?'));
      }),
      where,
    );
    const { id } = await old.start('go');
    await expect.poll(async () => (await old.get(id)).status.message).toBeDefined();
    await old.close();
    if (kind === 'ask') await plain.start('yes', { taskId: id });

    await expect.poll(async () => stateOf(await plain.get(id))).toMatch(/failed|completed/);
    expect(calls).toEqual(['pay']);
    expect((await plain.get(id)).metadata.kedi_interruption.reason).toBe('server_interrupted');
  },
);
