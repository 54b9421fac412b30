import { expect, test } from 'vitest';
import { checkHistories } from '../model/runtime/histories.js';
import type { Medium } from '../model/runtime/media.js';
import { emptyTables, newDatabase, openStore, promptly } from '../support/database.js';
import { PATIENCE, runs } from '../support/depth.js';

test(
  'no history of calls, faults and restarts breaks a promise on PostgreSQL',
  { timeout: PATIENCE },
  async () => {
    const where = newDatabase();
    // Closing a store frees its sessions, as the takeover of a dead replica would.
    const medium: Medium = {
      mount: async (now) => ({
        store: promptly(await openStore(where, now)),
        sharing: ['commit'],
        cutPowerSoon: () => {},
      }),
      erase: () => emptyTables(where),
    };
    const tally = await checkHistories(() => medium, runs(20, 1000));
    const wanted = [
      'status: completed',
      'failed: crash',
      'task dropped at creation',
      'receiver refuses',
      'writes that shared a transaction',
    ];
    expect(tally.missing(wanted)).toEqual([]);
  },
);
