import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../machines/protocol/errors.js';
import { StoreAway } from '../store.js';
import { isConflict, Outage } from './connections.js';
import { Repeater } from './repeater.js';
import { HEARTBEAT_SECONDS, type Roster } from './roster.js';

const TOUCH_MS = 2000;
const RETRY_MS = 100;
/** A replica gives up before the others may give up on it. */
const PATIENCE_MS = (HEARTBEAT_SECONDS - 2) * 1000;
const RENEW_MS = 12 * 3600 * 1000;

const SILENT = `no heartbeat was answered for ${PATIENCE_MS / 1000} s`;

export interface ShiftListener {
  /** The reason is given as it goes away. */
  away(isAway: boolean, reason?: string): void;
  ousted(): void;
  began(): void;
}

interface Shift {
  id: string;
  job: string;
  /** Both by `performance.now`, which runs on while the process is frozen. */
  jobAt: number;
  touchedAt: number;
}

/**
 * This replica's place on the roster. A shift lasts while the database keeps answering. Once it has
 * been silent for too long the shift is over, with all its work, and a new one begins when it can.
 */
export class Shifts {
  readonly #roster: Roster;
  readonly #listener: ShiftListener;
  readonly #pulse = new Repeater(TOUCH_MS, () => this.#beat());
  #shift?: Shift;
  /** The shift that is over, or that may have been entered, and is still to be retired. */
  #left?: string;
  #deadline?: NodeJS.Timeout;
  #isAway = false;

  constructor(roster: Roster, listener: ShiftListener) {
    this.#roster = roster;
    this.#listener = listener;
  }

  /** That of the shift that is on, if one is. */
  get id(): string | undefined {
    this.#checkTime();
    return this.#shift?.id;
  }

  async start(): Promise<void> {
    await this.#begin();
    this.#pulse.start();
  }

  /**
   * Tries `work` until it is answered or the shift is over. A replica that was frozen learns here
   * that it has been ousted, before it can act on an answer from the time before.
   */
  async persist<T>(work: (shiftId: string) => Promise<T>, shiftId = this.id): Promise<T> {
    for (let attempts = 0; shiftId !== undefined && shiftId === this.id; attempts++) {
      try {
        return await work(shiftId);
      } catch (error) {
        if (error instanceof Outage) this.doubt();
        else if (!isConflict(error)) throw error;
        if (attempts > 0) await sleep(RETRY_MS);
      } finally {
        this.#checkTime();
      }
    }
    throw new StoreAway();
  }

  /** Something has failed that may mean that the database is away. */
  doubt(): void {
    if (!this.#isAway) this.#pulse.hurry();
  }

  /** Another replica has retired the shift. */
  lose(shiftId: string): void {
    if (this.#shift?.id === shiftId) this.#oust('another replica took it for dead');
  }

  /** Frees what the shift holds, and says whether the database could be reached for that. */
  async stop(): Promise<boolean> {
    await this.#pulse.stop();
    clearTimeout(this.#deadline);
    const [own, left] = [this.#shift?.id, this.#left];
    this.#shift = undefined;
    const last = own ?? left;
    if (!last || this.#isAway) return false;
    return this.#roster.retire(last, last === left).then(
      () => true,
      () => false,
    );
  }

  async #begin(): Promise<void> {
    if (this.#left) await this.#roster.retire(this.#left, true);
    const [id, at] = [randomUUID(), performance.now()];
    this.#left = id;
    const job = await this.#roster.enter(id);
    this.#left = undefined;
    this.#keep({ id, job, jobAt: at, touchedAt: at });
  }

  async #touch(shift: Shift): Promise<void> {
    const at = performance.now();
    if (!(await this.#roster.touch(shift.job))) return this.lose(shift.id);
    const isOld = at - shift.jobAt > RENEW_MS;
    const renewed = isOld && { job: await this.#roster.enter(shift.id, shift.job), jobAt: at };
    if (this.id === shift.id) this.#keep({ ...shift, ...renewed, touchedAt: at });
  }

  #keep(shift: Shift): void {
    this.#shift = shift;
    clearTimeout(this.#deadline);
    const left = shift.touchedAt + PATIENCE_MS - performance.now();
    this.#deadline = setTimeout(() => this.#oust(SILENT), left).unref();
  }

  /** Returns when to beat again, if that is to be soon. */
  async #beat(): Promise<number | undefined> {
    const beat = async (): Promise<void> => {
      if (this.id && this.#shift) await this.#touch(this.#shift);
      if (this.#shift) return;
      await this.#begin();
      this.#listener.began();
    };
    try {
      // The first failure may be that of a connection which broke while it was idle.
      await beat().catch(beat);
      this.#setAway(false);
      return undefined;
    } catch (error) {
      this.#setAway(true, messageOf(error));
      return 2 * RETRY_MS;
    }
  }

  /** The deadline's timer may be late, behind an answer that came while the process was frozen. */
  #checkTime(): void {
    const { touchedAt = Infinity } = this.#shift ?? {};
    if (performance.now() - touchedAt >= PATIENCE_MS) this.#oust(SILENT);
  }

  #oust(reason: string): void {
    if (!this.#shift) return;
    this.#left = this.#shift.id;
    this.#shift = undefined;
    clearTimeout(this.#deadline);
    this.#setAway(true, reason);
    this.#listener.ousted();
    this.#pulse.hurry();
  }

  #setAway(isAway: boolean, reason?: string): void {
    if (isAway === this.#isAway) return;
    this.#isAway = isAway;
    this.#listener.away(isAway, reason);
  }
}
