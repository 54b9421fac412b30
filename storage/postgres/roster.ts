/**
 * Who is alive. A replica's shift is a pg-boss job that it has taken and keeps touching, and pg-boss
 * alone says when one has been silent for too long.
 */
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { PgBoss } from 'pg-boss';
import type { Connections } from './connections.js';
import { NOW, sql } from './sql.js';

const QUEUE = 'shifts';

export const REPLICA_NAME = `${hostname()}:${process.pid}`;

/** The least that pg-boss allows. */
export const HEARTBEAT_SECONDS = 10;
/** A little under the most that it allows a job to be active. */
const JOB_SECONDS = 23 * 3600;

/** The replicas whose jobs pg-boss has failed. */
export const DEAD = sql`
  SELECT id FROM troupe.replicas r WHERE NOT EXISTS (
    SELECT FROM troupe.job j WHERE j.name = ${QUEUE} AND j.id = r.job AND j.state = 'active')`;

/** What `pg_stat_activity` shows of a shift's transactions. */
export const applicationName = (shiftId: string): string => `troupe ${shiftId}`;

export class Roster {
  readonly #pool: Connections;
  readonly #pulse: Connections;
  readonly #boss: PgBoss;

  /** A shift is kept up on `pulse`, where it waits behind nothing. */
  constructor(pool: Connections, pulse: Connections) {
    this.#pool = pool;
    this.#pulse = pulse;
    this.#boss = new PgBoss({
      db: pool,
      schema: `"${pool.address.schema}"`,
      createSchema: false,
      schedule: false,
      supervise: false,
      registerInstance: false,
      monitorIntervalSeconds: 1,
      monitorVacuum: false,
      reindex: false,
    });
    // Its own upkeep fails only when ours does, which is told.
    this.#boss.on('error', () => {});
  }

  async open(): Promise<void> {
    await this.#boss.start();
    await this.#boss.createQueue(QUEUE, {
      heartbeatSeconds: HEARTBEAT_SECONDS,
      expireInSeconds: JOB_SECONDS,
      retryLimit: 0,
      deleteAfterSeconds: 24 * 3600,
    });
  }

  /** Enters a shift, or gives it a new job before the old one expires. Returns the job's id. */
  enter(shiftId: string, oldJob?: string): Promise<string> {
    const job = randomUUID();
    return this.#pulse.transact(async (query, db) => {
      // Nobody else can see the job yet, so it is the one that is fetched.
      await this.#boss.send(QUEUE, { shiftId }, { id: job, db });
      await this.#boss.fetch(QUEUE, { db });
      void query(
        oldJob === undefined
          ? sql`INSERT INTO troupe.replicas (id, name, job)
                VALUES (${shiftId}, ${REPLICA_NAME}, ${job})`
          : sql`UPDATE troupe.replicas SET job = ${job} WHERE id = ${shiftId}`,
      );
      if (oldJob !== undefined) await this.#boss.deleteJob(QUEUE, oldJob, { db });
      return job;
    });
  }

  /** Says whether the job was still active. */
  async touch(job: string): Promise<boolean> {
    const answer = await this.#pulse.transact((_, db) => this.#boss.touch(QUEUE, job, { db }));
    return answer.affected > 0;
  }

  /** Has pg-boss fail the jobs whose heartbeats have stopped. */
  async supervise(): Promise<void> {
    await this.#boss.supervise(QUEUE);
  }

  /**
   * Takes a shift off the roster, after which it can commit nothing, and frees its sessions and
   * webhooks. Anyone may do so, any number of times. `hasDied` is false if it stopped its own turns.
   */
  async retire(shiftId: string, hasDied: boolean): Promise<void> {
    await this.#pool.transact(async (query, db) => {
      void query(sql`
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE application_name = ${applicationName(shiftId)} AND usename = current_user`);
      const [row] = await query<{ job: string }>(
        sql`DELETE FROM troupe.replicas WHERE id = ${shiftId} RETURNING job`,
      );
      if (!row) return;
      // Locked first, so that the update sees every seat that a guest has added.
      void query(
        sql`SELECT FROM troupe.sessions WHERE owner = ${shiftId} ORDER BY name FOR UPDATE`,
      );
      void query(sql`
        UPDATE troupe.sessions s SET owner = NULL, is_orphan = ${hasDied}, vacant_since = (
          SELECT ${NOW} FROM troupe.tasks WHERE session = s.name AND place IS NOT NULL LIMIT 1)
        WHERE owner = ${shiftId}`);
      await this.#boss.deleteJob(QUEUE, row.job, { db });
    });
  }

  async close(): Promise<void> {
    await this.#boss.stop({ graceful: false, close: false });
  }
}
