/** Makes a state directory under a hidden name, so that it is there whole or not at all. */
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync } from 'node:fs';
import { rmSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { A2AConfigError, quote } from '../../../machines/protocol/errors.js';
import type { Manifest } from '../../home.js';
import type { Keyspace } from '../../keyed/keyspace.js';
import { checkPrivate, checkRoom, DATA_FILE, LMDB_READERS_FILE } from '../directory-files.js';
import {
  type Access,
  LOCK_FILE,
  MANIFEST_FILE,
  RESERVE_FILE,
  SEAL_FILE,
} from '../directory-files.js';
import { LmdbKeyspace } from '../keyspace.js';
import { DirectoryLock } from '../lock.js';
import { syncDirectory, writeManifest } from '../manifest.js';

export interface Plan extends Access {
  manifest: Manifest;
  write(rows: Keyspace): Promise<void>;
  /** Sees the directory under its hidden name, and may refuse it by throwing. */
  approve(staging: string): Promise<void> | void;
  /** With this, a store that is at the target is replaced, unless it throws. The lock is held. */
  checkReplaceable?: () => Promise<void>;
}

/** What a directory may hold and still count as empty, as a disk's mount point does. */
const HARMLESS = ['lost+found', LOCK_FILE];

/** In the order that leaves a directory which a server takes for new, wherever it is cut off. */
const STORE_FILES = [SEAL_FILE, MANIFEST_FILE, DATA_FILE, LMDB_READERS_FILE, RESERVE_FILE];

const stagingPrefix = (name: string): string => `.${name}.partial-`;
const isLeftOver = (file: string): boolean => file.startsWith(stagingPrefix('copy'));

const remove = (directory: string, file: string): void =>
  rmSync(join(directory, file), { recursive: true, force: true });

function checkVacant(target: string, harmless: string[]): void {
  const [held] = statSync(target).isDirectory()
    ? readdirSync(target)
        .filter((name) => !harmless.includes(name) && !isLeftOver(name))
        .map((name) => `holds ${quote(name)}`)
    : ['is a file'];
  if (held === undefined) return;
  throw new A2AConfigError(
    `${target} already exists and ${held}; nothing is ever overwritten, ` +
      'so move it aside or name a new directory',
  );
}

/** Carries out the plan in a directory in `parent`, which is gone afterwards unless it was renamed. */
async function staged(
  parent: string,
  name: string,
  plan: Plan,
  publish: (staging: string) => void,
): Promise<void> {
  const staging = mkdtempSync(join(parent, stagingPrefix(name)));
  try {
    checkRoom(staging);
    const rows = await LmdbKeyspace.open(staging);
    await plan.write(rows).finally(() => rows.close());
    writeManifest(staging, plan.manifest);
    await plan.approve(staging);
    publish(staging);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
  syncDirectory(parent);
}

/** The caller holds the lock. */
function removeLeftOvers(directory: string): void {
  for (const file of readdirSync(directory).filter(isLeftOver)) remove(directory, file);
}

async function intoNew(target: string, plan: Plan): Promise<void> {
  mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
  // The renaming fails if someone has put anything there meanwhile.
  await staged(dirname(target), basename(target), plan, (staging) => renameSync(staging, target));
}

/** An empty directory is kept, since it may be a mount point or have a parent that is not ours. */
async function intoEmpty(target: string, plan: Plan): Promise<void> {
  const checkStore = existsSync(join(target, MANIFEST_FILE)) && plan.checkReplaceable;
  checkVacant(target, checkStore ? [...HARMLESS, ...STORE_FILES] : HARMLESS);
  checkPrivate(target, plan);
  const lock = new DirectoryLock(target);
  try {
    if (checkStore) await checkStore();
    else checkVacant(target, HARMLESS); // again, now that no server can start there
    removeLeftOvers(target);
    await staged(target, 'copy', plan, (staging) => {
      for (const file of STORE_FILES) remove(target, file);
      for (const file of [DATA_FILE, MANIFEST_FILE])
        renameSync(join(staging, file), join(target, file));
    });
  } finally {
    lock.release();
  }
}

/**
 * Gives a directory, whose lock the caller holds, a new data file. One renaming does that, so a crash
 * leaves the old file or the new one.
 */
export async function replaceData(directory: string, plan: Plan): Promise<void> {
  removeLeftOvers(directory);
  await staged(directory, 'copy', plan, (staging) => {
    // These two know the old file's commit, and the new one counts from the start.
    for (const file of [SEAL_FILE, LMDB_READERS_FILE]) remove(directory, file);
    syncDirectory(directory);
    renameSync(join(staging, DATA_FILE), join(directory, DATA_FILE));
  });
}

export async function makeDirectory(target: string, plan: Plan): Promise<void> {
  // As from a variable that is not set. It would resolve to the working directory.
  if (target === '') throw new A2AConfigError('the name of the new directory is empty');
  await (existsSync(target) ? intoEmpty(target, plan) : intoNew(resolve(target), plan));
}
