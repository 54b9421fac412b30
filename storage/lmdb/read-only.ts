import { statSync } from 'node:fs';
import { join } from 'node:path';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { Snapshot } from './data-file/snapshot.js';
import { explain, MANIFEST_FILE, membersIn } from './directory-files.js';
import { keyedStore } from '../keyed/keyed-store.js';
import type { KeyCounter } from '../keyed/keyspace.js';
import { readManifest } from './manifest.js';
import { checkUnlessSealed, takeSnapshot } from './soundness.js';
import type { Manifest, ReadOnlyStore } from '../home.js';

export function requireManifest(directory: string): Manifest {
  // As from a variable that is not set. It would resolve to the working directory.
  if (directory === '') throw new A2AConfigError('the name of the state directory is empty');
  if (statSync(directory, { throwIfNoEntry: false })?.isFile()) {
    throw new A2AConfigError(`${directory} is a file, not a state directory`);
  }
  const manifest = readManifest(directory);
  if (manifest) return manifest;
  const homes = membersIn(directory).map((name) => join(directory, name));
  if (homes.length > 0) {
    throw new A2AConfigError(`${directory} holds a set of agents; name one: ${homes.join(', ')}`);
  }
  throw new A2AConfigError(`${directory} is not a state directory: it has no ${MANIFEST_FILE}`);
}

export function storeOver(rows: () => KeyCounter, close = (): void => {}): ReadOnlyStore {
  return keyedStore({
    get: (key) => rows().get(key),
    keys: (range) => rows().keys(range),
    count: (range) => rows().count(range),
    write: () => Promise.reject(new TypeError('this store is open for reading only')),
    usedBytes: () => 0,
    close: async () => close(),
  });
}

/**
 * Opens a state directory or a backup without its lock, so a server may be running on it. Nothing
 * in it is created or changed. Reads in one turn of the event loop see one commit, the latest.
 */
export async function openReadOnly(path: string): Promise<ReadOnlyStore> {
  try {
    requireManifest(path);
    checkUnlessSealed(path);
  } catch (error) {
    throw explain(path, error);
  }
  let snapshot: Snapshot | undefined;
  // Held no longer, because a server's file grows while it keeps old pages for a reader.
  const letGo = (): void => {
    snapshot?.close();
    snapshot = undefined;
  };
  return storeOver(() => {
    if (!snapshot) setImmediate(letGo);
    return (snapshot ??= takeSnapshot(path));
  }, letGo);
}
