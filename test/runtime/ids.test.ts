import { expect, test } from 'vitest';
import { timeOrderedIds } from '../../runtime/services/ids.js';

test('ids are UUIDs that sort as they were made, in a burst and when the clock goes back', () => {
  let now = 0x019b55f27c1e;
  const newId = timeOrderedIds(() => now);
  const burst = () => Array.from({ length: 5000 }, newId);
  const ids = [0, -60_000, 120_000].flatMap((step) => ((now += step), burst()));
  expect(ids[0]).toMatch(/^019b55f2-7c1e-7000-[89ab][\da-f]{3}-[\da-f]{12}$/);
  expect(new Set(ids.map((id) => id.slice(0, 18))).size).toBe(ids.length);
  expect(ids).toEqual(ids.toSorted());
});
