import type { Keyspace } from '../../storage/keyspace.js';

type Roll = (below: number) => number;

/** A few transactions that share one sync: small and large values, removals, and rollbacks. */
export function churn(keyspace: Keyspace, roll: Roll, keys: number) {
  const work = () =>
    keyspace.transact((writer) => {
      writer.put('probe', '');
      if (roll(10) === 0) {
        const range = { from: `k${roll(keys)}`, to: 'l', limit: roll(400) };
        for (const key of Array.from(writer.keys(range))) writer.remove(key);
      }
      for (let left = roll(40); left > 0; left--) {
        const number = roll(keys);
        const key = `k${number}${'x'.repeat(number % 90)}`;
        const length = roll(30) === 0 ? roll(60_000) : roll(3) * roll(200);
        if (roll(4) === 0) writer.remove(key);
        else writer.put(key, `${roll(10)}é`.repeat(length >> 1));
      }
      if (roll(10) === 0) throw new Error('rolled back');
    });
  return Promise.allSettled(Array.from({ length: 1 + roll(6) }, work));
}
