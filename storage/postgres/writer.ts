import { StoreAway } from '../store.js';
import { type Connections, Outage } from './connections.js';
import { applicationName } from './roster.js';
import type { Shifts } from './shift.js';
import { type Query, sql } from './sql.js';

/**
 * Runs the transactions that must happen exactly once, and only during the shift that asked for
 * them. They go one at a time, and each counts itself in the shift's row of the roster. Retiring the
 * shift deletes that row, so none can commit afterwards. And when the answer to a commit is lost,
 * the count says whether it landed, once its lock on the row is gone.
 */
export class Writer {
  readonly #connection: Connections;
  readonly #shifts: Shifts;
  #last: Promise<unknown> = Promise.resolve();

  constructor(connection: Connections, shifts: Shifts) {
    this.#connection = connection;
    this.#shifts = shifts;
  }

  /** `work` may be run again, so it must change nothing but the transaction. */
  run<T>(work: (query: Query, shiftId: string) => Promise<T>): Promise<T> {
    const shiftId = this.#shifts.id;
    if (shiftId === undefined) return Promise.reject(new StoreAway());
    const result = this.#last.then(() => this.#once(shiftId, (query) => work(query, shiftId)));
    this.#last = result.catch(() => {});
    return result;
  }

  async settled(): Promise<void> {
    await this.#last;
  }

  #once<T>(shiftId: string, work: (query: Query) => Promise<T>): Promise<T> {
    /** The transaction whose commit was sent, until it is known not to have landed. */
    let sent: { count: number; result: T } | undefined;
    const attempt = async (query: Query): Promise<T> => {
      const counted = this.#count(query, shiftId);
      counted.catch(() => {});
      if (sent && (await counted) > sent.count) return sent.result;
      sent = undefined;
      const result = await work(query);
      sent = { count: await counted, result };
      return result;
    };
    return this.#shifts.persist(async () => {
      const inDoubt = sent;
      try {
        return await this.#connection.transact(attempt);
      } catch (error) {
        if (error instanceof Outage || error instanceof StoreAway) throw error;
        // A look-up that fails, as on a lock_timeout, says nothing of what it was to look up.
        if (inDoubt && sent === inDoubt) throw new Outage(error);
        sent = undefined;
        throw error;
      }
    }, shiftId);
  }

  async #count(query: Query, shiftId: string): Promise<number> {
    const [row] = await query<{ writes: number }>(sql`
      UPDATE troupe.replicas SET writes = writes + 1 WHERE id = ${shiftId}
      RETURNING writes, set_config('application_name', ${applicationName(shiftId)}, true)`);
    if (row) return row.writes;
    this.#shifts.lose(shiftId);
    throw new StoreAway();
  }
}
