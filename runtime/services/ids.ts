import { randomUUID } from 'node:crypto';

const MOST_PER_MS = 0xfff;

/**
 * Makes version 7 UUIDs, each sorting after the last even if the clock goes back. Their random part
 * comes from `randomUUID`, which draws on a pool; a system call for each would show in a profile.
 */
export function timeOrderedIds(now: () => number): () => string {
  let [ms, count, prefix] = [0, 0, ''];
  return () => {
    if (now() > ms || ++count > MOST_PER_MS) {
      [ms, count] = [Math.max(now(), ms + 1), 0];
      const time = ms.toString(16).padStart(12, '0');
      prefix = `${time.slice(0, 8)}-${time.slice(8)}-7`;
    }
    return prefix + count.toString(16).padStart(3, '0') + randomUUID().slice(18);
  };
}
