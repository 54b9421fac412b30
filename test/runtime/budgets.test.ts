import { onTestFinished } from 'vitest';
import { keyedStore } from '../../storage/keyed/keyed-store.js';
import { LmdbKeyspace } from '../../storage/lmdb/keyspace.js';
import { ManualClock } from '../support/clock.js';
import { folder } from '../support/files.js';
import { budgetRules } from './budgets.js';

budgetRules(async () => {
  const clock = new ManualClock();
  const store = keyedStore(await LmdbKeyspace.open(folder()), { now: () => clock.now() });
  onTestFinished(() => store.close());
  return store;
});
