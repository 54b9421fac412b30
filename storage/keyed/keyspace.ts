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
}

export interface KeyCounter extends KeyReader {
  count(range: KeyRange): number;
}

export interface KeyWriter extends KeyReader {
  put(key: string, value: string): void;
  remove(key: string): void;
}

/** No key is in both. */
export interface Changes {
  put: ReadonlyMap<string, string>;
  removed?: ReadonlySet<string>;
}

/**
 * An ordered map with atomic writes: all that differs between memory and LMDB. Reads made without
 * an `await` between them see one committed state.
 */
export interface Keyspace extends KeyCounter {
  /** Makes all of the changes, durably, or none. Each write must end before the next begins. */
  write(changes: Changes): Promise<void>;
  close(): Promise<void>;
}
