import { bindingChanges, type Binding } from '../binding.js';
import { differentAgent, type Home, memberSchema, type ReadOnlyStore } from '../home.js';
import type { Store } from '../store.js';
import { Address } from './address.js';
import { DatabaseClock } from './clock.js';
import { Connections } from './connections.js';
import { migrate, readManifest } from './schema.js';
import { type Query, sql } from './sql.js';
import { PostgresStore } from './store.js';
import { sessionReader } from './tables/sessions.js';
import { taskReader } from './tables/tasks.js';
import { usageReader } from './tables/usage.js';
import { outboxReader } from './tables/webhooks.js';

/** A migration may take long, and so may the wait for another replica's. */
const UNHURRIED = { size: 2, timeoutMs: 0 };

export function readerOf(query: Query): Omit<ReadOnlyStore, 'close'> {
  return {
    tasks: taskReader(query),
    sessions: sessionReader(query),
    outbox: outboxReader(query),
    usage: usageReader(query),
  };
}

/** The room that the schema's tables take on disk. */
export async function bytesOf(query: Query, { schema }: Address): Promise<number> {
  const [row] = await query<{ bytes: number }>(sql`
    SELECT sum(pg_total_relation_size(oid))::bigint AS bytes FROM pg_class
    WHERE relkind = 'r' AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = ${schema})`);
  return row?.bytes ?? 0;
}

/** The agents of a set that have their schemas under this one's name. */
export async function membersOf(query: Query, { schema }: Address): Promise<string[]> {
  const prefix = memberSchema(schema, '');
  const rows = await query<{ name: string }>(sql`
    SELECT schemaname AS name FROM pg_tables
    WHERE tablename = 'manifest' AND starts_with(schemaname, ${prefix}) ORDER BY schemaname`);
  return rows.map(({ name }) => name.slice(prefix.length));
}

/** Runs `work` on connections of its own, and explains a failure. */
async function briefly<T>(address: Address, work: (pool: Connections) => Promise<T>): Promise<T> {
  const pool = new Connections(address, UNHURRIED);
  try {
    return await work(pool);
  } catch (error) {
    throw address.explain(error);
  } finally {
    await pool.close();
  }
}

/** A schema of a PostgreSQL database. It holds no connection until it is opened. */
export class Database implements Home {
  readonly address: Address;
  readonly name: string;
  binding: Binding | undefined;
  readonly #clock = new DatabaseClock();
  #store?: PostgresStore;

  private constructor(address: Address, binding: Binding | undefined) {
    this.address = address;
    this.name = address.name;
    this.binding = binding;
  }

  static async find(url: string, schema: string): Promise<Database> {
    const address = new Address(url, schema);
    const manifest = await briefly(address, ({ query }) => readManifest(query, address));
    return new Database(address, manifest?.binding);
  }

  members(): Promise<string[]> {
    return briefly(this.address, ({ query }) => membersOf(query, this.address));
  }

  async read(): Promise<ReadOnlyStore> {
    const pool = new Connections(this.address, UNHURRIED);
    const query: Query = <Row>(statement: Parameters<Query>[0]) =>
      pool.query<Row>(statement).catch((error: unknown) => {
        throw this.address.explain(error);
      });
    return { ...readerOf(query), close: () => pool.close() };
  }

  /** `now` stands in for the database's time in retention. */
  async open(binding: Binding, now?: () => number): Promise<Store> {
    const { address } = this;
    const [stored] = await briefly(address, (pool) =>
      pool.transact(async (query) => {
        await migrate(query, address);
        return query<{ binding: Binding }>(sql`
          UPDATE troupe.manifest SET binding = coalesce(binding, ${JSON.stringify(binding)})
          RETURNING binding`);
      }),
    );
    // A binding that was found earlier has been judged, and a replica beside this may have adopted.
    const changes = this.binding ? [] : bindingChanges(stored?.binding ?? {}, binding);
    if (changes.length > 0) {
      throw differentAgent(this.name, changes, 'Another process has just bound it; try again');
    }
    this.binding ??= binding;
    const store = (this.#store = new PostgresStore(address, this.#clock, now));
    try {
      await store.start();
      return store;
    } catch (error) {
      await store.close();
      throw address.explain(error);
    }
  }

  async bind(binding: Binding): Promise<void> {
    await this.#store?.write((query) =>
      query(sql`UPDATE troupe.manifest SET binding = ${JSON.stringify(binding)}`),
    );
    this.binding = binding;
  }

  readonly now = (): number => this.#clock.now();

  async bytes(): Promise<number> {
    return this.#store ? bytesOf(this.#store.read, this.address) : 0;
  }

  async release(): Promise<void> {
    await this.#store?.close();
  }
}
