/**
 * Every table. Changing one changes the stored format.
 *
 * Documents are `json`, which is kept as it was written: `jsonb` and `text` refuse a NUL or a lone
 * surrogate, and a message may hold either. Keys are made by `names.ts`, and sort by their bytes.
 * Times are milliseconds since the epoch. Rows that every commit adds have no foreign keys, which
 * would cost each a look-up.
 */
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { FORMAT, type Manifest, newerFormat } from '../home.js';
import type { Address } from './address.js';
import { type Query, Sql, sql } from './sql.js';

const TABLES = sql`
  CREATE TABLE troupe.manifest (
    is_the_one boolean PRIMARY KEY DEFAULT true CHECK (is_the_one),
    format int NOT NULL,
    binding json
  );

  -- A row for each shift. Every transaction of its writer counts itself in writes.
  CREATE TABLE troupe.replicas (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    job uuid NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    writes bigint NOT NULL DEFAULT 0
  ) WITH (fillfactor = 10);

  CREATE TABLE troupe.sessions (
    name text COLLATE "C" PRIMARY KEY,
    principal text COLLATE "C" NOT NULL,
    ids json NOT NULL,
    epoch int NOT NULL,
    owner uuid,
    -- Since when it has had a queue and no owner, and whether the last one died.
    vacant_since bigint,
    is_orphan boolean NOT NULL DEFAULT false,
    unfinished_tasks int NOT NULL,
    idle_since bigint,
    state json,
    history_length int NOT NULL,
    history_bytes bigint NOT NULL,
    has_artifacts boolean NOT NULL,
    -- It has state, history or artifacts, so retention takes the others first.
    is_used boolean NOT NULL
  );
  CREATE INDEX ON troupe.sessions (principal, is_used, idle_since);
  CREATE INDEX ON troupe.sessions (is_used, idle_since) WHERE idle_since IS NOT NULL;
  CREATE INDEX ON troupe.sessions (owner) WHERE owner IS NOT NULL;
  CREATE INDEX ON troupe.sessions (vacant_since) WHERE vacant_since IS NOT NULL;

  CREATE TABLE troupe.history (
    session text COLLATE "C",
    position int,
    item json NOT NULL,
    PRIMARY KEY (session, position)
  );

  -- One that is gone keeps its row, with its fate and nothing else.
  CREATE TABLE troupe.session_artifacts (
    session text COLLATE "C",
    name text COLLATE "C",
    facts json,
    payload bytea,
    deadline double precision,
    fate text,
    PRIMARY KEY (session, name)
  );
  CREATE INDEX ON troupe.session_artifacts (deadline) WHERE deadline IS NOT NULL;

  -- A step changes no indexed column, and the spare room keeps the new row on its page.
  CREATE TABLE troupe.tasks (
    id text COLLATE "C" PRIMARY KEY,
    principal text COLLATE "C" NOT NULL,
    session text COLLATE "C" NOT NULL,
    ticket_run text COLLATE "C",
    -- The role that it waits for, while it does.
    approver text COLLATE "C",
    state text COLLATE "C" NOT NULL,
    status_at bigint NOT NULL,
    revision int NOT NULL,
    log_bytes bigint NOT NULL,
    place bigint,
    holds boolean NOT NULL,
    is_loose boolean NOT NULL,
    wake_at bigint,
    record json NOT NULL,
    input json,
    carry json
  ) WITH (fillfactor = 70);
  CREATE INDEX ON troupe.tasks (state, status_at, id);
  CREATE INDEX ON troupe.tasks (principal, state, status_at, id);
  CREATE INDEX ON troupe.tasks (session, state, status_at, id);
  CREATE INDEX ON troupe.tasks (ticket_run, state, status_at, id) WHERE ticket_run IS NOT NULL;
  CREATE INDEX ON troupe.tasks (approver, state, status_at, id) WHERE approver IS NOT NULL;
  CREATE INDEX ON troupe.tasks (session, place) WHERE place IS NOT NULL;
  CREATE INDEX ON troupe.tasks (session) WHERE is_loose;
  CREATE INDEX ON troupe.tasks (wake_at, id) WHERE wake_at IS NOT NULL;

  CREATE TABLE troupe.events (
    task text COLLATE "C",
    number int,
    is_milestone boolean NOT NULL,
    bytes int NOT NULL,
    event json NOT NULL,
    PRIMARY KEY (task, number)
  );
  CREATE INDEX ON troupe.events (task, number) WHERE is_milestone;

  -- A row for each commit that added to the step log.
  CREATE TABLE troupe.steps (
    task text COLLATE "C",
    revision int,
    entries json NOT NULL,
    PRIMARY KEY (task, revision)
  );

  CREATE TABLE troupe.callbacks (
    name text COLLATE "C" PRIMARY KEY,
    task text COLLATE "C" NOT NULL,
    address json NOT NULL
  );
  CREATE INDEX ON troupe.callbacks (task);

  CREATE TABLE troupe.receipts (
    name text COLLATE "C" PRIMARY KEY,
    task text COLLATE "C" NOT NULL,
    digest text NOT NULL,
    dropped_at bigint
  );
  CREATE INDEX ON troupe.receipts (task) WHERE dropped_at IS NULL;
  CREATE INDEX ON troupe.receipts (dropped_at, task) WHERE dropped_at IS NOT NULL;

  CREATE TABLE troupe.webhooks (
    task text COLLATE "C" REFERENCES troupe.tasks ON DELETE CASCADE,
    name text COLLATE "C",
    position bigint GENERATED ALWAYS AS IDENTITY,
    target json NOT NULL,
    delivered int NOT NULL,
    last_event int NOT NULL,
    failing_since bigint,
    abandoned boolean NOT NULL DEFAULT false,
    is_owed boolean GENERATED ALWAYS AS (delivered < last_event AND NOT abandoned) STORED,
    sender uuid REFERENCES troupe.replicas ON DELETE SET NULL,
    PRIMARY KEY (task, name)
  );
  CREATE INDEX ON troupe.webhooks (task) WHERE is_owed;
  CREATE INDEX ON troupe.webhooks (sender) WHERE sender IS NOT NULL;

  -- Only a commit that records a model's call writes here. The day is in UTC.
  CREATE TABLE troupe.usage (
    principal text COLLATE "C",
    day text COLLATE "C",
    model text COLLATE "C",
    names json NOT NULL,
    calls bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_input_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    PRIMARY KEY (principal, day, model)
  ) WITH (fillfactor = 70);

  CREATE TABLE troupe.letters (
    id text COLLATE "C" PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    task text COLLATE "C" NOT NULL,
    session text COLLATE "C" NOT NULL,
    letter json NOT NULL
  )`;

