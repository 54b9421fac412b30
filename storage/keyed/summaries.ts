import type { KeyReader, KeyWriter } from './keyspace.js';
import { type Counter, keys, type Summary } from './layout.js';
import { read, write } from './rows.js';

export function readSummary(reader: KeyReader, scope: string): Summary {
  return read(reader, keys.summary(scope)) ?? { counts: {} };
}

function sum({ counts }: Summary, counters: readonly Counter[]): number {
  let total = 0;
  for (const counter of counters) total += counts[counter] ?? 0;
  return total;
}

export function total(reader: KeyReader, scope: string, counters: readonly Counter[]): number {
  return sum(readSummary(reader, scope), counters);
}

/** The summaries during a transaction. Its commits share most of them, so each is written once. */
export class Summaries {
  /** How often one has been handed out to be changed. */
  edits = 0;
  readonly #writer: KeyWriter;
  readonly #read = new Map<string, Summary>();
  readonly #changed = new Map<string, Summary>();

  constructor(writer: KeyWriter) {
    this.#writer = writer;
  }

  of(scope: string): Readonly<Summary> {
    let summary = this.#read.get(scope);
    if (!summary) this.#read.set(scope, (summary = readSummary(this.#writer, scope)));
    return summary;
  }

  /** The summary, to be changed in place. */
  edit(scope: string): Summary {
    const summary = this.of(scope);
    this.#changed.set(scope, summary);
    this.edits++;
    return summary;
  }

  total(scope: string, counters: readonly Counter[]): number {
    return sum(this.of(scope), counters);
  }

  add(scope: string, counter: Counter, amount: 1 | -1): void {
    const { counts } = this.edit(scope);
    counts[counter] = (counts[counter] ?? 0) + amount || undefined;
  }

  save(): void {
    for (const [scope, summary] of this.#changed) {
      const isEmpty = !summary.session && !Object.values(summary.counts).some(Boolean);
      if (isEmpty) this.#writer.remove(keys.summary(scope));
      else write(this.#writer, keys.summary(scope), summary);
    }
  }
}
