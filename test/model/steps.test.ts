import { expect, test } from 'vitest';
import { keyedStore } from '../../storage/keyed/keyed-store.js';
import { MemoryKeyspace } from '../../storage/keyed/memory.js';
import { PATIENCE, runs } from '../support/depth.js';
import { FAULTS } from './steps/trial.js';
import { checkPrograms } from './steps/trials.js';

async function empty() {
  const store = keyedStore(new MemoryKeyspace());
  return async () => ({ ...store, close: async () => {} });
}

test(
  'whatever befalls any commit, no step runs twice and the task comes to the same',
  { timeout: PATIENCE },
  async () => {
    const tally = await checkPrograms({ empty, nextFaults: () => FAULTS }, runs(30, 2000));
    expect(
      tally.missing([
        ...'step, sleep, ask, callback, write, progress, change the session, side by side'.split(
          ', ',
        ),
        ...['completed', 'failed'].flatMap((state) => [state, `${state}, with a step in doubt`]),
        'canceled',
      ]),
    ).toEqual([]);
  },
);
