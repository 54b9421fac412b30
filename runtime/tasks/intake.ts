import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { Replicas } from '../../storage/store.js';
import { Quota } from '../quota.js';
import type { Logger, Services } from '../services/services.js';

/** Whether the server takes another turn: not while it stops, cannot write, or has too many. */
export class Intake {
  readonly pending: Quota;
  /** The store cannot be reached, even to be read. */
  isAway = false;
  isClosed = false;
  /** The last write that failed found no room. */
  isFull = false;
  readonly #log: Logger;
  readonly #replicas: Replicas;
  /** The tasks whose failure could not be stored, or the start that found no room. */
  readonly #unwritten = new Set<string>();

  constructor({ limits, severalPrincipals, log, store }: Services) {
    this.pending = new Quota('--max-pending-tasks', limits.maxPendingTasks, severalPrincipals);
    this.#log = log;
    this.#replicas = store.replicas;
    store.news.on('away', (isAway) => (this.isAway = isAway));
  }

  /** Why no turn can start now, if none can. */
  get refusal(): string | undefined {
    if (this.isClosed) return 'the server is shutting down';
    if (this.isAway) return 'the server cannot reach its storage';
    if (this.#unwritten.size === 0) return undefined;
    return `the server cannot write to its storage${this.isFull ? ': the disk is full' : ''}`;
  }

  /** Takes a turn in, or refuses it. Returns the function to call when that turn is over. */
  admit(principal: string): () => void {
    this.checkOpen();
    return this.pending.take(principal, this.#replicas.backlog(principal));
  }

  checkOpen(): void {
    const { refusal } = this;
    if (refusal) throw new ProtocolError('NOT_ACCEPTING_WORK', `${refusal}; try again later`);
  }

  checkWritable(): void {
    if (this.#unwritten.size > 0) this.checkOpen();
  }

  beginOutage(taskId: string): void {
    const fields = this.isFull ? { reason: 'the disk is full' } : {};
    if (this.#unwritten.size === 0)
      this.#log.error(fields, 'storage is unwritable; refusing new work');
    this.#unwritten.add(taskId);
  }

  endOutage(taskId: string): void {
    const wasLast = this.#unwritten.delete(taskId) && this.#unwritten.size === 0;
    if (wasLast) this.#log.info({}, 'storage is writable again');
  }

  close(): void {
    this.isClosed = true;
  }
}
