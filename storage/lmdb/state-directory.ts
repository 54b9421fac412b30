import { existsSync, mkdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { type Binding, bindingChanges } from '../binding.js';
import {
  checkPrivate,
  checkRoom,
  explain,
  LMDB_READERS_FILE,
  LOCK_FILE,
} from './directory-files.js';
import { DiskStore } from './disk-store.js';
import { LmdbKeyspace } from './keyspace.js';
import { DirectoryLock } from './lock.js';
import { readManifest, syncDirectory, writeManifest } from './manifest.js';
import { seal } from './seal.js';
import { checkNeverUsed, checkUnlessSealed } from './soundness.js';
import type { Store } from '../store.js';

/**
 * A state directory, claimed in two steps. Construction checks and locks but writes nothing, so a
 * start that fails later, as on a port in use, leaves no trace. `open` creates what is missing.
 */
export class StateDirectory {
  readonly path: string;
  #lock?: DirectoryLock;
  #binding?: Binding;

  constructor(path: string) {
    this.path = path;
    try {
      const stats = statSync(path, { throwIfNoEntry: false });
      if (!stats) return;
      if (!stats.isDirectory()) throw new A2AConfigError(`state directory ${path} is a file`);
      checkPrivate(path);
      if (existsSync(join(path, LOCK_FILE))) this.#lock = new DirectoryLock(path);
      this.#inspect();
    } catch (error) {
      this.release();
      throw explain(path, error);
    }
  }

  /** What the directory is bound to; nothing if it has never been opened. */
  get binding(): Binding | undefined {
    return this.#binding;
  }

  /** Refuses a directory that is bound to something else. `rebind` is the way to overrule it. */
  checkBinding(binding: Binding, rebind = 'rebind()'): void {
    const changes = bindingChanges(this.#binding ?? binding, binding);
    if (changes.length === 0) return;
    throw new A2AConfigError(
      `state directory ${this.path} belongs to a different agent: ${changes.join('; ')}. ` +
        `Undo that, choose another --state-dir, or adopt the change with: ${rebind}`,
    );
  }

  /** Opens the store, whose `close` frees the lock. A new directory is bound to `binding`. */
  async open(binding: Binding): Promise<Store> {
    let store: DiskStore | undefined;
    try {
      this.#own().sign();
      this.checkBinding(binding);
      if (!this.#binding || !existsSync(join(this.path, LMDB_READERS_FILE))) checkRoom(this.path);
      store = new DiskStore(await LmdbKeyspace.open(this.path), () => this.#leave());
      if (!this.#binding) {
        // The manifest is written last, so a directory that has one has a database too.
        await store.begin();
        this.bind(binding);
      }
      return store;
    } catch (error) {
      await store?.close();
      this.release();
      throw explain(this.path, error);
    }
  }

  /** Replaces the binding of a directory that is open. */
  bind(binding: Binding): void {
    writeManifest(this.path, binding);
    this.#binding = binding;
  }

  release(): void {
    this.#lock?.release();
  }

  #inspect(): void {
    this.#binding = readManifest(this.path)?.binding;
    if (!this.#binding) checkNeverUsed(this.path);
    // Without the lock, nothing found now would still hold at `open`.
    else if (this.#lock) checkUnlessSealed(this.path);
  }

  #leave(): void {
    if (this.#binding && this.#lock?.isHeld) seal(this.path);
    this.release();
  }

  #own(): DirectoryLock {
    if (this.#lock) return this.#lock;
    if (mkdirSync(this.path, { recursive: true, mode: 0o700 })) syncDirectory(dirname(this.path));
    checkPrivate(this.path);
    this.#lock = new DirectoryLock(this.path);
    this.#inspect(); // again, because until now another process was free to create it
    return this.#lock;
  }
}
