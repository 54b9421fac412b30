import { closeSync, fsyncSync, openSync, readFileSync } from 'node:fs';
import { renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { propertyOf } from '../../machines/protocol/errors.js';
import type { Binding } from '../binding.js';
import { FORMAT, type Manifest, newerFormat } from '../home.js';
import { MANIFEST_FILE } from './directory-files.js';
import { StoreDamaged } from '../store.js';

function isBinding(value: unknown): value is Binding {
  if (typeof value !== 'object' || value === null) return false;
  return Object.values(value).every((fact) => typeof fact === 'string');
}

/** It is kept beside the database, so that a directory can be refused without opening that. */
export function readManifest(directory: string): Manifest | undefined {
  const path = join(directory, MANIFEST_FILE);
  if (!statSync(path, { throwIfNoEntry: false })) return undefined;
  const text = readFileSync(path, 'utf8');
  const damaged = new StoreDamaged(`${path} is damaged; restore it from a backup`);
  let manifest: unknown;
  try {
    manifest = JSON.parse(text);
  } catch {
    throw damaged;
  }
  const [format, binding] = [propertyOf(manifest, 'format'), propertyOf(manifest, 'binding')];
  if (typeof format === 'number' && format > FORMAT) {
    throw newerFormat(`state directory ${directory}`, format);
  }
  if ((format !== 1 && format !== FORMAT) || !isBinding(binding)) throw damaged;
  return { format, binding };
}

/** Makes the names in a directory durable, as syncing the files alone does not. */
export function syncDirectory(directory: string): void {
  if (process.platform === 'win32') return;
  const fd = openSync(directory, 'r');
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** A crash leaves the old manifest or the new one, never a part. */
export function writeManifest(directory: string, manifest: Manifest): void {
  const path = join(directory, MANIFEST_FILE);
  const text = `${JSON.stringify(manifest, null, 2)}\n`;
  writeFileSync(`${path}.new`, text, { mode: 0o600, flush: true });
  renameSync(`${path}.new`, path);
  syncDirectory(directory);
}
