import { statSync } from 'node:fs';
import { join } from 'node:path';
import { A2AConfigError } from '../machines/errors.js';
import { DATA_FILE, MANIFEST_FILE } from './directory-files.js';
import { KeyedStore } from './keyed-store.js';
import { LmdbKeyspace } from './lmdb.js';
import { readManifest } from './manifest.js';
import { StoreDamaged, type StoreReader } from './store.js';

export interface ReadOnlyStore extends StoreReader {
  close(): Promise<void>;
}

/**
 * Opens a state directory or a backup without its lock, so a server may be running on it. Each
 * read sees the latest commit.
 */
export async function openReadOnly(path: string): Promise<ReadOnlyStore> {
  if (!readManifest(path)) {
    throw new A2AConfigError(`${path} is not a state directory: it has no ${MANIFEST_FILE}`);
  }
  const data = join(path, DATA_FILE);
  if (!statSync(data, { throwIfNoEntry: false })?.size) {
    throw new StoreDamaged(`${data} is missing or empty; restore it from a backup`);
  }
  return new KeyedStore(await LmdbKeyspace.open(path, { readOnly: true }));
}
