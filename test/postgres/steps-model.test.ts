import { expect, test } from 'vitest';
import { FAULTS } from '../model/steps/trial.js';
import { checkPrograms } from '../model/steps/trials.js';
import { emptyTables, newDatabase, openStore } from '../support/database.js';
import { DEEP, PATIENCE, runs } from '../support/depth.js';

test(
  'whatever befalls any commit on PostgreSQL, no step runs twice and the task comes to the same',
  { timeout: PATIENCE },
  async () => {
    const where = newDatabase();
    const mount = () => openStore(where);
    await (await mount()).close();
    const empty = () => emptyTables(where).then(() => mount);
    // In CI the faults take turns, one for each commit.
    let trials = 0;
    const nextFaults = () => (DEEP ? FAULTS : [FAULTS[trials++ % FAULTS.length]!]);
    const tally = await checkPrograms({ empty, nextFaults }, runs(4, 100));
    expect(tally.missing(['step', 'completed', 'canceled'])).toEqual([]);
  },
);
