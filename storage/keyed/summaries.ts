import { TASK_STATES } from '../../machines/protocol/a2a.js';
import { StoreDamaged } from '../store.js';
import { type KeyRange, type KeyReader, type KeyWriter, read, under, write } from './keyspace.js';
import {
  type Counter,
  keys,
  prefixes,
  scopes,
  sessionsOf,
  shelvesOf,
  type Summary,
} from './layout.js';

export const ALL_SHELVES = shelvesOf(TASK_STATES);

function emptySummary(scope: string): Summary {
  return scope === scopes.everyone
    ? { counts: {}, ceiling: { tasks: 0, sessions: 0 } }
    : { counts: {} };
}

export function readSummary(reader: KeyReader, scope: string): Summary {
  try {
    return read(reader, keys.summary(scope)) ?? emptySummary(scope);
  } catch (error) {
    // Every commit needs everyone's summary, so its damage would refuse them all. Only a session's
    // holds more than can be counted again.
    if (!(error instanceof StoreDamaged) || scope.startsWith(prefixes.sessions)) throw error;
    return recount(reader, scope);
  }
}

function recount(reader: KeyReader, scope: string): Summary {
  const count = (range: KeyRange, counts = (_key: string): boolean => true): number | undefined =>
    Array.from(reader.keys(range)).filter(counts).length || undefined;
  const counts: Summary['counts'] = {};
  for (const shelf of ALL_SHELVES) counts[shelf] = count(under(scope + shelf));
  const sessions = sessionsOf(scope);
  if (sessions) {
    counts.sessions = count(
      under(sessions),
      (key) => key.endsWith('/summary') && !!read<Summary>(reader, key)?.session,
    );
  }
  if (scope === scopes.everyone) counts.orphanReceipts = count(under(prefixes.orphanReceipts));
  return { counts };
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
  readonly #stored: KeyReader;
  readonly #read = new Map<string, Summary>();
  readonly #changed = new Map<string, Summary>();

  constructor(stored: KeyReader) {
    this.#stored = stored;
  }

  of(scope: string): Readonly<Summary> {
    let summary = this.#read.get(scope);
    if (!summary) this.#read.set(scope, (summary = readSummary(this.#stored, scope)));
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

  save(writer: KeyWriter): void {
    this.#raiseCeiling();
    for (const [scope, summary] of this.#changed) {
      const isEmpty = !summary.session && !Object.values(summary.counts).some(Boolean);
      if (isEmpty) writer.remove(keys.summary(scope));
      else write(writer, keys.summary(scope), summary);
    }
  }

  /** Whatever a principal's summary counts, everyone's counts too, so they change together. */
  #raiseCeiling(): void {
    const ceiling = this.#changed.get(scopes.everyone)?.ceiling;
    if (!ceiling) return;
    for (const [scope, summary] of this.#changed) {
      if (!scope.startsWith(prefixes.principals)) continue;
      ceiling.tasks = Math.max(ceiling.tasks, sum(summary, ALL_SHELVES));
      ceiling.sessions = Math.max(ceiling.sessions, sum(summary, ['sessions']));
    }
  }
}
