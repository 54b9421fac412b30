import { expect, test } from 'vitest';
import { checkRights } from '../model/rights/rights.js';
import { newDatabase } from '../support/database.js';
import { PATIENCE, runs } from '../support/depth.js';

test(
  'on PostgreSQL, nobody reads, answers, cancels or erases what is not theirs',
  { timeout: PATIENCE },
  async () => {
    const tally = await checkRights(newDatabase(), runs(12, 500));
    expect(tally.missing(['approvals listed', 'approved', 'erased by an admin'])).toEqual([]);
  },
);
