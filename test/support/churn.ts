import type { Keyspace } from '../../storage/keyed/keyspace.js';

type Roll = (below: number) => number;

/** One write of small and large values and of removals. It may fail, as on a full disk. */
export function churn(keyspace: Keyspace, roll: Roll, keys: number) {
  const put = new Map([['probe', '']]);
  const range = { from: `k${roll(keys)}`, to: 'l', limit: roll(400) };
  const removed = new Set(roll(3) === 0 ? keyspace.keys(range) : []);
  for (let left = roll(140); left > 0; left--) {
    const number = roll(keys);
    const key = `k${number}${'x'.repeat(number % 90)}`;
    const length = roll(30) === 0 ? roll(60_000) : roll(3) * roll(200);
    if (roll(4) === 0) removed.add(key);
    else put.set(key, `${roll(10)}é`.repeat(length >> 1));
  }
  for (const key of put.keys()) removed.delete(key);
  return Promise.allSettled([keyspace.write({ put, removed })]);
}
