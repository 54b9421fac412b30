import { Socket } from 'node:net';
import pg from 'pg';
import { messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { StoreFull } from '../store.js';
import type { Address } from './address.js';
import { type Query, type Sql, sql } from './sql.js';

const CONNECT_MS = 5000;

/** The connection is lost or of no use. What was sent on it may have been carried out. */
export class Outage extends Error {
  constructor(cause: unknown) {
    super(messageOf(cause), { cause });
  }
}

/** Connection, shutdown, a transaction that was left idle, and a primary that has become a standby. */
const OUTAGE_CODES = /^(08|57P|25P03|25006)/;

const DISK_FULL = '53100';

/** Another transaction inserted the same key, or each waited for the other. */
export function isConflict(error: unknown): boolean {
  return error instanceof pg.DatabaseError && (error.code === '23505' || error.code === '40P01');
}

/**
 * Everything is set for the transaction alone, as PgBouncer needs. The timeout frees the locks of a
 * replica that froze in the middle of one.
 */
export const BEGIN = sql`
  BEGIN ISOLATION LEVEL READ COMMITTED;
  SET LOCAL idle_in_transaction_session_timeout = 5000;
  SELECT set_config('synchronous_commit', 'on', true)
  WHERE current_setting('synchronous_commit') = 'off'`;

const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

/** What pg-boss runs its statements on. They name the schema themselves. */
interface BossDatabase {
  executeSql(text: string, values?: unknown[]): Promise<pg.QueryResult>;
}

function bossDatabaseOf(client: pg.PoolClient): BossDatabase {
  return { executeSql: (text, values) => client.query(text, values).catch(rethrow) };
}

export interface PoolOptions {
  size: number;
  /** How long an answer may take before the connection counts as lost; 0 for no limit. */
  timeoutMs: number;
}

/** A pool, whose connections send statements without waiting for the answers to earlier ones. */
export class Connections implements BossDatabase {
  readonly address: Address;
  readonly #pool: pg.Pool;
  readonly #sockets = new Set<Socket>();

  constructor(address: Address, { size, timeoutMs }: PoolOptions) {
    this.address = address;
    this.#pool = new pg.Pool({
      connectionString: address.url,
      max: size,
      pipeline: true,
      types,
      fallback_application_name: 'troupe',
      connectionTimeoutMillis: Math.min(CONNECT_MS, timeoutMs || Infinity),
      query_timeout: timeoutMs,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      stream: () => this.#newSocket(),
    });
    // Whoever uses a broken connection next is told.
    this.#pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  }

  /** One statement, in a transaction of its own. It is for reads: see `transact`. */
  readonly query: Query = (statement) => this.use((query) => query(statement));

  /** `work` need not wait for a statement whose rows it does not want. The commit does. */
  transact<T>(work: (query: Query, db: BossDatabase) => Promise<T> | T, begin = BEGIN): Promise<T> {
    return this.use(async (send, client) => {
      const sent: Promise<unknown>[] = [];
      const query: Query = <Row>(statement: Sql) => {
        const rows = send<Row>(statement);
        sent.push(rows);
        rows.catch(() => {});
        return rows;
      };
      void query(begin);
      try {
        const result = await work(query, bossDatabaseOf(client));
        void query(sql`COMMIT`);
        return result;
      } finally {
        // The first failure is the cause of all that follow it.
        await Promise.all(sent);
      }
    });
  }

  /** Lends a connection. One on which anything fails is closed, which ends its transaction. */
  async use<T>(work: (query: Query, client: pg.PoolClient) => Promise<T>): Promise<T> {
    const client = await this.#pool.connect().catch((error: unknown) => {
      throw new Outage(error);
    });
    try {
      const result = await work((statement) => this.#send(client, statement), client);
      client.release();
      return result;
    } catch (error) {
      client.connection.stream.destroy();
      client.release(true);
      throw error;
    }
  }

  executeSql(text: string, values?: unknown[]): Promise<pg.QueryResult> {
    return this.use((_, client) => bossDatabaseOf(client).executeSql(text, values));
  }

  /** Fails all that is under way, without waiting for a network that may never answer. */
  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  async close(): Promise<void> {
    if (this.#pool.ending) return;
    const isIdle = this.#pool.idleCount === this.#pool.totalCount;
    const ended = this.#pool.end();
    if (isIdle) for (const socket of this.#sockets) socket.unref();
    else this.cut();
    await ended;
  }

  async #send<Row>(client: pg.PoolClient, statement: Sql): Promise<Row[]> {
    const values: unknown[] = [];
    const text = statement.render(values).replaceAll('troupe.', `"${this.address.schema}".`);
    // The statements of one round trip leave together, and wake the database once.
    const { stream } = client.connection;
    stream.cork();
    process.nextTick(() => stream.uncork());
    return (await client.query(text, values).catch(rethrow)).rows as Row[];
  }

  #newSocket(): Socket {
    const socket = new Socket();
    this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    return socket;
  }
}

function rethrow(error: unknown): never {
  if (propertyOf(error, 'code') === DISK_FULL)
    throw new StoreFull('the disk is full', { cause: error });
  const isRefusal = error instanceof pg.DatabaseError && !OUTAGE_CODES.test(error.code ?? '');
  throw isRefusal ? error : new Outage(error);
}
