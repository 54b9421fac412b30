import { Tally } from './counts.js';
import type { Keyspace, KeyWriter } from './keyspace.js';

export interface Transaction extends KeyWriter {
  readonly counts: Tally;
}

interface Job {
  work(transaction: Transaction): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

function runAll(writer: KeyWriter, jobs: Job[]): unknown[] {
  const transaction: Transaction = {
    counts: new Tally(writer),
    get: (key) => writer.get(key),
    keys: (range) => writer.keys(range),
    count: (range) => writer.count(range),
    put: (key, value) => writer.put(key, value),
    remove: (key) => writer.remove(key),
  };
  const results = jobs.map((job) => job.work(transaction));
  transaction.counts.save();
  return results;
}

/**
 * Puts all the writes that gather while the disk is busy into one transaction, in the order they
 * came. If that fails, each is tried alone, so that one's refusal is never another's.
 */
export class GroupCommit {
  readonly #keyspace: Keyspace;
  readonly #underWay = new Set<Promise<void>>();
  #gathering?: Job[];

  constructor(keyspace: Keyspace) {
    this.#keyspace = keyspace;
  }

  /** `work` may be run twice, so it must change nothing but the transaction. */
  run<T>(work: (transaction: Transaction) => T): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const job = { work, resolve, reject };
      if (this.#gathering) return void this.#gathering.push(job);
      const group = this.#commit((this.#gathering = [job])).then(() => {
        this.#underWay.delete(group);
      });
      this.#underWay.add(group);
    });
  }

  async settled(): Promise<void> {
    await Promise.all(this.#underWay);
  }

  async #commit(jobs: Job[]): Promise<void> {
    const close = (): void => {
      if (this.#gathering === jobs) this.#gathering = undefined;
    };
    try {
      const results = await this.#keyspace.transact((writer) => (close(), runAll(writer, jobs)));
      jobs.forEach((job, index) => job.resolve(results[index]));
    } catch (error) {
      close();
      if (jobs.length === 1) jobs[0]?.reject(error);
      else await Promise.all(jobs.map((job) => this.#commit([job])));
    }
  }
}
