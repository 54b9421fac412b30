import { statSync } from 'node:fs';
import { join } from 'node:path';
import { stateName, TASK_STATES } from '../../../machines/protocol/a2a.js';
import type { Binding } from '../../binding.js';
import { checkDataFile } from '../data-file/check.js';
import { DATA_FILE } from '../directory-files.js';
import { isSealed } from '../seal.js';
import { advise } from '../soundness.js';
import type { StoreReader } from '../../store.js';
import { Reading } from './reading.js';

export interface StateInfo {
  format: number;
  binding: Binding;
  commit: number;
  /** The data file is as a clean stop left it, so a start need not check it. */
  sealed: boolean;
  fileBytes: number;
  /** The rest of the file is free for new records. */
  usedBytes: number;
  /** By state. */
  tasks: Record<string, number>;
  sessions: number;
  principals: number;
  tasksOwedToWebhooks: number;
  oldestStatus?: string;
  newestStatus?: string;
}

async function statusTime(
  store: StoreReader,
  order: 'oldest' | 'newest',
): Promise<string | undefined> {
  const [task] = await store.tasks.list({ states: TASK_STATES, order, limit: 1 });
  return task && new Date(task.statusAt).toISOString();
}

export async function describeState(directory: string): Promise<StateInfo> {
  let reading: Reading | undefined;
  try {
    reading = new Reading(directory);
    const { manifest, snapshot, store } = reading;
    const { commit, pageSize, rows } = snapshot.header;
    const sealed = isSealed(directory);
    if (!sealed) checkDataFile(snapshot);
    const tasks: StateInfo['tasks'] = {};
    for (const state of TASK_STATES) {
      tasks[stateName(state)] = await store.tasks.count({ states: [state] });
    }
    return {
      ...manifest,
      commit,
      sealed,
      fileBytes: statSync(join(directory, DATA_FILE)).size,
      usedBytes: rows.pages * pageSize,
      tasks,
      sessions: await store.sessions.count(),
      principals: (await store.tasks.principals()).length,
      tasksOwedToWebhooks: (await store.outbox.owed()).length,
      oldestStatus: await statusTime(store, 'oldest'),
      newestStatus: await statusTime(store, 'newest'),
    };
  } catch (error) {
    throw advise(directory, error);
  } finally {
    reading?.close();
  }
}
