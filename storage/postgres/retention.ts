import { isTerminal, TASK_STATES } from '../../machines/protocol/a2a.js';
import { segment } from '../names.js';
import { type Bounds, type Erasable, type Erased, type SessionId, TASK_BYTES } from '../records.js';
import { erase } from './erasure.js';
import { Repeater } from './repeater.js';
import { type Query, type Sql, sql } from './sql.js';
import { dropSessions } from './tables/sessions.js';
import { dropTasks, pageOf } from './tables/tasks.js';

const FINISHED = TASK_STATES.filter(isTerminal);

/** Clean-up goes in transactions of this many things, so that it holds no lock for long. */
export const BATCH = 1000;
const RECEIPT_BYTES = 300;
const PAUSE_MS = 1000;
/** Counting takes longer as the tables grow. It gets this much of one connection's time. */
const DUTY = 0.1;
/** Another replica cannot pin a task, and may be about to read one that has only just finished. */
const SPARED_MS = 5000;

export interface RetentionHost {
  /** Takes a lock that all replicas share. */
  lock: Sql;
  write<T>(work: (query: Query, shiftId: string) => Promise<T>): Promise<T>;
  now(): number;
  pinned(): string[];
  others(): number;
  /** It had state, history or artifacts. */
  forgot(session: SessionId): void;
}

/** A task, or a session. */
interface Dropped {
  ids?: SessionId;
  isUsed?: boolean;
}

interface Kind {
  table: Sql;
  maxPerPrincipal: number;
  /** Drops up to `limit` of those that `scope` matches. */
  drop(query: Query, scope: Sql, limit: number, shiftId: string): Promise<Dropped[]>;
}

/** Drops what exceeds the bounds, beside the commits and never in them. */
export class Retention {
  readonly #host: RetentionHost;
  readonly #repeater = new Repeater(PAUSE_MS, () => this.#catchUp());
  /** The principals, as keys, who may be past their bounds. */
  readonly #grown = new Set<string>();
  #bounds?: Bounds;

  constructor(host: RetentionHost) {
    this.#host = host;
    this.#repeater.start();
  }

  noteNewTask(principal: string, bounds: Bounds): void {
    this.#grown.add(segment(principal));
    this.#bounds = bounds;
  }

  async trim(bounds: Bounds): Promise<void> {
    this.#grown.clear();
    await this.#trim(bounds, sql`true`);
  }

  erase(what: Erasable): Promise<Erased> {
    const host = this.#host;
    return host.write((query) => {
      void query(host.lock);
      return erase(query, what, host.pinned(), host.now());
    });
  }

  shed(bytes: number): Promise<boolean> {
    return this.#host.write(async (query, shiftId) => {
      void query(this.#host.lock);
      const enough = sql`
        SELECT id FROM (
          SELECT id, log_bytes, sum(log_bytes + ${TASK_BYTES}) OVER (ORDER BY status_at, id) AS freed
          FROM (${this.#earliest(sql`true`, BATCH)}) AS earliest
        ) AS summed WHERE freed - log_bytes - ${TASK_BYTES} < ${Math.ceil(bytes)}`;
      const tasks = await dropTasks(query, enough, this.#host.now());
      const sessions = await dropLongestIdle(
        query,
        sql`NOT is_used`,
        tasks.length || BATCH,
        shiftId,
      );
      return tasks.length + sessions.length > 0;
    });
  }

  async stop(): Promise<void> {
    await this.#repeater.stop();
  }

  async #catchUp(): Promise<number | undefined> {
    const [bounds, grown, began] = [this.#bounds, [...this.#grown], performance.now()];
    if (!bounds || grown.length === 0) return undefined;
    this.#grown.clear();
    const isDone = await this.#trim(bounds, sql`principal = ANY (${grown})`).catch(() => false);
    if (!isDone) for (const principal of grown) this.#grown.add(principal);
    return Math.min(Math.max(PAUSE_MS, (performance.now() - began) / DUTY), 10 * PAUSE_MS);
  }

