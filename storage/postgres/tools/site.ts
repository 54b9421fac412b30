import pg from 'pg';
import { A2AConfigError, messageOf, TroupeError } from '../../../machines/protocol/errors.js';
import { FORMAT, memberSchema, type ReadOnlyStore } from '../../home.js';
import { censusOf, type StateInfo } from '../../tools/info.js';
import { type OnDamage, refuse } from '../../damage.js';
import { checkEmpty, type Load, OutcomeUnknown } from '../../tools/site.js';
import type { Site } from '../../tools/site.js';
import { Address } from '../address.js';
import { BEGIN, Connections, isConflict, Outage } from '../connections.js';
import { Database, membersOf } from '../database.js';
import { HEARTBEAT_SECONDS } from '../roster.js';
import { migrate, readManifest } from '../schema.js';
import { type Query, type Sql, sql } from '../sql.js';
import { finish, putEntries } from './fill.js';
import { DatabaseReading } from './reading.js';

/** The timeout lets go of the snapshot, and so of the dead rows, if the command is frozen. */
const SNAPSHOT = sql`
  BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
  SET LOCAL idle_in_transaction_session_timeout = '60s';
  SET LOCAL statement_timeout = 0`;

/** An import waits for its input, however slowly that comes. */
const IMPORT = sql`${BEGIN};
  SET LOCAL idle_in_transaction_session_timeout = 0;
  SET LOCAL statement_timeout = 0`;

/** A replica that was killed stays on the roster until another one finds it dead. */
async function runningReplicas(query: Query): Promise<string[]> {
  // pg-boss makes its tables when the first replica starts.
  if ((await query(sql`SELECT FROM troupe.replicas LIMIT 1`)).length === 0) return [];
  const rows = await query<{ name: string }>(sql`
    SELECT r.name FROM troupe.replicas r JOIN troupe.job j ON j.id = r.job
    WHERE j.state = 'active' AND j.heartbeat_on > now() - make_interval(secs => ${HEARTBEAT_SECONDS})
    ORDER BY r.since`);
  return rows.map(({ name }) => name);
}

export class DatabaseSite implements Site {
  readonly name: string;
  readonly #address: Address;

  constructor(url: string, schema: string) {
    this.#address = new Address(url, schema);
    this.name = this.#address.name;
  }

  read<T>(onDamage: OnDamage, work: (reading: DatabaseReading) => Promise<T>): Promise<T> {
    const address = this.#address;
    return this.#transaction(SNAPSHOT, async (query) => {
      const { format, binding } = (await readManifest(query, address)) ?? {};
      if (!format || !binding) throw this.#unused(await membersOf(query, address));
      return work(new DatabaseReading(address, query, { format, binding }, onDamage));
    });
  }

  describe(): Promise<StateInfo> {
    return this.read(refuse, async (reading) => ({
      ...reading.manifest,
      fileBytes: await reading.bytes(),
      replicas: await runningReplicas(reading.query),
      ...(await censusOf(reading.store)),
    }));
  }

  async follow(): Promise<ReadOnlyStore> {
    const database = await Database.find(this.#address.url, this.#address.schema);
    if (!database.binding) throw this.#unused(await database.members());
    return database.read();
  }

  /** One transaction makes the tables and fills them. A replica that starts meanwhile waits for it. */
  fill({ binding, batches, approve }: Load): Promise<void> {
    const address = this.#address;
    return this.#transaction(IMPORT, async (query) => {
      const readingFor = (onDamage: OnDamage): DatabaseReading =>
        new DatabaseReading(address, query, { format: FORMAT, binding }, onDamage);
      await migrate(query, address);
      await this.#claim(query, readingFor(refuse));
      for await (const batch of batches) {
        await putEntries(query, batch).catch((error: unknown) => {
          throw isConflict(error) ? new TroupeError('the export has a line twice') : error;
        });
      }
      await finish(query);
      await query(sql`UPDATE troupe.manifest SET binding = ${JSON.stringify(binding)}`);
      await approve({ read: (onDamage, work) => work(readingFor(onDamage)) });
      await query(sql`COMMIT`).catch((error: unknown) => {
        if (!(error instanceof Outage)) throw error;
        throw new OutcomeUnknown(
          `${this.name} was lost as the import was committed (${messageOf(error)}), ` +
            'so it holds all of it or nothing; troupe state info shows which',
        );
      });
    });
  }

  async #claim(query: Query, reading: DatabaseReading): Promise<void> {
    const check = async (): Promise<void> => {
      await checkEmpty(this.name, reading);
      const replicas = await runningReplicas(query);
      if (replicas.length === 0) return;
      throw new A2AConfigError(`${this.name} is in use by ${replicas.join(', ')}; stop that first`);
    };
    // Once before the lock too, so that a mistaken import never holds up replicas that are serving.
    await check();
    await query(sql`LOCK TABLE troupe.replicas IN EXCLUSIVE MODE`);
    await check();
  }

  #unused(members: string[]): A2AConfigError {
    const schemas = members.map((name) => memberSchema(this.#address.schema, name)).join(', ');
    if (schemas) {
      return new A2AConfigError(
        `${this.name} stands for a set of agents; give --database-schema one of: ${schemas}`,
      );
    }
    return new A2AConfigError(
      `${this.name} holds no state, since nothing has served it; check the URL and --database-schema`,
    );
  }

  /** It is rolled back unless `work` commits it. Unlike `transact`, it keeps no answer for long. */
  async #transaction<T>(begin: Sql, work: (query: Query) => Promise<T>): Promise<T> {
    const pool = new Connections(this.#address, { size: 1, timeoutMs: 0 });
    try {
      return await pool.use(async (query) => {
        await query(begin);
        return work(query);
      });
    } catch (error) {
      const isOurs = error instanceof Outage || error instanceof pg.DatabaseError;
      throw isOurs ? this.#address.explain(error) : error;
    } finally {
      await pool.close();
    }
  }
}
