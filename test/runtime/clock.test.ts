import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isoTime } from '../../runtime/services/clock.js';

test('a time reads as toISOString has it, whichever time came before', () => {
  const nearby = fc.array(fc.integer({ min: 0, max: 3000 }));
  const property = fc.property(fc.maxSafeNat(), nearby, (seed, offsets) => {
    const times = offsets.map((offset) => (seed % 4e12) + offset / 2);
    expect(times.map(isoTime)).toEqual(times.map((ms) => new Date(ms).toISOString()));
  });
  fc.assert(property, { seed: 1 });
});
