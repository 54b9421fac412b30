import { propertyOf } from '../../machines/protocol/errors.js';
import { OUTFITTER_KEY } from '../../machines/protocol/lineage.js';
import type { StepEntry } from '../../machines/step-log.js';
import type { TaskEvent } from '../../machines/task-log.js';
import type { Commit, TaskRecord } from '../../storage/records.js';
import type { DailyUsage } from '../../storage/usage.js';
import { type Deferred, deferred } from '../deferred.js';
import { jsonBytes } from '../json.js';
import { valuesIn, weigh, weightOf } from '../memory/weight.js';

/** What must be stored in the same transaction as the events around it. */
export type Attachments = Omit<Commit, 'task' | 'epoch' | 'events'> & Pick<TaskRecord, 'replied'>;

/** Where the log stands, counting what is not committed yet. */
export type LogHead = Pick<
  TaskRecord,
  'state' | 'statusAt' | 'lastEvent' | 'lastStatus' | 'logBytes' | 'surplusBytes' | 'ticketRunId'
>;

export interface JournalOwner {
  commit(head: LogHead, events: TaskEvent[], attachments: Attachments): Promise<void>;
  /** All that was appended is synced. */
  drained(): void;
  failed(error: unknown): void;
}

interface Batch {
  events: TaskEvent[];
  attachments: Attachments;
  bytes: number;
  synced: Deferred;
}

/** An agent that writes faster than the disk is made to wait once this much has gathered. */
const BUFFER_BYTES = 256 * 1024;

/** Any event has a few dozen values, for its ids and its status. That much is not counted. */
const USUAL_SURPLUS_BYTES = 2048;

const EMPTY_LOG: LogHead = {
  state: 'TASK_STATE_SUBMITTED',
  statusAt: 0,
  lastEvent: 0,
  lastStatus: 0,
  logBytes: 0,
};

/**
 * A task's way to the store. One commit is in flight, and what happens meanwhile forms the next.
 * After a failure it takes nothing more, so a log never has a hole.
 */
export class Journal {
  readonly head: LogHead;
  readonly #owner: JournalOwner;
  #gathering?: Batch;
  #inFlight?: Batch;
  #failed = false;
  #isHeld = false;

  constructor(owner: JournalOwner, from: LogHead = EMPTY_LOG) {
    const { state, statusAt, lastEvent, lastStatus, logBytes, surplusBytes, ticketRunId } = from;
    this.head = { state, statusAt, lastEvent, lastStatus, logBytes, surplusBytes, ticketRunId };
    this.#owner = owner;
  }

  get isDrained(): boolean {
    return !this.#gathering && !this.#inFlight;
  }

  append(event: TaskEvent): void {
    if (this.#failed) return;
    const batch = this.#batch();
    batch.events.push(event);
    batch.bytes += this.#count(event);
    this.head.lastEvent++;
    if (!('status' in event)) return;
    this.head.state = event.status.state;
    this.head.statusAt = Date.parse(event.status.timestamp ?? '');
    this.head.lastStatus = this.head.lastEvent;
    const ticketRunId = propertyOf(event.metadata?.[OUTFITTER_KEY], 'ticketRunId');
    if (typeof ticketRunId === 'string') this.head.ticketRunId = ticketRunId;
  }

  /** Even with no entry, there will be a commit. */
  record(entries: StepEntry[]): void {
    if (this.#failed) return;
    const { attachments } = this.#batch();
    for (const entry of entries) {
      (attachments.steps ??= []).push(entry);
      this.#count(entry);
    }
  }

  spend(usage: DailyUsage): void {
    if (!this.#failed) (this.#batch().attachments.spent ??= []).push(usage);
  }

  attach(attachments: Attachments): void {
    if (this.#failed) return;
    Object.assign(this.#batch().attachments, attachments);
    if (attachments.input) this.#addSurplus(weigh(attachments.input.request));
  }

  /** Resolves when all that was appended so far is synced, and rejects if it never will be. */
  async flushed(): Promise<void> {
    await (this.#gathering ?? this.#inFlight)?.synced.promise;
  }

  async room(): Promise<void> {
    if (this.#gathering && this.#gathering.bytes > BUFFER_BYTES) {
      await this.flushed().catch(() => {}); // the agent hears of a failure through its signal
    }
  }

  /** While it is held, what is appended only gathers. */
  hold(isHeld: boolean): void {
    this.#isHeld = isHeld;
    if (!isHeld && this.#gathering) this.#commitSoon();
  }

  /** Adds to the size of the log, and returns by how much. */
  #count(logged: TaskEvent | StepEntry): number {
    const bytes = jsonBytes(logged);
    this.head.logBytes += bytes;
    this.#addSurplus(weightOf(bytes, valuesIn(logged)) - bytes);
    return bytes;
  }

  #addSurplus(bytes: number): void {
    if (bytes > USUAL_SURPLUS_BYTES) this.head.surplusBytes = (this.head.surplusBytes ?? 0) + bytes;
  }

  #batch(): Batch {
    if (this.#gathering) return this.#gathering;
    this.#commitSoon();
    return (this.#gathering = { events: [], attachments: {}, bytes: 0, synced: deferred() });
  }

  /**
   * Not at once: what the charts decide together, such as `submitted` and `working`, or a result and
   * its checkpoint, must share a transaction.
   */
  #commitSoon(): void {
    queueMicrotask(() => void (this.#inFlight ?? this.#commitAll()));
  }

  async #commitAll(): Promise<void> {
    for (let batch = this.#gathering; batch && !this.#isHeld; batch = this.#gathering) {
      const head = { ...this.head };
      this.#inFlight = batch;
      this.#gathering = undefined;
      try {
        await this.#owner.commit(head, batch.events, batch.attachments);
      } catch (error) {
        return this.#fail(error);
      }
      this.#inFlight = undefined;
      batch.synced.resolve();
      if (!this.#gathering) return this.#owner.drained();
    }
  }

  #fail(error: unknown): void {
    this.#failed = true;
    this.#inFlight?.synced.reject(error);
    this.#gathering?.synced.reject(error);
    this.#gathering = undefined;
    this.#owner.failed(error);
  }
}
