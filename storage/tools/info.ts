import { stateName, TASK_STATES } from '../../machines/protocol/a2a.js';
import type { Manifest } from '../home.js';
import type { StoreReader } from '../store.js';

export interface Census {
  /** By state. */
  tasks: Record<string, number>;
  sessions: number;
  principals: number;
  tasksOwedToWebhooks: number;
  oldestStatus?: string;
  newestStatus?: string;
}

export interface DirectoryFacts {
  commit: number;
  /** The data file is as a clean stop left it, so a start need not check it. */
  sealed: boolean;
  /** The rest of the file is free for new records. */
  usedBytes: number;
}

export interface DatabaseFacts {
  /** The host and process id of each that is running. */
  replicas: string[];
}

export type StateInfo = Manifest &
  Census & { fileBytes: number } & (DirectoryFacts | DatabaseFacts);

async function statusTime(
  store: StoreReader,
  order: 'oldest' | 'newest',
): Promise<string | undefined> {
  const [task] = await store.tasks.list({ states: TASK_STATES, order, limit: 1 });
  return task && new Date(task.statusAt).toISOString();
}

export async function censusOf(store: StoreReader): Promise<Census> {
  const tasks: Census['tasks'] = {};
  for (const state of TASK_STATES) {
    tasks[stateName(state)] = await store.tasks.count({ states: [state] });
  }
  return {
    tasks,
    sessions: await store.sessions.count(),
    principals: (await store.tasks.principals()).length,
    tasksOwedToWebhooks: (await store.outbox.owed()).length,
    oldestStatus: await statusTime(store, 'oldest'),
    newestStatus: await statusTime(store, 'newest'),
  };
}
