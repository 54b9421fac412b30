import type { SessionId } from '../records.js';
import { type Changes, type KeyRange, type KeyReader, type KeyWriter, under } from './keyspace.js';
import { Summaries } from './summaries.js';

/** How many keys of an index `first` reads at a time. */
const LOOKAHEAD = 32;

/** Writes that are not made yet. Its own reads see them, laid over what is stored. */
export class Transaction implements KeyWriter {
  readonly summaries: Summaries;
  /** The sessions that retention drops although they had kept something. */
  readonly forgotten: SessionId[] = [];
  readonly #stored: KeyReader;
  readonly #put = new Map<string, string>();
  readonly #removed = new Set<string>();
  readonly #ahead = new Map<string, string[]>();
  #writes = 0;

  constructor(stored: KeyReader) {
    this.#stored = stored;
    this.summaries = new Summaries(stored);
  }

  /** Grows with every change. */
  get edits(): number {
    return this.#writes + this.summaries.edits;
  }

  get(key: string): string | undefined {
    return this.#put.get(key) ?? (this.#removed.has(key) ? undefined : this.#stored.get(key));
  }

  keys({ from, to, limit }: Omit<KeyRange, 'descending'>): string[] {
    const found: string[] = [];
    for (const key of this.#stored.keys({ from, to })) {
      if (!this.#removed.has(key) && !this.#put.has(key) && found.push(key) === limit) break;
    }
    for (const key of this.#put.keys()) if (key >= from && key < to) found.push(key);
    return found.sort().slice(0, limit);
  }

  /**
   * The first key of an index that `isWanted`. Retention asks this for every new task, so it reads
   * ahead, and may then overlook an entry that this same transaction adds.
   */
  first(prefix: string, isWanted: (key: string) => boolean = () => true): string | undefined {
    let ahead = this.#ahead.get(prefix) ?? [];
    for (let limit = LOOKAHEAD, isAll = false; ; limit *= 2) {
      const found = ahead.find((key) => !this.#removed.has(key) && isWanted(key));
      if (found !== undefined || isAll) return found;
      this.#ahead.set(prefix, (ahead = this.keys({ ...under(prefix), limit })));
      isAll = ahead.length < limit;
    }
  }

  put(key: string, value: string): void {
    this.#removed.delete(key);
    this.#put.set(key, value);
    this.#writes++;
  }

  remove(key: string): void {
    this.#put.delete(key);
    this.#removed.add(key);
    this.#writes++;
  }

  finish(): Changes {
    this.summaries.save(this);
    return { put: this.#put, removed: this.#removed };
  }
}
