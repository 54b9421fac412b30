import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import type { Changes, KeyRange, Keyspace } from '../keyed/keyspace.js';
import { StoreAway, StoreDamaged } from '../store.js';
import { RunningSeal } from './seal.js';

/** A directory's rows while they are served: kept under seal, and withdrawn if a check finds damage. */
export class GuardedKeyspace implements Keyspace {
  readonly #rows: Keyspace;
  readonly #directory: string;
  readonly #seal: RunningSeal;
  #checker?: Worker;
  #isDamaged = false;

  constructor(rows: Keyspace, directory: string, isCheckOwed: boolean) {
    this.#rows = rows;
    this.#directory = directory;
    this.#seal = new RunningSeal(directory, isCheckOwed);
  }

  get(key: string): string | undefined {
    return this.#sound().get(key);
  }

  keys(range: KeyRange): Iterable<string> {
    return this.#sound().keys(range);
  }

  count(range: KeyRange): number {
    return this.#sound().count(range);
  }

  async write(changes: Changes): Promise<void> {
    const rows = this.#sound();
    await this.#seal.around(() => rows.write(changes));
  }

  usedBytes(): number {
    return this.#sound().usedBytes();
  }

  /** Checks the whole file in a thread of its own. If `close` comes first, this never settles. */
  async check(): Promise<void> {
    const program = createRequire(import.meta.url).resolve('#check-worker');
    this.#checker = new Worker(program, { workerData: this.#directory, execArgv: [] });
    const [damage] = (await once(this.#checker, 'message')) as [string?];
    if (damage === undefined) return this.#seal.endProbation();
    this.#isDamaged = true;
    this.#seal.break();
    throw new StoreDamaged(damage);
  }

  async close(): Promise<void> {
    await this.#checker?.terminate();
    try {
      await this.#rows.close();
    } finally {
      this.#seal.close();
    }
  }

  /** No task is failed for a store that is away: each is left as it is stored, as by a crash. */
  #sound(): Keyspace {
    if (this.#isDamaged) throw new StoreAway();
    return this.#rows;
  }
}
