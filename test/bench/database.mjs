/** A PostgreSQL of the benchmark's own, with its default durability, and what it has done. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createJiti } from 'jiti';
import pg from 'pg';
import { cpuMsOf } from './measure.mjs';

export async function withPostgres(work) {
  const { startPostgres } = await createJiti(import.meta.url).import('../support/postgres.ts');
  const server = await startPostgres(["shared_preload_libraries = 'pg_stat_statements'"]);
  const client = new pg.Client({ connectionString: server.url });
  let schemas = 0;

  /** Totals since it started. The CPU is known only on Linux. */
  async function totals() {
    const { rows } = await client.query(`
      SELECT (SELECT sum(calls) FROM pg_stat_statements)::float8 AS statements,
        pg_wal_lsn_diff(pg_current_wal_lsn(), '0/0')::float8 AS "walBytes",
        pg_database_size(current_database())::float8 AS "storedBytes",
        ARRAY (SELECT pid FROM pg_stat_activity) AS pids,
        (SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend')::int
          AS connections`);
    const [postmaster] = readFileSync(join(server.root, 'data', 'postmaster.pid'), 'utf8').split(
      '\n',
    );
    const cpuMs = [postmaster, ...rows[0].pids].reduce((sum, pid) => sum + cpuMsOf(pid), 0);
    return { ...rows[0], cpuMs };
  }

  try {
    await client.connect();
    await client.query('CREATE EXTENSION pg_stat_statements');
    const [{ server_version: version }] = (await client.query('SHOW server_version')).rows;
    const newSchema = () => ({
      TROUPE_DATABASE_URL: server.url,
      TROUPE_DATABASE_SCHEMA: `run_${++schemas}`,
    });
    return await work({ name: `PostgreSQL ${version.split(' ')[0]}`, newSchema, totals });
  } finally {
    await client.end();
    await server.remove();
  }
}
