import { expect, onTestFinished, test } from 'vitest';
import { budgetRules, spender } from '../runtime/budgets.js';
import { newDatabase, openStore } from '../support/database.js';
import { startServer } from '../support/server.js';

budgetRules(async () => {
  const store = await openStore(newDatabase());
  onTestFinished(() => store.close());
  return store;
});

test('replicas that count at once lose no call, and share one budget', async () => {
  const options = { ...newDatabase(), tokensPerDay: 40 * 3 * 20 };
  const replicas = [await startServer(spender, options), await startServer(spender, options)];
  await Promise.all(Array.from({ length: 20 }, (_, index) => replicas[index % 2]!.send('3')));
  for (const replica of replicas) {
    expect((await replica.trySend('0')).error.message).toContain('has used 2400 of 2400');
  }
});
