import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { sessionName } from '../names.js';
import type { Bounds, Commit, SessionId } from '../records.js';
import { type Refusal, StoreAway } from '../store.js';
import { Batch, type Order, type Outcome } from './batch.js';
import type { Headroom } from './headroom.js';
import type { Writer } from './writer.js';

/** A transaction takes no more commits once it has this many, or about this many bytes. */
const MOST = { commits: 500, bytes: 16 * 1024 * 1024 };
const RETRY_MS = 1000;

interface Job extends Order {
  resolve(refusal: Refusal | undefined): void;
  reject(error: unknown): void;
}

/** The sessions that this replica owns, by name. */
export type Owned = Map<string, SessionId & { epoch: number }>;

export interface CommitHost {
  writer: Writer;
  headroom: Headroom;
  owned: Owned;
  /** Called with the commits that were taken, before their senders hear of it. */
  landed(taken: Order[], outcome: Outcome): void;
}

/** No commit is larger than its task's whole log and its session's checkpoint. */
function mostBytesOf({ task, checkpoint }: Commit): number {
  return task.logBytes + (checkpoint ? Math.max(checkpoint.historyBytes, MOST.bytes / 64) : 0);
}

/**
 * Puts the commits that gather while one transaction is under way into the next. If that fails for
 * a reason other than an outage, each half is tried alone, so that one's fault is never another's.
 */
export class Commits {
  readonly #host: CommitHost;
  readonly #released = new Set<string>();
  readonly #waiting: Job[] = [];
  #writing?: Promise<void>;

  constructor(host: CommitHost) {
    this.#host = host;
  }

  add(commit: Commit, bounds: Bounds): Promise<Refusal | undefined> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ commit, bounds, resolve, reject });
      this.#writing ??= this.#commitAll();
    });
  }

  release(session: SessionId, epoch: number): void {
    const name = sessionName(session);
    if (this.#host.owned.get(name)?.epoch !== epoch) return;
    this.#host.owned.delete(name);
    this.#releaseSoon([name]);
  }

  /** The shift is over, and the next must not carry out what this one was asked. */
  abandon(): void {
    this.#host.owned.clear();
    this.#released.clear();
    for (const job of this.#waiting.splice(0)) job.reject(new StoreAway());
  }

  async settled(): Promise<void> {
    await this.#writing;
  }

  #releaseSoon(names: string[]): void {
    for (const name of names) this.#released.add(name);
    this.#writing ??= this.#commitAll();
  }

  async #commitAll(): Promise<void> {
    do {
      // Those who were just answered have their next commits ready by then.
      await setImmediate();
      const released = [...this.#released].filter((name) => !this.#host.owned.has(name));
      this.#released.clear();
      await this.#commit(released, this.#nextJobs());
    } while (this.#waiting.length > 0 || this.#released.size > 0);
    this.#writing = undefined;
  }

  #nextJobs(): Job[] {
    const jobs = new Map<string, Job>();
    let bytes = 0;
    for (const job of this.#waiting) {
      const { taskId } = job.commit.task;
      if (jobs.has(taskId) || jobs.size === MOST.commits || bytes > MOST.bytes) break;
      jobs.set(taskId, job);
      bytes += mostBytesOf(job.commit);
    }
    return this.#waiting.splice(0, jobs.size);
  }

  async #commit(released: string[], jobs: Job[]): Promise<void> {
    if (released.length + jobs.length === 0) return;
    const { writer, headroom } = this.#host;
    let outcome: Outcome;
    try {
      outcome = await writer.run((query, shiftId) =>
        new Batch(query, shiftId, headroom).run(released, jobs),
      );
    } catch (error) {
      return this.#failed(error, released, jobs);
    }
    const taken = jobs.filter((_, index) => !outcome.refusals[index]);
    for (const { task, epoch } of taken.map(({ commit }) => commit)) {
      if (epoch === undefined || !task.seat) continue;
      const { principal, contextId } = task;
      this.#host.owned.set(sessionName(task), { principal, contextId, epoch });
    }
    this.#host.landed(taken, outcome);
    jobs.forEach((job, index) => job.resolve(outcome.refusals[index]));
  }

  async #failed(error: unknown, released: string[], jobs: Job[]): Promise<void> {
    if (error instanceof StoreAway) return jobs.forEach((job) => job.reject(error));
    if (released.length > 0) {
      void sleep(RETRY_MS, undefined, { ref: false }).then(() => this.#releaseSoon(released));
    } else if (jobs.length === 1) {
      return jobs[0]?.reject(error);
    }
    const half = Math.ceil(jobs.length / 2);
    await this.#commit([], jobs.slice(0, half));
    await this.#commit([], jobs.slice(half));
  }
}
