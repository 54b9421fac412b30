import { isTerminal } from '../../../machines/protocol/a2a.js';
import type { Signal } from '../../../machines/step-log.js';
import type { Manifest } from '../../home.js';
import { segment, sessionName } from '../../names.js';
import type { CallbackAddress, Letter, SessionId, TaskRecord } from '../../records.js';
import { StoreDamaged, type StoreReader } from '../../store.js';
import type { CallbackEntry, ReceiptEntry, SessionHead } from '../../tools/entries.js';
import type { OnDamage } from '../../damage.js';
import { Reading } from '../../tools/site.js';
import type { Address } from '../address.js';
import { bytesOf, readerOf } from '../database.js';
import { type Query, type Sql, sql } from '../sql.js';
import { taskRow } from '../tables/tasks.js';
import { checkTables } from './check-tables.js';

const PAGE = 1000;

/** By task id. */
type Signals = Map<string, Signal[]>;

/** Their senders were told that these had arrived, so they count as part of their tasks. */
async function signalsInTheMail(query: Query): Promise<Signals> {
  const signals: Signals = new Map();
  const rows = await query<{ letter: Letter }>(
    sql`SELECT letter FROM troupe.letters ORDER BY position`,
  );
  for (const { taskId, command } of rows.map(({ letter }) => letter)) {
    if (command.type !== 'signal') continue;
    signals.set(taskId, [...(signals.get(taskId) ?? []), command.signal]);
  }
  return signals;
}

/** As the task's chart would have it: a signal that is waited for makes the task due. */
function afterSignals(task: TaskRecord, signals: Signal[] = []): TaskRecord {
  const { snapshot, wakeAt } = task;
  const { waits } = snapshot.context;
  const { at } = signals.find(({ name }) => waits?.callbacks.includes(name)) ?? {};
  if (!waits || at === undefined || isTerminal(task.state)) return task;
  const context = { ...snapshot.context, waits: { ...waits, until: at } };
  return { ...task, snapshot: { ...snapshot, context }, wakeAt: wakeAt && Math.min(wakeAt, at) };
}

/** The tables as one transaction sees them. */
export class DatabaseReading extends Reading {
  readonly manifest: Manifest;
  readonly store: StoreReader;
  readonly query: Query;
  readonly #address: Address;
  #signals?: Promise<Signals>;

  constructor(address: Address, query: Query, manifest: Manifest, onDamage: OnDamage) {
    super(onDamage);
    this.manifest = manifest;
    this.query = query;
    this.#address = address;
    const store = readerOf(query);
    const steps: StoreReader['tasks']['steps'] = async (taskId) => {
      const [log, mail] = await Promise.all([store.tasks.steps(taskId), this.#mail()]);
      const isNew = ({ id }: Signal): boolean =>
        !log.some((entry) => entry.type === 'signal' && entry.id === id);
      return log.concat(mail.get(taskId)?.filter(isNew) ?? []);
    };
    this.store = { ...store, tasks: { ...store.tasks, steps } };
  }

  async *tasks(): AsyncIterable<TaskRecord> {
    const mail = await this.#mail();
    const columns = sql`record, principal, session, ticket_run, approver, state, status_at,
      revision, place, holds, is_loose, wake_at`;
    type Row = { record: TaskRecord };
    for await (const row of this.#all<Row>(sql`troupe.tasks`, sql`id`, columns)) {
      const { key, record, ...copied } = row;
      if (segment(record?.taskId) !== key) {
        this.onDamage(new StoreDamaged(`task ${key}: its record is not its own`));
        continue;
      }
      const due: Record<string, unknown> = taskRow({ task: record, events: [] });
      for (const [column, value] of Object.entries(copied)) {
        if (value === (due[column] ?? null)) continue;
        this.onDamage(new StoreDamaged(`task ${key}: its record and its ${column} disagree`));
      }
      yield afterSignals(record, mail.get(key));
    }
  }

  async *callbacks(): AsyncIterable<CallbackEntry> {
    type Row = { address: CallbackAddress };
    for await (const row of this.#all<Row>(sql`troupe.callbacks`, sql`name`, sql`address`)) {
      yield { type: 'callback', hash: row.key, ...row.address };
    }
  }

  async *sessions(): AsyncIterable<SessionHead> {
    type Row = { ids: SessionId; epoch: number; history_bytes: number; idle_since: number | null };
    const columns = sql`ids, epoch, history_bytes, idle_since`;
    for await (const row of this.#all<Row>(sql`troupe.sessions`, sql`name`, columns)) {
      const { ids, epoch, history_bytes: historyBytes } = row;
      yield { ...ids, epoch, historyBytes, idleSince: row.idle_since ?? undefined };
    }
  }

  async artifactIds(head: SessionHead): Promise<string[]> {
    const rows = await this.query<{ name: string }>(sql`
      SELECT name FROM troupe.session_artifacts WHERE session = ${sessionName(head)} ORDER BY name`);
    return rows.map(({ name }) => name);
  }

  async *receipts(): AsyncIterable<ReceiptEntry> {
    type Row = { task: string; digest: string; dropped_at: number | null };
    const columns = sql`task, digest, dropped_at`;
    for await (const row of this.#all<Row>(sql`troupe.receipts`, sql`name`, columns)) {
      const { key: name, task: taskId, digest } = row;
      yield { type: 'receipt', name, taskId, digest, droppedAt: row.dropped_at ?? undefined };
    }
  }

  checkIndexes(): Promise<void> {
    return checkTables(this.query, this.onDamage);
  }

  bytes(): Promise<number> {
    return bytesOf(this.query, this.#address);
  }

  #mail(): Promise<Signals> {
    return (this.#signals ??= signalsInTheMail(this.query));
  }

  /** In pages, by the table's primary key. */
  async *#all<Row>(table: Sql, key: Sql, columns: Sql): AsyncIterable<Row & { key: string }> {
    for (let after: string | undefined = ''; after !== undefined;) {
      const page: (Row & { key: string })[] = await this.query(sql`
        SELECT ${key} AS key, ${columns} FROM ${table}
        WHERE ${key} > ${after} ORDER BY ${key} LIMIT ${PAGE}`);
      yield* page;
      after = page[PAGE - 1]?.key;
    }
  }
}
