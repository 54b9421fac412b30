import type { NumberedEvent } from '../../../machines/task-log.js';
import { type OnDamage, refuse } from '../data-file/file.js';
import type { Snapshot } from '../data-file/snapshot.js';
import { explain } from '../directory-files.js';
import { keys, scopes, type SessionRow } from '../../keyed/layout.js';
import type { Manifest } from '../../home.js';
import { requireManifest, storeOver } from '../read-only.js';
import { type Key, lastSegment, mustRead, under } from '../../keyed/keyspace.js';
import { takeSnapshot } from '../soundness.js';
import type { TaskRecord } from '../../records.js';
import { StoreDamaged, type StoreReader } from '../../store.js';

/** Stands for the part of a key that differs from row to row. */
const ANY = 'ANY';

/** One commit of a state directory or a backup, for as long as a command takes to go through it. */
export class Reading {
  readonly manifest: Manifest;
  readonly snapshot: Snapshot;
  readonly store: StoreReader;
  readonly onDamage: OnDamage;

  constructor(directory: string, onDamage: OnDamage = refuse) {
    this.onDamage = onDamage;
    try {
      this.manifest = requireManifest(directory);
      this.snapshot = takeSnapshot(directory, onDamage);
    } catch (error) {
      throw explain(directory, error);
    }
    this.store = storeOver(() => this.snapshot);
  }

  /** Does `work`, and says of any damage that it meets what it concerns. */
  async about<T>(subject: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof StoreDamaged)) throw error;
      this.onDamage(new StoreDamaged(`${subject}: ${error.message}`));
      return undefined;
    }
  }

  /** Every row of one kind, found without the indexes, which may be what is damaged. */
  *every<Value>(keyOf: (name: string) => Key<Value>): Iterable<[name: string, key: Key<Value>]> {
    const pattern = keyOf(ANY);
    // The last, since a caller's id comes earlier in a key and may hold the same letters.
    const at = pattern.lastIndexOf(ANY);
    const [before, after] = [pattern.slice(0, at), pattern.slice(at + ANY.length)];
    for (const key of this.snapshot.keys(under(before), this.onDamage)) {
      const name = key.slice(before.length, key.length - after.length);
      if (key.endsWith(after) && name === lastSegment(name)) yield [name, key];
    }
  }

  async *sessions(): AsyncIterable<[name: string, row: SessionRow]> {
    for (const [name, key] of this.every((name) => keys.summary(scopes.session(name)))) {
      const summary = await this.about(`session ${name}`, async () => mustRead(this.snapshot, key));
      if (summary?.session) yield [name, summary.session];
    }
  }

  async log({ taskId, lastEvent }: TaskRecord): Promise<NumberedEvent[]> {
    return (await this.store.tasks.events(taskId, { after: 0, through: lastEvent })) ?? [];
  }

  close(): void {
    this.snapshot.close();
  }
}
