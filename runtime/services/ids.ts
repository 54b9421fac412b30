import { randomUUID } from 'node:crypto';

const MOST_PER_MS = 0xfff;

/** Makes version 7 UUIDs, each sorting after the last even if the clock goes back. */
export function timeOrderedIds(now: () => number): () => string {
  let [ms, count] = [0, 0];
  return () => {
    if (now() > ms || ++count > MOST_PER_MS) [ms, count] = [Math.max(now(), ms + 1), 0];
    const time = ms.toString(16).padStart(12, '0');
    const sequence = count.toString(16).padStart(3, '0');
    // The last two groups, the variant and the random bits, are the same in version 4.
    return `${time.slice(0, 8)}-${time.slice(8)}-7${sequence}${randomUUID().slice(18)}`;
  };
}
