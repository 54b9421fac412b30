/** Keys from `from` up to, but without, `to`. Keys are ASCII and sort as strings do. */
export interface KeyRange {
  from: string;
  to: string;
  descending?: boolean;
  limit?: number;
}

export interface KeyReader {
  get(key: string): string | undefined;
  keys(range: KeyRange): Iterable<string>;
  count(range: KeyRange): number;
}

export interface KeyWriter extends KeyReader {
  put(key: string, value: string): void;
  remove(key: string): void;
}

/**
 * An ordered map with transactions: all that differs between memory and LMDB. Reads made without
 * an `await` between them see one committed state.
 */
export interface Keyspace extends KeyReader {
  /** Runs `work` later, alone. If it throws, or the sync fails, none of its writes happened. */
  transact<T>(work: (writer: KeyWriter) => T): Promise<T>;
  close(): Promise<void>;
}
