/** What is asked of a directory's database before anything relies on it. */
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { checkDataFile } from './data-file/check.js';
import { type OnDamage, refuse } from '../damage.js';
import { HiddenCommit } from './data-file/header.js';
import { Snapshot } from './data-file/snapshot.js';
import { DATA_FILE, MANIFEST_FILE, SEAL_FILE } from './directory-files.js';
import { shellWord, TROUPE } from '../shell.js';
import { isAsLeftRunning, isSealed, readSeal } from './seal.js';
import { StoreDamaged } from '../store.js';

const hasData = (directory: string): boolean =>
  Boolean(statSync(join(directory, DATA_FILE), { throwIfNoEntry: false })?.size);

/** The snapshot of a directory that has a manifest, unless it has plainly lost commits. */
export function takeSnapshot(directory: string, onDamage: OnDamage = refuse): Snapshot {
  const data = join(directory, DATA_FILE);
  // LMDB would take a missing or empty file for a new database, and every task would be gone.
  if (!hasData(directory)) throw new StoreDamaged(`${data} is missing or empty`);
  const sealedAt = readSeal(directory)?.commit ?? 0;
  const snapshot = new Snapshot(directory, onDamage);
  try {
    const { commit, rows } = snapshot.header;
    if (rows.entries === 0) throw new StoreDamaged(`${data} has been emptied`);
    if (commit >= sealedAt) return snapshot;
    onDamage(
      new StoreDamaged(
        `${data} ends at commit ${commit}, but a server left it at commit ${sealedAt} (if you ` +
          `put an older copy there on purpose, delete ${join(directory, SEAL_FILE)})`,
      ),
    );
    return snapshot;
  } catch (error) {
    snapshot.close();
    throw error;
  }
}

/** Adds to a report of damage what can be done about it. */
export function advise(directory: string, error: unknown): unknown {
  if (!(error instanceof StoreDamaged)) return error;
  if (error instanceof HiddenCommit) {
    const remedy = `serve the copy made by: ${TROUPE} state backup ${shellWord(directory)} NEW_DIR`;
    return new StoreDamaged(`${error.message}; to lose nothing, ${remedy}`, { cause: error });
  }
  const salvage = hasData(directory)
    ? `, or save what can still be read with: ${TROUPE} state export ${shellWord(directory)}`
    : '';
  return new StoreDamaged(`${error.message}; restore it from a backup${salvage}`, { cause: error });
}

/** Checks what costs nothing, and then the whole file unless something vouches for it. */
export function checkUnless(directory: string, isVouchedFor: () => boolean): void {
  let snapshot: Snapshot | undefined;
  try {
    snapshot = takeSnapshot(directory);
    if (!isVouchedFor()) checkDataFile(snapshot);
  } catch (error) {
    throw advise(directory, error);
  } finally {
    snapshot?.close();
  }
}

export function checkUnlessSealed(directory: string): void {
  checkUnless(directory, () => isSealed(directory));
}

/** Says whether the whole file has yet to be checked, which can then be done beside serving. */
export function checkBeforeServing(directory: string): boolean {
  let isOwed = false;
  checkUnless(directory, () => isSealed(directory) || (isOwed = isAsLeftRunning(directory)));
  return isOwed;
}

/** A first start that died before its manifest leaves a database with one row at most. */
export function checkNeverUsed(directory: string): void {
  const lost = new StoreDamaged(
    `state directory ${directory} has been used but has no ${MANIFEST_FILE}; restore it from a backup`,
  );
  if (existsSync(join(directory, SEAL_FILE))) throw lost;
  if (!hasData(directory)) return;
  const snapshot = new Snapshot(directory);
  try {
    if (snapshot.header.rows.entries > 1) throw lost;
    checkDataFile(snapshot);
  } finally {
    snapshot.close();
  }
}
