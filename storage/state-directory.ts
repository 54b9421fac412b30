import { existsSync, mkdirSync, statfsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { TASK_STATES } from '../machines/a2a.js';
import { A2AConfigError, messageOf, TroupeError } from '../machines/errors.js';
import { type Binding, bindingChanges } from './binding.js';
import { checkPrivate, DATA_FILE, LOCK_FILE, MANIFEST_FILE } from './directory-files.js';
import { KeyedStore } from './keyed-store.js';
import { LmdbKeyspace } from './lmdb.js';
import { DirectoryLock } from './lock.js';
import { readManifest, syncDirectory, writeManifest } from './manifest.js';
import { type Store, StoreDamaged } from './store.js';

/** LMDB dies of SIGBUS when it creates a database on a full disk. */
const ROOM_TO_CREATE = 256 * 1024;

/** Gives an error of the file system the name of the directory that it concerns. */
function explain(path: string, error: unknown): unknown {
  if (error instanceof TroupeError) return error;
  const message = `state directory ${path} cannot be used: ${messageOf(error)}`;
  return new A2AConfigError(message, { cause: error });
}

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
    let store: Store | undefined;
    try {
      this.#own().sign();
      this.checkBinding(binding);
      if (!this.#binding) this.#checkRoom();
      store = new KeyedStore(await LmdbKeyspace.open(this.path), () => this.release());
      if (!this.#binding) await this.#adopt(store, binding);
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
    const data = join(this.path, DATA_FILE);
    // LMDB would take a missing or empty file for a new database, and every task would be gone.
    if (this.#binding && !statSync(data, { throwIfNoEntry: false })?.size) {
      throw new StoreDamaged(`${data} is missing or empty; restore it from a backup`);
    }
  }

  #own(): DirectoryLock {
    if (this.#lock) return this.#lock;
    if (mkdirSync(this.path, { recursive: true, mode: 0o700 })) syncDirectory(dirname(this.path));
    checkPrivate(this.path);
    this.#lock = new DirectoryLock(this.path);
    this.#inspect(); // again, because until now another process was free to create it
    return this.#lock;
  }

  #checkRoom(): void {
    const { bavail, bsize } = statfsSync(this.path);
    if (bavail * bsize < ROOM_TO_CREATE) {
      throw new A2AConfigError(`the disk of state directory ${this.path} is full; free some space`);
    }
  }

  /** The manifest is written last, so a directory that has one has a database too. */
  async #adopt(store: Store, binding: Binding): Promise<void> {
    if ((await store.countTasks({ states: TASK_STATES })) > 0) {
      throw new StoreDamaged(
        `state directory ${this.path} holds tasks but no ${MANIFEST_FILE}; restore it from a backup`,
      );
    }
    await store.probe();
    this.bind(binding);
  }
}
