import { closeSync } from 'node:fs';
import { constants } from 'node:os';
import { join, resolve } from 'node:path';
import { open, type RangeOptions, type RootDatabase } from 'lmdb';
import { propertyOf } from '../../machines/protocol/errors.js';
import { inheritedDescriptor, keepFromChildren } from './close-on-exec.js';
import { checksum, CHECKSUM_LENGTH } from './data-file/checksum.js';
import { ReaderWatch } from './data-file/readers.js';
import { DATA_FILE, hasRoom } from './directory-files.js';
import type { Changes, KeyRange, Keyspace } from '../keyed/keyspace.js';
import { lockData } from './lock.js';
import { StoreDamaged, StoreFull } from '../store.js';

const { ENOSPC, EDQUOT, EFBIG } = constants.errno;
const NO_ROOM = [ENOSPC, EDQUOT, EFBIG];

function toRangeOptions({ from, to, descending, limit }: KeyRange): RangeOptions {
  return descending
    ? { start: to, exclusiveStart: true, end: from, inclusiveEnd: true, reverse: true, limit }
    : { start: from, end: to, limit };
}

/** State on disk. The caller holds the directory's lock, and has checked the data file. */
export class LmdbKeyspace implements Keyspace {
  readonly #db: RootDatabase<string, string>;
  readonly #directory: string;
  readonly #readers: ReaderWatch;
  #lock: number | undefined;

  private constructor(db: RootDatabase<string, string>, directory: string, lock: number) {
    this.#lock = lock;
    this.#db = db;
    this.#directory = resolve(directory);
    this.#readers = new ReaderWatch(db, join(directory, DATA_FILE));
  }

  static async open(directory: string): Promise<LmdbKeyspace> {
    const options = {
      path: directory,
      noSubdir: false,
      encoding: 'string' as const,
      permissionsMode: 0o600,
      // With these two left on, readers see a write before it is synced, and a full disk
      // raises a rejection that nobody can catch.
      overlappingSync: false,
      eventTurnBatching: false,
      // LMDB's thread starts on a batch at once, and not when the event loop next comes round.
      batchStartThreshold: 1,
    };
    const dataFile = resolve(directory, DATA_FILE);
    const lock = lockData(directory);
    let db: RootDatabase<string, string>;
    try {
      db = open<string, string>(options);
    } catch (error) {
      closeSync(lock);
      throw error;
    }
    const inherited = inheritedDescriptor(dataFile);
    // If this fails the lock stays held, or a later `open` would be handed the same descriptor.
    if (inherited !== undefined) await keepFromChildren(dataFile, inherited);
    return new LmdbKeyspace(db, directory, lock);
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

  /** LMDB's own thread changes the pages and syncs them, while this one goes on serving. */
  async write({ put, removed = new Set() }: Changes): Promise<void> {
    if (put.size + removed.size === 0) return;
    // Encoded first, because a throw inside a batch would commit the part before it.
    const rows = Array.from(put, ([key, value]) => ({
      key,
      bytes: Buffer.from(checksum(key, value) + value),
    }));
    const db: RootDatabase<string | Buffer, string> = this.#db;
    this.#readers.look();
    try {
      await db.batch(() => {
        for (const key of removed) void db.remove(key);
        for (const { key, bytes } of rows) void db.put(key, bytes);
      });
    } catch (error) {
      // When the sync fails, the real cause comes in a second promise.
      await Promise.resolve(propertyOf(error, 'commitError')).catch((cause: unknown) => {
        throw this.#isOutOfRoom(cause) ? new StoreFull('the disk is full', { cause }) : cause;
      });
      throw error;
    }
  }

  usedBytes(): number {
    const stats = this.#db.getStats() as Record<string, number>;
    const {
      pageSize = 0,
      treeBranchPageCount = 0,
      treeLeafPageCount = 0,
      overflowPages = 0,
    } = stats;
    return pageSize * (treeBranchPageCount + treeLeafPageCount + overflowPages);
  }

  /** LMDB calls a write that half fitted an I/O error. */
  #isOutOfRoom(cause: unknown): boolean {
    return NO_ROOM.includes(Number(propertyOf(cause, 'code'))) || !hasRoom(this.#directory);
  }

  async close(): Promise<void> {
    this.#readers.close();
    try {
      await this.#db.close();
    } finally {
      if (this.#lock !== undefined) closeSync(this.#lock);
      this.#lock = undefined;
    }
  }
}