  /** Says whether everything is within its bounds now. */
  async #trim(bounds: Bounds, among: Sql): Promise<boolean> {
    const kinds = [this.#tasks(bounds), this.#sessions(bounds)];
    let isDone = true;
    // A principal's own bound goes first: what it frees counts for everyone too.
    for (const kind of kinds) {
      const over = await this.#host.write((query) =>
        query<{ principal: string }>(sql`
          SELECT principal FROM ${kind.table} WHERE ${among}
          GROUP BY principal HAVING count(*) > ${kind.maxPerPrincipal}`),
      );
      for (const { principal } of over) {
        if (!(await this.#cut(kind, sql`principal = ${principal}`, kind.maxPerPrincipal)))
          isDone = false;
      }
      if (!(await this.#cut(kind, sql`true`, bounds.maxTasks))) isDone = false;
    }
    await this.#host.write((query) =>
      query(sql`
        DELETE FROM troupe.receipts WHERE name = ANY (ARRAY (
          SELECT name FROM troupe.receipts WHERE dropped_at IS NOT NULL ORDER BY dropped_at, task
          LIMIT (
            SELECT greatest(count(*) - ${bounds.maxOrphanReceipts}, 0) FROM troupe.receipts
            WHERE dropped_at IS NOT NULL)))`),
    );
    return isDone;
  }

  /** Counting and dropping share a lock, or two replicas would each drop the same excess. */
  async #cut(kind: Kind, scope: Sql, max: number): Promise<boolean> {
    for (;;) {
      const { excess, dropped } = await this.#host.write(async (query, shiftId) => {
        void query(this.#host.lock);
        const [{ excess } = { excess: 0 }] = await query<{ excess: number }>(
          sql`SELECT count(*) - ${max} AS excess FROM ${kind.table} WHERE ${scope}`,
        );
        const limit = Math.min(excess, BATCH);
        return { excess, dropped: limit > 0 ? await kind.drop(query, scope, limit, shiftId) : [] };
      });
      for (const { ids, isUsed } of dropped) if (ids && isUsed) this.#host.forgot(ids);
      if (dropped.length >= excess) return true;
      if (dropped.length < BATCH) return false;
    }
  }

  /** The tasks that may go, the earliest finished first. */
  #earliest(scope: Sql, limit: number): Sql {
    const host = this.#host;
    const mayGo = sql`${scope} AND id <> ALL (${host.pinned()})
      AND status_at <= ${host.others() > 0 ? host.now() - SPARED_MS : Number.MAX_SAFE_INTEGER}
      AND NOT EXISTS (SELECT FROM troupe.webhooks WHERE task = id AND is_owed)`;
    const page = { states: FINISHED, order: 'oldest', limit } as const;
    return pageOf(sql`id, status_at, log_bytes`, mayGo, page);
  }

  #tasks(bounds: Bounds): Kind {
    return {
      table: sql`troupe.tasks`,
      maxPerPrincipal: bounds.maxTasksPerPrincipal,
      drop: (query, scope, limit) =>
        dropTasks(
          query,
          sql`SELECT id FROM (${this.#earliest(scope, limit)}) AS t`,
          this.#host.now(),
        ),
    };
  }

  #sessions(bounds: Bounds): Kind {
    return {
      table: sql`troupe.sessions`,
      maxPerPrincipal: bounds.maxSessions,
      drop: dropLongestIdle,
    };
  }
}

function dropLongestIdle(
  query: Query,
  scope: Sql,
  limit: number,
  shiftId: string,
): Promise<Dropped[]> {
  return dropSessions(
    query,
    sql`
      SELECT name FROM troupe.sessions
      WHERE ${scope} AND idle_since IS NOT NULL AND coalesce(owner, ${shiftId}) = ${shiftId}
      ORDER BY is_used, idle_since, name LIMIT ${limit} FOR UPDATE SKIP LOCKED`,
  );
}

/** A table's file says nothing of this: it keeps its size when rows go. */
export async function usedBytes(query: Query): Promise<number> {
  const [row] = await query<{ bytes: number }>(sql`
    SELECT (
      (SELECT coalesce(sum(log_bytes + ${TASK_BYTES}), 0) FROM troupe.tasks) +
      (SELECT coalesce(sum(history_bytes + pg_column_size(ids) + coalesce(pg_column_size(state), 0)), 0)
       FROM troupe.sessions) +
      (SELECT coalesce(sum(octet_length(payload)), 0) FROM troupe.session_artifacts) +
      (SELECT count(*) * ${RECEIPT_BYTES} FROM troupe.receipts WHERE dropped_at IS NOT NULL)
    )::bigint AS bytes`);
  return row?.bytes ?? 0;
}
