import { KeyedStore } from './keyed-store.js';
import type { Keyspace } from './keyspace.js';
import { keys } from './layout.js';

const PROBE_BYTES = 256 * 1024;

/** The store of a state directory. */
export class DiskStore extends KeyedStore {
  readonly #keyspace: Keyspace;

  constructor(keyspace: Keyspace, afterClose: () => void) {
    super(keyspace, afterClose);
    this.#keyspace = keyspace;
  }

  /** Gives a new database its first row, by which it is known from one that was emptied. */
  begin(): Promise<void> {
    return super.probe();
  }

  /** A tiny write fits in pages that the file has to spare, even when no task does. */
  override async probe(): Promise<void> {
    await this.#keyspace.transact((writer) => writer.put(keys.probe, ' '.repeat(PROBE_BYTES)));
    await super.probe();
  }
}
