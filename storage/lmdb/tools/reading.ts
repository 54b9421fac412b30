import { statSync } from 'node:fs';
import { join } from 'node:path';
import type { Manifest } from '../../home.js';
import { seatsOfFormat1 } from '../../keyed/format-1.js';
import { lastSegment, mustRead } from '../../keyed/keyspace.js';
import { keys, prefixes } from '../../keyed/layout.js';
import { mustReadTask } from '../../keyed/task-rows.js';
import { sessionName } from '../../names.js';
import type { TaskRecord } from '../../records.js';
import { StoreDamaged, type StoreReader } from '../../store.js';
import type { CallbackEntry, ReceiptEntry, SessionHead } from '../../tools/entries.js';
import { Reading, type Source } from '../../tools/site.js';
import { checkDataFile } from '../data-file/check.js';
import type { OnDamage } from '../../damage.js';
import { HiddenCommit } from '../data-file/header.js';
import type { Snapshot } from '../data-file/snapshot.js';
import { DATA_FILE, explain } from '../directory-files.js';
import { requireManifest, storeOver } from '../read-only.js';
import { takeSnapshot } from '../soundness.js';
import { checkIndexes } from './check-indexes.js';
import { Rows } from './rows.js';

/** One commit of a state directory or a backup, for as long as a command takes to go through it. */
export class DirectoryReading extends Reading {
  readonly manifest: Manifest;
  readonly snapshot: Snapshot;
  readonly store: StoreReader;
  override readonly extent: { commit: number; records: number };
  readonly #directory: string;
  readonly #rows: Rows;

  constructor(directory: string, onDamage: OnDamage) {
    super(onDamage);
    try {
      this.manifest = requireManifest(directory);
      this.snapshot = takeSnapshot(directory, onDamage);
    } catch (error) {
      throw explain(directory, error);
    }
    const { commit, rows } = this.snapshot.header;
    this.extent = { commit, records: rows.entries };
    this.store = storeOver(() => this.snapshot);
    this.#directory = directory;
    this.#rows = new Rows(this.snapshot, onDamage);
  }

  async *tasks(): AsyncIterable<TaskRecord> {
    const [rows, { snapshot }] = [this.#rows, this];
    const seats =
      this.manifest.format === 1 && rows.about('the queues', () => seatsOfFormat1(snapshot));
    for (const taskId of rows.names(keys.task)) {
      const row = rows.about(`task ${taskId}`, () => mustReadTask(snapshot, taskId));
      if (row) yield seats ? { ...row.record, seat: seats.get(taskId) } : row.record;
    }
  }

  async *callbacks(): AsyncIterable<CallbackEntry> {
    for (const hash of this.#rows.names(keys.callback)) {
      const address = this.#rows.about(`callback ${hash}`, () =>
        mustRead(this.snapshot, keys.callback(hash)),
      );
      if (address) yield { type: 'callback', hash, ...address };
    }
  }

  async *sessions(): AsyncIterable<SessionHead> {
    for (const [, row] of this.#rows.sessions()) {
      const { principal, contextId, epoch = 0, historyBytes, idleSince } = row;
      yield { principal, contextId, epoch, historyBytes, idleSince };
    }
  }

  async artifactIds(head: SessionHead): Promise<string[]> {
    const session = sessionName(head);
    return [keys.artifact, keys.artifactFate].flatMap((keyOf) => [
      ...this.#rows.names((id) => keyOf(session, id)),
    ]);
  }

  async *receipts(): AsyncIterable<ReceiptEntry> {
    const rows = this.#rows;
    const dropped = new Map<string, number>();
    for (const key of rows.keysUnder(prefixes.orphanReceipts)) {
      dropped.set(lastSegment(key), Number.parseInt(key.slice(prefixes.orphanReceipts.length), 10));
    }
    for (const name of rows.names(keys.receipt)) {
      const receipt = rows.about(`receipt ${name}`, () =>
        mustRead(this.snapshot, keys.receipt(name)),
      );
      if (receipt) yield { type: 'receipt', name, ...receipt, droppedAt: dropped.get(name) };
    }
  }

  override checkFile(): void {
    checkDataFile(this.snapshot, this.onDamage);
  }

  async checkIndexes(): Promise<void> {
    checkIndexes(this.#rows, this.manifest.format);
  }

  bytes(): number {
    return statSync(join(this.#directory, DATA_FILE)).size;
  }
}

export async function readDirectory<T>(
  directory: string,
  onDamage: OnDamage,
  work: (reading: DirectoryReading) => Promise<T>,
): Promise<T> {
  const reading = new DirectoryReading(directory, onDamage);
  try {
    return await work(reading);
  } finally {
    reading.snapshot.close();
  }
}

const withRemedy = (damage: StoreDamaged): StoreDamaged =>
  damage instanceof HiddenCommit
    ? new StoreDamaged(`${damage.message}; a backup made now loses nothing`)
    : damage;

export function directorySource(directory: string): Source {
  return {
    read: (onDamage, work) =>
      readDirectory(directory, (damage) => onDamage(withRemedy(damage)), work),
  };
}
