import { onTestFinished } from 'vitest';
import { erasureRules } from '../runtime/erasure.js';
import { ManualClock } from '../support/clock.js';
import { newDatabase, openStore } from '../support/database.js';

erasureRules(async () => {
  const clock = new ManualClock();
  const store = await openStore(newDatabase(), () => clock.now());
  onTestFinished(() => store.close());
  return store;
});
