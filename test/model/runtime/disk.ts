import { EventEmitter } from 'node:events';
import type fc from 'fast-check';
import { keyedStore } from '../../../storage/keyed/keyed-store.js';
import { LmdbKeyspace } from '../../../storage/lmdb/keyspace.js';
import type { Store } from '../../../storage/store.js';

const WRITES = ['commit', 'takeOver', 'trim', 'probe', 'forgetReceipts', 'expireArtifacts'];
const POWER_CUT = new Error('the power is off');

export interface Write {
  method: string;
  commit?: any;
  /** Its place in the order in which writes were asked for. */
  place: number;
}

export type Fate = 'lands' | 'fails' | 'crash before' | 'crash after';

export interface DiskOwner {
  now(): number;
  nextPlace(): number;
  fateOf(write: Write): Fate;
  landed(write: Write): Promise<void>;
  failed(write: Write): void;
  violated(error: unknown): void;
}

/**
 * One run of the server on a real LMDB directory. The scheduler chooses when each write lands and
 * when each answer, of a read too, or news of a change gets back. Once the disk is off, the runtime on it hears nothing
 * more, which is all that a killed process is to the world.
 */
export class Disk {
  /** For the runtime. */
  readonly scheduled: Store;
  /** For audits: no delays and no faults. */
  readonly direct: Store;
  off = false;
  /** Closed by the runtime, as opposed to crashed. */
  closed = false;
  readonly #scheduler: fc.Scheduler;
  readonly #owner: DiskOwner;
  readonly #busy = new Set<Promise<unknown>>();
  #transactionsLeft = Infinity;

  static async open(directory: string, scheduler: fc.Scheduler, owner: DiskOwner) {
    return new Disk(await LmdbKeyspace.open(directory), scheduler, owner);
  }

  private constructor(keyspace: LmdbKeyspace, scheduler: fc.Scheduler, owner: DiskOwner) {
    this.#scheduler = scheduler;
    this.#owner = owner;
    // The power goes after one transaction, not one call, so a commit made of two is torn.
    const write = keyspace.write.bind(keyspace);
    keyspace.write = (changes) =>
      this.#transactionsLeft-- > 0 ? write(changes) : Promise.reject(POWER_CUT);
    const direct = (this.direct = keyedStore(keyspace, { now: () => owner.now() }));
    const scheduled = (contract: object): any =>
      Object.fromEntries(
        Object.entries(contract).map(([method, work]) => [
          method,
          /pin$|^release$/.test(method) ? work : (...args) => this.#call(method, args, work),
        ]),
      );
    const news: Store['news'] = new EventEmitter();
    direct.news.on('changed', (taskId) => {
      void this.pause('news').then(() => news.emit('changed', taskId));
    });
    this.scheduled = {
      tasks: scheduled(direct.tasks),
      sessions: scheduled(direct.sessions),
      outbox: scheduled(direct.outbox),
      upkeep: scheduled(direct.upkeep),
      replicas: direct.replicas,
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

  async #call(method: string, args: unknown[], perform: (...args) => Promise<unknown>) {
    const isWrite = WRITES.includes(method);
    const commit = method === 'commit' ? args[0] : undefined;
    const write = { method, commit, place: this.#owner.nextPlace() };
    if (isWrite || this.off) await this.pause(method);

    const work = () => perform(...args);
    const outcome = isWrite ? this.#write(write, work) : work();
    this.#busy.add(outcome);
    await Promise.allSettled([outcome]);
    this.#busy.delete(outcome);
    await this.pause(`${method} answers`);
    return outcome;
  }

  async #write(write: Write, work: () => Promise<unknown>) {
    const fate = this.#owner.fateOf(write);
    this.off = fate.startsWith('crash');
    if (fate === 'crash before') return;
    if (fate === 'crash after') this.#transactionsLeft = 1;
    if (fate === 'fails') {
      this.#owner.failed(write);
      throw new Error('disk error');
    }
    const answer: any = await work().catch((error) => {
      if (error === POWER_CUT) return;
      this.#owner.violated(error);
      throw error;
    });
    // With one server, nobody else can have got there first.
    if (answer?.kind === 'overtaken') this.#owner.violated(new Error(answer.reason));
    if (!answer?.kind)
      await this.#owner.landed(write).catch((error) => this.#owner.violated(error));
    return answer;
  }
}
