/** A backup is a state directory like any other, so making one and restoring one are the same. */
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync } from 'node:fs';
import { rmSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { TASK_STATES } from '../../../machines/protocol/a2a.js';
import {
  A2AConfigError,
  messageOf,
  quote,
  TroupeError,
} from '../../../machines/protocol/errors.js';
import { checkDataFile } from '../data-file/check.js';
import { type OnDamage, refuse } from '../data-file/file.js';
import { HiddenCommit } from '../data-file/header.js';
import { checkPrivate, checkRoom, DATA_FILE, LOCK_FILE } from '../directory-files.js';
import { MANIFEST_FILE } from '../directory-files.js';
import { LmdbKeyspace } from '../keyspace.js';
import { DirectoryLock } from '../lock.js';
import { syncDirectory, writeManifest } from '../manifest.js';
import { checkUnlessSealed } from '../soundness.js';
import { Reading } from './reading.js';

export interface Copied {
  /** The commit of the source that the copy holds. */
  commit: number;
  tasks: number;
  sessions: number;
  bytes: number;
}

const BATCH_BYTES = 8 * 1024 * 1024;

/** What a directory may hold and still count as empty, as a disk's mount point does. */
const HARMLESS = new Set(['lost+found', LOCK_FILE]);

/** A copy gets headers of its own. */
const refuseUnlessMended: OnDamage = (damage) => {
  if (!(damage instanceof HiddenCommit)) refuse(damage);
};

function checkVacant(target: string): void {
  const [held] = statSync(target).isDirectory()
    ? readdirSync(target)
        .filter((name) => !HARMLESS.has(name))
        .map((name) => `holds ${quote(name)}`)
    : ['is a file'];
  if (held === undefined) return;
  throw new A2AConfigError(
    `${target} already exists and ${held}; nothing is ever overwritten, ` +
      'so move it aside or name a new directory',
  );
}

function* batches({ snapshot, onDamage }: Reading): Iterable<[string, string][]> {
  let [batch, bytes]: [[string, string][], number] = [[], 0];
  for (const page of snapshot.rows.pages(onDamage)) {
    if (!page.isLeaf) continue;
    for (const [index, key] of page.keys.entries()) {
      const value = snapshot.valueAt(page, index);
      batch.push([key, value]);
      bytes += key.length + value.length;
    }
    if (bytes < BATCH_BYTES) continue;
    yield batch;
    [batch, bytes] = [[], 0];
  }
  yield batch;
}

/** Row by row, which leaves out free pages and whatever dropped records still lie in them. */
async function fill(directory: string, reading: Reading, signal?: AbortSignal): Promise<void> {
  checkRoom(directory);
  const keyspace = await LmdbKeyspace.open(directory);
  try {
    for (const batch of batches(reading)) {
      await keyspace.write({ put: new Map(batch) });
      signal?.throwIfAborted();
    }
  } finally {
    await keyspace.close();
  }
  writeManifest(directory, reading.manifest);
  checkUnlessSealed(directory);
}

/** Has `write` fill a directory in `parent`, which is gone afterwards unless it was renamed. */
async function staged(
  parent: string,
  name: string,
  write: (staging: string) => Promise<void>,
): Promise<void> {
  const staging = mkdtempSync(join(parent, `.${name}.partial-`));
  try {
    await write(staging);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
  syncDirectory(parent);
}

async function intoNew(target: string, write: (staging: string) => Promise<void>): Promise<void> {
  mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
  await staged(dirname(target), basename(target), async (staging) => {
    await write(staging);
    renameSync(staging, target); // fails if someone has put anything there meanwhile
  });
}

/** An empty directory is kept, since it may be a mount point or have a parent that is not ours. */
async function intoEmpty(target: string, write: (staging: string) => Promise<void>): Promise<void> {
  checkPrivate(target);
  const lock = new DirectoryLock(target);
  try {
    checkVacant(target); // again, now that no server can start there
    await staged(target, 'copy', async (staging) => {
      await write(staging);
      for (const file of [DATA_FILE, MANIFEST_FILE])
        renameSync(join(staging, file), join(target, file));
    });
  } finally {
    lock.release();
  }
}

/** Copies the latest commit of `source`, if it is sound, to a directory that is new or empty. */
export async function copyState(
  source: string,
  target: string,
  signal?: AbortSignal,
): Promise<Copied> {
  // As from a variable that is not set. It would resolve to the working directory.
  if (target === '') throw new A2AConfigError('the name of the new directory is empty');
  const reading = new Reading(source, refuseUnlessMended);
  try {
    const exists = existsSync(target);
    if (exists) checkVacant(target);
    checkDataFile(reading.snapshot);
    const write = (staging: string): Promise<void> => fill(staging, reading, signal);
    await (exists ? intoEmpty(target, write) : intoNew(resolve(target), write));
    return {
      commit: reading.snapshot.header.commit,
      tasks: await reading.store.tasks.count({ states: TASK_STATES }),
      sessions: await reading.store.sessions.count(),
      bytes: statSync(join(target, DATA_FILE)).size,
    };
  } catch (error) {
    if (error instanceof TroupeError) throw error;
    throw new TroupeError(`${target} was not written: ${messageOf(error)}`, { cause: error });
  } finally {
    reading.close();
  }
}
