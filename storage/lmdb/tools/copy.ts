/** A backup is a state directory like any other, so making one and restoring one are the same. */
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { TASK_STATES } from '../../../machines/protocol/a2a.js';
import { messageOf, TroupeError } from '../../../machines/protocol/errors.js';
import { checkDataFile } from '../data-file/check.js';
import { type OnDamage, refuse } from '../../damage.js';
import { HiddenCommit } from '../data-file/header.js';
import { DATA_FILE } from '../directory-files.js';
import { checkUnlessSealed } from '../soundness.js';
import { makeDirectory } from './new-directory.js';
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

/** Copies the latest commit of `source`, if it is sound, to a directory that is new or empty. */
export function copyState(source: string, target: string, signal?: AbortSignal): Promise<Copied> {
  return readDirectory(source, refuseUnlessMended, async (reading) => {
    const { manifest, snapshot, store } = reading;
    await makeDirectory(target, {
      manifest,
      async write(rows) {
        checkDataFile(snapshot);
        for (const batch of batches(reading)) {
          await rows.write({ put: new Map(batch) });
          signal?.throwIfAborted();
        }
      },
      approve: checkUnlessSealed,
    });
    return {
      commit: snapshot.header.commit,
      tasks: await store.tasks.count({ states: TASK_STATES }),
      sessions: await store.sessions.count(),
      bytes: statSync(join(target, DATA_FILE)).size,
    };
  }).catch((error: unknown) => {
    if (error instanceof TroupeError) throw error;
    throw new TroupeError(`${target} was not written: ${messageOf(error)}`, { cause: error });
  });
}
