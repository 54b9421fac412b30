/** A backup is a state directory like any other, so making one and restoring one are the same. */
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { TASK_STATES } from '../../../machines/protocol/a2a.js';
import { messageOf, TroupeError } from '../../../machines/protocol/errors.js';
import { checkDataFile } from '../data-file/check.js';
import { type OnDamage, refuse } from '../../damage.js';
import { HiddenCommit } from '../data-file/header.js';
import { type Access, checkPrivate, DATA_FILE } from '../directory-files.js';
import { DirectoryLock, withAdviceIfInUse } from '../lock.js';
import { requireManifest } from '../read-only.js';
import { seal } from '../seal.js';
import { checkUnlessSealed } from '../soundness.js';
import { makeDirectory, type Plan, replaceData } from './new-directory.js';
import { type DirectoryReading, readDirectory } from './reading.js';

export interface Copied {
  /** The commit of the source that the copy holds. */
  commit: number;
  tasks: number;
  sessions: number;
  bytes: number;
}

const BATCH_BYTES = 8 * 1024 * 1024;

/** A copy gets headers of its own. */
const refuseUnlessMended: OnDamage = (damage) => {
  if (!(damage instanceof HiddenCommit)) refuse(damage);
};

/** Row by row, which leaves out free pages and whatever dropped records still lie in them. */
function* batches({ snapshot, onDamage }: DirectoryReading): Iterable<[string, string][]> {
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

function planOfCopy(reading: DirectoryReading, signal?: AbortSignal): Plan {
  return {
    manifest: reading.manifest,
    async write(rows) {
      checkDataFile(reading.snapshot);
      for (const batch of batches(reading)) {
        await rows.write({ put: new Map(batch) });
        signal?.throwIfAborted();
      }
    },
    approve: checkUnlessSealed,
  };
}

const dataBytes = (directory: string): number => statSync(join(directory, DATA_FILE)).size;

/** Copies the latest commit of `source`, if it is sound, to a directory that is new or empty. */
export function copyState(
  source: string,
  target: string,
  signal?: AbortSignal,
  access?: Access,
): Promise<Copied> {
  return readDirectory(source, refuseUnlessMended, async (reading) => {
    const { snapshot, store } = reading;
    await makeDirectory(target, { ...access, ...planOfCopy(reading, signal) });
    return {
      commit: snapshot.header.commit,
      tasks: await store.tasks.count({ states: TASK_STATES }),
      sessions: await store.sessions.count(),
      bytes: dataBytes(target),
    };
  }).catch((error: unknown) => {
    if (error instanceof TroupeError) throw error;
    throw new TroupeError(`${target} was not written: ${messageOf(error)}`, { cause: error });
  });
}

/** Puts a copy in place of the data file, so that nothing is left of what was dropped or erased. */
export async function compactState(
  directory: string,
  signal?: AbortSignal,
  access: Access = {},
): Promise<{ bytesBefore: number; bytes: number }> {
  let lock: DirectoryLock | undefined;
  try {
    requireManifest(directory);
    checkPrivate(directory, access);
    lock = new DirectoryLock(directory);
    lock.sign();
    const bytesBefore = await readDirectory(directory, refuseUnlessMended, async (reading) => {
      const bytes = reading.bytes();
      await replaceData(directory, planOfCopy(reading, signal));
      return bytes;
    });
    seal(directory);
    return { bytesBefore, bytes: dataBytes(directory) };
  } catch (error) {
    if (error instanceof TroupeError) throw withAdviceIfInUse(error, 'stop it first');
    throw new TroupeError(`${directory} was not compacted: ${messageOf(error)}`, { cause: error });
  } finally {
    lock?.release();
  }
}
