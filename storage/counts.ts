import type { KeyReader, KeyWriter } from './keyspace.js';
import { type Counts, keys } from './layout.js';
import { read, write } from './rows.js';

export type Counter = keyof Counts;

export function total(reader: KeyReader, scope: string, counters: readonly Counter[]): number {
  const counts = read(reader, keys.counts(scope)) ?? {};
  return counters.reduce((sum, counter) => sum + (counts[counter] ?? 0), 0);
}

/** Takes one from a counter of the scope, adds one to another, or both. */
export function recount(
  writer: KeyWriter,
  scope: string,
  { from, to }: { from?: Counter; to?: Counter },
): void {
  if (from === to) return;
  const key = keys.counts(scope);
  const counts = read(writer, key) ?? {};
  if (from) counts[from] = (counts[from] ?? 0) - 1 || undefined;
  if (to) counts[to] = (counts[to] ?? 0) + 1;
  if (Object.values(counts).some(Boolean)) write(writer, key, counts);
  else writer.remove(key);
}
