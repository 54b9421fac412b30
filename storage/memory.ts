import { createRequire } from 'node:module';
import { setImmediate } from 'node:timers/promises';
import type sortedBtree from 'sorted-btree';
import type { KeyRange, Keyspace, KeyWriter } from './keyspace.js';

// Node and the test runner disagree on this package's default import; `require` has one meaning.
const { default: BTree } = createRequire(import.meta.url)('sorted-btree') as typeof sortedBtree;

/** State that lasts as long as the process. */
export class MemoryKeyspace implements Keyspace, KeyWriter {
  #tree = new BTree<string, string>(undefined, (a, b) => (a < b ? -1 : a > b ? 1 : 0));

  get(key: string): string | undefined {
    return this.#tree.get(key);
  }

  *keys({ from, to, descending, limit = Infinity }: KeyRange): Iterable<string> {
    const entries = descending
      ? this.#tree.entriesReversed(to, undefined, true)
      : this.#tree.entries(from);
    let left = limit;
    for (const [key] of entries) {
      if (key < from || key >= to || left-- === 0) return;
      yield key;
    }
  }

  count({ from, to }: KeyRange): number {
    return this.#tree.forRange(from, to, false);
  }

  put(key: string, value: string): void {
    this.#tree.set(key, value);
  }

  remove(key: string): void {
    this.#tree.delete(key);
  }

  async transact<T>(work: (writer: KeyWriter) => T): Promise<T> {
    // As with a disk, sockets get their turn between commits, however fast an agent writes.
    await setImmediate();
    const before = this.#tree.clone(); // copy-on-write: constant time
    try {
      return work(this);
    } catch (error) {
      this.#tree = before;
      throw error;
    }
  }

  async close(): Promise<void> {
    await setImmediate();
  }
}
