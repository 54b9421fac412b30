import { setImmediate } from 'node:timers/promises';
import type { Keyspace } from './keyspace.js';
import { Transaction } from './transaction.js';

interface Job {
  work(transaction: Transaction): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * Does a job's work, and returns the way to tell it so. One that is refused before it has changed
 * anything leaves the transaction fit to go on, so a caller at its limit costs the others no syncs.
 */
function attempt(job: Job, transaction: Transaction): () => void {
  const { edits } = transaction;
  try {
    const result = job.work(transaction);
    return () => job.resolve(result);
  } catch (error) {
    if (transaction.edits !== edits) throw error;
    return () => job.reject(error);
  }
}

/**
 * Puts the writes that gather while the disk is busy into one transaction, in the order they came.
 * If that fails, each half is tried alone, so that one's refusal is never another's.
 */
export class GroupCommit {
  readonly #keyspace: Keyspace;
  readonly #onWritten?: (transaction: Transaction) => void;
  readonly #waiting: Job[] = [];
  #writing?: Promise<void>;

  constructor(keyspace: Keyspace, onWritten?: (transaction: Transaction) => void) {
    this.#onWritten = onWritten;
    this.#keyspace = keyspace;
  }

  /** `work` may be run again, so it must change nothing but the transaction. */
  run<T>(work: (transaction: Transaction) => T): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.#waiting.push({ work, resolve, reject });
      this.#writing ??= this.#commitAll();
    });
  }

  async settled(): Promise<void> {
    await this.#writing;
  }

  async #commitAll(): Promise<void> {
    await setImmediate();
    while (this.#waiting.length > 0) await this.#commit(this.#waiting.splice(0));
    this.#writing = undefined;
  }

  async #commit(jobs: Job[]): Promise<void> {
    try {
      const transaction = new Transaction(this.#keyspace);
      const answers = jobs.map((job) => attempt(job, transaction));
      await this.#keyspace.write(transaction.finish());
      this.#onWritten?.(transaction);
      for (const answer of answers) answer();
    } catch (error) {
      if (jobs.length === 1) return jobs[0]?.reject(error);
      await this.#commit(jobs.splice(0, jobs.length >> 1));
      await this.#commit(jobs);
    }
  }
}
