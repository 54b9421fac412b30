import { EventEmitter } from 'node:events';
import type fc from 'fast-check';
import { type Deferred, deferred } from '../../../runtime/deferred.js';
import { ALONE, type Store } from '../../../storage/store.js';
import { type Medium, type Mounted, POWER_CUT } from './media.js';

const WRITES = 'commit put remove advance takeOver trim probe forgetReceipts expireArtifacts';
const DISK_ERROR = new Error('disk error');

export interface Write {
  method: string;
  args: any[];
  commit?: any;
  /** Its place in the order in which writes were asked for. */
  place: number;
}

interface Waiting extends Write {
  perform(): Promise<any>;
  outcome: Deferred<unknown>;
}

export type Fate = 'lands' | 'fails' | 'crash before' | 'crash after';

export interface DiskOwner {
  now(): number;
  nextPlace(): number;
  /** Whether the write whose time has come takes along the others that wait. */
  gathers(): boolean;
  fateOf(write: Write): Fate;
  /** Those that went to the store together and were taken, in order. */
  landed(writes: [Write, answer: unknown][]): Promise<void>;
  failed(write: Write): void;
  violated(error: unknown): void;
}

/**
 * One run of the server on a real store. The scheduler chooses when each write lands and when each
 * answer, of a read too, or news of a change gets back. Once the disk is off, the runtime on it hears
 * nothing more, which is all that a killed process is to the world.
 */
export class Disk {
  /** For the runtime. */
  readonly scheduled: Store;
  /** For audits: no delays and no faults. */
  readonly direct: Store;
  off = false;
  /** Closed by the runtime, as opposed to crashed. */
  closed = false;
  readonly #mounted: Mounted;
  readonly #scheduler: fc.Scheduler;
  readonly #owner: DiskOwner;
  readonly #busy = new Set<Promise<unknown>>();
  readonly #waiting = new Set<Waiting>();

  static async open(medium: Medium, scheduler: fc.Scheduler, owner: DiskOwner) {
    return new Disk(await medium.mount(() => owner.now()), scheduler, owner);
  }

  private constructor(mounted: Mounted, scheduler: fc.Scheduler, owner: DiskOwner) {
    this.#mounted = mounted;
    this.#scheduler = scheduler;
    this.#owner = owner;
    const direct = (this.direct = mounted.store);
    const scheduled = (contract: object): any =>
      Object.fromEntries(
        Object.entries(contract).map(([method, work]) => [
          method,
          /pin$|^release$/.test(method)
            ? (...args) => this.off || work(...args)
            : (...args) => this.#call(method, args, () => work(...args)),
        ]),
      );
    const news: Store['news'] = new EventEmitter();
    for (const kind of ['changed', 'owed'] as const) {
      direct.news.on(kind, (taskId) => void this.pause('news').then(() => news.emit(kind, taskId)));
    }
    this.scheduled = {
      tasks: scheduled(direct.tasks),
      sessions: scheduled(direct.sessions),
      outbox: scheduled(direct.outbox),
      usage: scheduled(direct.usage),
      upkeep: scheduled(direct.upkeep),
      replicas: ALONE,
      news,
      close: async () => {
        await this.pause('close');
        this.off = this.closed = true;
      },
    };
  }

  get busy() {
    return this.#busy.size > 0;
  }

  async idle() {
    await Promise.allSettled(this.#busy);
  }

  /** Resolves when the scheduler says so, or never if the disk is off by then. */
  async pause(label: string) {
    if (!this.off) await this.#scheduler.schedule(Promise.resolve(), label);
    if (this.off) await new Promise(() => {});
  }

  async #call(method: string, args: any[], perform: () => Promise<unknown>) {
    if (this.off) await this.pause(method);
    const isWrite = WRITES.split(' ').includes(method);
    const outcome = isWrite ? this.#queue(method, args, perform) : this.#track(perform());
    await Promise.allSettled([outcome]);
    await this.pause(`${method} answers`);
    return outcome;
  }

  #track<T>(work: Promise<T>) {
    this.#busy.add(work);
    return work.finally(() => this.#busy.delete(work));
  }

  #queue(method: string, args: any[], perform: Waiting['perform']) {
    const commit = method === 'commit' ? args[0] : undefined;
    const place = this.#owner.nextPlace();
    const write = { method, args, commit, place, perform, outcome: deferred<unknown>() };
    this.#waiting.add(write);
    void this.pause(method).then(() => {
      if (!this.#waiting.has(write)) return undefined;
      const shares = (one: Write) => this.#mounted.sharing.includes(one.method);
      const others = [...this.#waiting].filter((one) => one !== write && shares(one));
      const gathers = shares(write) && others.length > 0 && this.#owner.gathers();
      const group = gathers ? [write, ...others] : [write];
      for (const one of group) this.#waiting.delete(one);
      return this.#track(this.#write(group)).catch((error) => this.#owner.violated(error));
    });
    return write.outcome.promise;
  }

  /** Writes that are asked of a store in one step share a transaction, and so a crash. */
  async #write(group: Waiting[]) {
    const fates = group.map((write) => this.#owner.fateOf(write));
    const failing = group.filter((_, index) => fates[index] === 'fails');
    this.off = fates.some((fate) => fate.startsWith('crash'));
    if (fates.includes('crash before')) return;
    if (this.off) this.#mounted.cutPowerSoon();
    for (const write of failing) this.#owner.failed(write);

    const writes = group.filter((write) => !failing.includes(write));
    const answers = await Promise.all(
      writes.map((write) =>
        write.perform().catch((error) => (error === POWER_CUT ? error : Promise.reject(error))),
      ),
    );
    // With one server, nobody else can have got there first.
    for (const answer of answers) if (answer?.kind === 'overtaken') throw new Error(answer.reason);
    const taken = writes
      .map((write, index): [Write, any] => [write, answers[index]])
      .filter(([, answer]) => answer !== POWER_CUT && !answer?.kind);
    if (taken.length > 0) await this.#owner.landed(taken);
    writes.forEach((write, index) => write.outcome.resolve(answers[index]));
    for (const write of failing) write.outcome.reject(DISK_ERROR);
  }
}
