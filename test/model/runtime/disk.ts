import type fc from 'fast-check';
import { KeyedStore } from '../../../storage/keyed/keyed-store.js';
import { LmdbKeyspace } from '../../../storage/lmdb/keyspace.js';
import { NoRoom, type Store } from '../../../storage/store.js';

const WRITES = ['commit', 'trim', 'probe', 'forgetReceipts', 'expireSessionArtifacts'];
const POWER_CUT = new Error('the power is off');

export interface Write {
  method: string;
  commit?: any;
  /** Its place in the order in which writes were asked for. */
  place: number;
}

export type Fate = 'lands' | 'fails' | 'crash before' | 'crash after';

export interface DiskOwner {
  fateOf(write: Write): Fate;
  landed(write: Write): Promise<void>;
  failed(write: Write): void;
  violated(error: unknown): void;
}

/**
 * One run of the server on a real LMDB directory. The scheduler chooses when each write lands and
 * when each answer, of a read too, gets back. Once the disk is off, the runtime on it hears nothing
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
  #places = 0;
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
    this.direct = new KeyedStore(keyspace);
    this.scheduled = new Proxy(this.direct, {
      get:
        (_, method: string) =>
        (...args: unknown[]) =>
          this.#call(method, args),
    });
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

  async #call(method: string, args: unknown[]) {
    const isWrite = WRITES.includes(method);
    const commit = method === 'commit' ? args[0] : undefined;
    const write = { method, commit, place: ++this.#places };
    if (isWrite || this.off || method === 'close') await this.pause(method);
    if (method === 'close') return void (this.off = this.closed = true);

    const work = () => this.direct[method](...args);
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
    try {
      await work();
    } catch (error) {
      if (error !== POWER_CUT) {
        // The store's own refusals are a last defence, which a sound runtime never needs.
        if (!(error instanceof NoRoom)) this.#owner.violated(error);
        throw error;
      }
    }
    await this.#owner.landed(write).catch((error) => this.#owner.violated(error));
  }
}
