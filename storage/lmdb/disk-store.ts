import { KeyedStore } from '../keyed/keyed-store.js';

const PROBE_BYTES = 256 * 1024;

/** The store of a state directory. */
export class DiskStore extends KeyedStore {
  /** Gives a new database its first row, by which it is known from one that was emptied. */
  begin(): Promise<void> {
    return super.probe();
  }

  /** A tiny write fits in pages that the file has to spare, even when no task does. */
  override async probe(): Promise<void> {
    await super.probe(' '.repeat(PROBE_BYTES));
    await super.probe();
  }
}
