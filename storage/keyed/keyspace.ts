import { StoreDamaged } from '../store.js';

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
  /** The room that the rows take, without what is free to be used again. */
  usedBytes(): number;
  close(): Promise<void>;
}

/** A key that knows the type of its value. Values are stored as JSON. */
export type Key<Value> = string & { readonly holds?: Value };

/** JSON keeps every string and key as it was given, even `__proto__` and lone surrogates. */
export function read<Value>(reader: KeyReader, key: Key<Value>): Value | undefined {
  const stored = reader.get(key);
  return stored === undefined ? undefined : (JSON.parse(stored) as Value);
}

/** Reads a row that other rows say must exist. */
export function mustRead<Value>(reader: KeyReader, key: Key<Value>): Value {
  const value = read(reader, key);
  if (value === undefined) throw missingRow(key);
  return value;
}

export function missingRow(key: string): StoreDamaged {
  return new StoreDamaged(`the stored record ${key} is missing`);
}

export function write<Value>(writer: KeyWriter, key: Key<Value>, value: NoInfer<Value>): void {
  writer.put(key, JSON.stringify(value));
}

/** Adds a row whose key says it all, as in an index. */
export function mark(writer: KeyWriter, key: string): void {
  writer.put(key, '');
}

/** Every key that starts with `prefix`. */
export function under(prefix: string): KeyRange {
  return { from: prefix, to: `${prefix}\x7f` };
}

export function lastSegment(key: string): string {
  return key.slice(key.lastIndexOf('/') + 1);
}

export function removeAll(writer: KeyWriter, range: KeyRange): void {
  for (const key of Array.from(writer.keys(range))) writer.remove(key);
}