/** Each takes the tables to the format that it is listed under. Format 1 had no database. */
const MIGRATIONS = new Map([[2, TABLES]]);

const OLDEST_POSTGRESQL = 15;

/** A schema that was made and never served has no binding. */
export type DatabaseManifest = Pick<Manifest, 'format'> & Partial<Manifest>;

/** Refuses a database that cannot hold the tables, or holds newer ones. Changes nothing. */
export async function readManifest(
  query: Query,
  address: Address,
): Promise<DatabaseManifest | undefined> {
  const [server] = await query<{ version: number; encoding: string; isMade: boolean }>(sql`
    SELECT current_setting('server_version_num')::int / 10000 AS version,
      current_setting('server_encoding') AS encoding,
      EXISTS (
        SELECT FROM pg_tables WHERE schemaname = ${address.schema} AND tablename = 'manifest'
      ) AS "isMade"`);
  const { version = 0, encoding, isMade } = server ?? {};
  const refusal = (problem: string): Error =>
    new A2AConfigError(`cannot use ${address.name}: ${problem}`);
  if (version < OLDEST_POSTGRESQL) {
    throw refusal(`it is PostgreSQL ${version}, and Troupe needs ${OLDEST_POSTGRESQL} or later`);
  }
  if (encoding !== 'UTF8') throw refusal(`its encoding is ${encoding}; create it with UTF8`);
  if (!isMade) return undefined;
  const [row] = await query<{ format: number; binding: Manifest['binding'] | null }>(
    sql`SELECT format, binding FROM troupe.manifest`,
  );
  if (!row) throw refusal('its table manifest is empty; restore the schema from a backup');
  if (row.format > FORMAT) throw newerFormat(address.name, row.format);
  return { format: row.format, binding: row.binding ?? undefined };
}

/** Waits for a lock that the schema's replicas share, and holds it to the end of the transaction. */
export function lock({ schema }: Address, purpose: string): Sql {
  return sql`SELECT pg_advisory_xact_lock(hashtextextended(${`troupe ${schema} ${purpose}`}, 0))`;
}

/** Makes or migrates the tables, in the caller's transaction. */
export async function migrate(query: Query, address: Address): Promise<void> {
  await query(lock(address, 'schema'));
  const { format = 0 } = (await readManifest(query, address)) ?? {};
  if (format === FORMAT) return;
  // `IF NOT EXISTS` would ask for a right that the owner of an existing schema need not have.
  const found = await query(sql`SELECT FROM pg_namespace WHERE nspname = ${address.schema}`);
  if (found.length === 0) await query(new Sql([`CREATE SCHEMA "${address.schema}"`]));
  for (const [to, statements] of MIGRATIONS) if (to > format) await query(statements);
  await query(sql`
    INSERT INTO troupe.manifest (format) VALUES (${FORMAT})
    ON CONFLICT (is_the_one) DO UPDATE SET format = excluded.format`);
}
