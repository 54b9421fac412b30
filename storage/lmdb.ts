import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { open, type RangeOptions, type RootDatabase } from 'lmdb';
import { propertyOf } from '../machines/errors.js';
import { DATA_FILE } from './directory-files.js';
import type { KeyRange, Keyspace, KeyWriter } from './keyspace.js';
import { isCutShort } from './lmdb-length.js';
import { StoreDamaged } from './store.js';

const CHECKSUM_LENGTH = 8;

/** LMDB notices no changed byte, so each value starts with a CRC-32 of its key and itself. */
function checksum(key: string, value: string): string {
  return crc32(value, crc32(key)).toString(16).padStart(CHECKSUM_LENGTH, '0');
}

function toRangeOptions({ from, to, descending, limit }: KeyRange): RangeOptions {
  return descending
    ? { start: to, exclusiveStart: true, end: from, inclusiveEnd: true, reverse: true, limit }
    : { start: from, end: to, limit };
}

/** State on disk. The caller holds the directory's lock. */
export class LmdbKeyspace implements Keyspace, KeyWriter {
  readonly #db: RootDatabase<string, string>;

  private constructor(db: RootDatabase<string, string>) {
    this.#db = db;
  }

  static async open(directory: string, { readOnly = false } = {}): Promise<LmdbKeyspace> {
    const options = {
      path: directory,
      readOnly,
      noSubdir: false,
      encoding: 'string' as const,
      permissionsMode: 0o600,
      // With these two left on, readers see a write before it is synced, and a full disk
      // raises a rejection that nobody can catch.
      overlappingSync: false,
      eventTurnBatching: false,
    };
    const db = open<string, string>(options);
    if (isCutShort(db, directory)) {
      await db.close();
      throw new StoreDamaged(
        `${join(directory, DATA_FILE)} is cut short; restore it from a backup`,
      );
    }
    return new LmdbKeyspace(db);
  }

  get(key: string): string | undefined {
    const stored = this.#db.get(key);
    if (stored === undefined) return undefined;
    const value = stored.slice(CHECKSUM_LENGTH);
    if (stored.startsWith(checksum(key, value))) return value;
    throw new StoreDamaged(`the stored record ${key} is damaged: its checksum does not match`);
  }

  keys(range: KeyRange): Iterable<string> {
    return this.#db.getKeys(toRangeOptions(range));
  }

  count(range: KeyRange): number {
    return this.#db.getKeysCount(toRangeOptions(range));
  }

  put(key: string, value: string): void {
    this.#db.putSync(key, checksum(key, value) + value);
  }

  remove(key: string): void {
    this.#db.removeSync(key);
  }

  async transact<T>(work: (writer: KeyWriter) => T): Promise<T> {
    try {
      // Child transactions share one sync, yet each rolls back alone when its work throws.
      return await this.#db.childTransaction(() => work(this));
    } catch (error) {
      // When the sync fails, the real cause comes in a second promise.
      await propertyOf(error, 'commitError');
      throw error;
    }
  }

  close(): Promise<void> {
    return this.#db.close();
  }
}
