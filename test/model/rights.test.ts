import { expect, test } from 'vitest';
import { PATIENCE, runs } from '../support/depth.js';
import { newStateDir } from '../support/files.js';
import { ALL_CASES, checkRights } from './rights/rights.js';

test(
  'nobody reads, answers, cancels or erases what is not theirs, or learns that it exists',
  { timeout: PATIENCE },
  async () => {
    const tally = await checkRights({ stateDir: newStateDir() }, runs(40, 2000));
    expect(tally.missing(ALL_CASES)).toEqual([]);
  },
);
