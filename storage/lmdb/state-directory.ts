import { existsSync, mkdirSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { type Binding, bindingChanges } from '../binding.js';
import { differentAgent, FORMAT, type Home, type Manifest, type ReadOnlyStore } from '../home.js';
import { migrateFromFormat1 } from '../keyed/format-1.js';
import { keyedStore } from '../keyed/keyed-store.js';
import { keys } from '../keyed/layout.js';
import {
  type Access,
  checkPrivate,
  checkRoom,
  DATA_FILE,
  explain,
  LMDB_READERS_FILE,
  LOCK_FILE,
  membersIn,
} from './directory-files.js';
import { GuardedKeyspace } from './guarded-keyspace.js';
import { LmdbKeyspace } from './keyspace.js';
import { DirectoryLock } from './lock.js';
import { readManifest, syncDirectory, writeManifest } from './manifest.js';
import { openReadOnly } from './read-only.js';
import { keepReserve, spendReserve } from './reserve.js';
import { checkBeforeServing, checkNeverUsed } from './soundness.js';
import type { Store } from '../store.js';

export class StateDirectory implements Home {
  readonly path: string;
  readonly name: string;
  /** For all that follows `open`, when an agent may have changed the working directory. */
  readonly #absolute: string;
  readonly #access: Access;
  #lock?: DirectoryLock;
  #manifest?: Manifest;
  #isCheckOwed = false;
  #rows?: GuardedKeyspace;

  /** Checks and locks. */
  constructor(path: string, access: Access = {}) {
    this.#access = access;
    this.path = path;
    this.#absolute = resolve(path);
    this.name = `state directory ${path}`;
    try {
      const stats = statSync(path, { throwIfNoEntry: false });
      if (!stats) return;
      if (!stats.isDirectory()) throw new A2AConfigError(`state directory ${path} is a file`);
      checkPrivate(path, access);
      if (existsSync(join(path, LOCK_FILE))) this.#lock = new DirectoryLock(path);
      this.#inspect();
    } catch (error) {
      this.release();
      throw explain(path, error);
    }
  }

  get binding(): Binding | undefined {
    return this.#manifest?.binding;
  }

  /** Refuses a directory that is bound to something else. `rebind` is the way to overrule it. */
  checkBinding(binding: Binding): void {
    const changes = bindingChanges(this.binding ?? binding, binding);
    if (changes.length === 0) return;
    throw differentAgent(this.name, changes, 'Another process has just bound it; try again');
  }

  /**
   * Opens the store, whose `close` frees the lock. A new directory is bound to `binding`, and one of
   * an earlier format is migrated.
   */
  async open(binding: Binding): Promise<Store> {
    let rows: LmdbKeyspace | undefined;
    try {
      this.#own().sign();
      this.checkBinding(binding);
      const format = this.#manifest?.format;
      if (!format || !existsSync(join(this.path, LMDB_READERS_FILE))) checkRoom(this.path);
      rows = await LmdbKeyspace.open(this.path);
      // A first row, by which a new database is known from one that was emptied.
      if (!format) await rows.write({ put: new Map([[keys.probe, '']]) });
      if (format === 1) await migrateFromFormat1(rows);
      // The manifest is written last, so a directory holds all that its manifest says.
      if (format !== FORMAT) this.bind(binding);
    } catch (error) {
      await rows?.close();
      this.release();
      throw explain(this.path, error);
    }
    const path = this.#absolute;
    const reserve = { keep: () => keepReserve(path), spend: () => spendReserve(path) };
    this.#rows = new GuardedKeyspace(rows, path, this.#isCheckOwed);
    return keyedStore(this.#rows, { reserve, afterClose: () => this.release() });
  }

  finishChecking(): Promise<void> | undefined {
    return this.#isCheckOwed ? this.#rows?.check() : undefined;
  }

  members(): string[] {
    return membersIn(this.#absolute);
  }

  read(): Promise<ReadOnlyStore> {
    return openReadOnly(this.#absolute);
  }

  bytes(): number {
    return statSync(join(this.#absolute, DATA_FILE)).size;
  }

  bind(binding: Binding): void {
    const manifest = { format: FORMAT, binding };
    writeManifest(this.#absolute, manifest);
    this.#manifest = manifest;
  }

  release(): void {
    this.#lock?.release();
  }

  #inspect(): void {
    this.#manifest = readManifest(this.path);
    if (!this.#manifest) checkNeverUsed(this.path);
    // Without the lock, nothing found now would still hold at `open`.
    else if (this.#lock) this.#isCheckOwed = checkBeforeServing(this.path);
  }

  #own(): DirectoryLock {
    if (this.#lock) return this.#lock;
    const first = mkdirSync(this.#absolute, { recursive: true, mode: 0o700 });
    for (let made = this.#absolute; first && made.startsWith(first); made = dirname(made)) {
      syncDirectory(dirname(made));
    }
    checkPrivate(this.path, this.#access);
    this.#lock = new DirectoryLock(this.path);
    this.#inspect(); // again, because until now another process was free to create it
    return this.#lock;
  }
}
