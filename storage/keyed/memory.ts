import { createRequire } from 'node:module';
import { setImmediate } from 'node:timers/promises';
import type sortedBtree from 'sorted-btree';
import type { Changes, KeyRange, Keyspace } from './keyspace.js';

// Node and the test runner disagree on this package's default import; `require` has one meaning.
const { default: BTree } = createRequire(import.meta.url)('sorted-btree') as typeof sortedBtree;

const sizeOf = (key: string, value?: string): number =>
  value === undefined ? 0 : key.length + value.length;

/** State that lasts as long as the process. */
export class MemoryKeyspace implements Keyspace {
  readonly #tree = new BTree<string, string>(undefined, (a, b) => (a < b ? -1 : a > b ? 1 : 0));
  #bytes = 0;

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

  async write({ put, removed = new Set() }: Changes): Promise<void> {
    // As with a disk, sockets get their turn between commits, however fast an agent writes.
    await setImmediate();
    for (const key of [...removed, ...put.keys()]) this.#bytes -= sizeOf(key, this.#tree.get(key));
    for (const key of removed) this.#tree.delete(key);
    for (const [key, value] of put) {
      this.#tree.set(key, value);
      this.#bytes += sizeOf(key, value);
    }
  }

  usedBytes(): number {
    return this.#bytes;
  }

  async close(): Promise<void> {
    await setImmediate();
  }
}
