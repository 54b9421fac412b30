import type { KeyReader, KeyWriter } from './keyspace.js';
import { type Counts, keys } from './layout.js';
import { read, write } from './rows.js';

export type Counter = keyof Counts;

function sum(counts: Counts, counters: readonly Counter[]): number {
  return counters.reduce((soFar, counter) => soFar + (counts[counter] ?? 0), 0);
}

export function total(reader: KeyReader, scope: string, counters: readonly Counter[]): number {
  return sum(read(reader, keys.counts(scope)) ?? {}, counters);
}

/** The counts during a transaction. Nearly every commit changes the same few, so they are written once. */
export class Tally {
  readonly #writer: KeyWriter;
  readonly #counts = new Map<string, Counts>();
  readonly #changed = new Set<string>();

  constructor(writer: KeyWriter) {
    this.#writer = writer;
  }

  total(scope: string, counters: readonly Counter[]): number {
    return sum(this.#of(scope), counters);
  }

  /** Takes one from a counter of the scope, adds one to another, or both. */
  move(scope: string, from: Counter | undefined, to: Counter | undefined): void {
    if (from === to) return;
    const counts = this.#of(scope);
    if (from) counts[from] = (counts[from] ?? 0) - 1 || undefined;
    if (to) counts[to] = (counts[to] ?? 0) + 1;
    this.#changed.add(scope);
  }

  save(): void {
    for (const scope of this.#changed) {
      const counts = this.#of(scope);
      if (Object.values(counts).some(Boolean)) write(this.#writer, keys.counts(scope), counts);
      else this.#writer.remove(keys.counts(scope));
    }
  }

  #of(scope: string): Counts {
    let counts = this.#counts.get(scope);
    if (!counts) this.#counts.set(scope, (counts = read(this.#writer, keys.counts(scope)) ?? {}));
    return counts;
  }
}
