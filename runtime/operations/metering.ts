/** A task is read for a caller only once there is room to send it. */
import type { Task } from '../../machines/protocol/a2a.js';
import type { TaskRecord } from '../../storage/records.js';
import type { Store, TaskReader } from '../../storage/store.js';
import type { Caller } from './caller.js';
import { readTask } from './reading.js';

/** How a binding bounds what it holds for its callers. */
export interface Meter {
  /** The request is on disk. */
  taken(): void;
  /** Resolves with the function that gives the room back. */
  roomToRead(bytes: number): Promise<() => void>;
}

export type MeteredCaller = Caller & { meter?: Meter };

/** About the most that a page of tasks holds, or one event. */
const PIECE_BYTES = 16 * 1024 * 1024;

/** By the next turn of the event loop, the binding has counted what it made of the result. */
function releaseSoon(release: (() => void) | undefined): void {
  if (release) setImmediate(release);
}

async function inRoom<T>(caller: MeteredCaller, bytes: number, read: () => Promise<T>): Promise<T> {
  const release = await caller.meter?.roomToRead(bytes);
  return read().finally(() => releaseSoon(release));
}

export function readTaskFor(
  caller: MeteredCaller,
  store: Store,
  record: TaskRecord,
  historyLength?: number,
): Promise<Task> {
  return inRoom(caller, record.logBytes, () => readTask(store, record, { historyLength }));
}

/** As much of a store as a stream or a listing reads. */
function viewOf({ tasks }: Store, changed: Partial<TaskReader>): Store {
  const view: Partial<TaskReader> = {
    get: (taskId) => tasks.get(taskId),
    events: (taskId, range) => tasks.events(taskId, range),
    outline: (record) => tasks.outline(record),
    count: (filter) => tasks.count(filter),
    ...changed,
  };
  return { tasks: view } as Store;
}

/** Runs `list` on a store that waits for room once it knows the tasks of the page. */
export function listFor<T>(
  { meter }: MeteredCaller,
  store: Store,
  list: (store: Store) => Promise<T>,
): Promise<T> {
  let release: (() => void) | undefined;
  const view = viewOf(store, {
    async list(query) {
      const records = await store.tasks.list(query);
      const bytes = records.reduce((sum, { logBytes }) => sum + logBytes, 0);
      release = await meter?.roomToRead(Math.min(bytes, PIECE_BYTES));
      return records;
    },
  });
  return list(view).finally(() => releaseSoon(release));
}

/** The store for one stream. A reader that keeps up waits only for room for what is new. */
export function followedBy(caller: MeteredCaller, store: Store, start: TaskRecord): Store {
  let [latest, readBytes] = [start, 0];
  return viewOf(store, {
    async get(taskId) {
      const record = await store.tasks.get(taskId);
      latest = record ?? latest;
      return record;
    },
    async events(taskId, range) {
      const { logBytes, lastEvent } = latest;
      const isBatch = range.maxBytes !== undefined;
      const bytes = isBatch ? Math.min(logBytes - readBytes, PIECE_BYTES) : logBytes;
      const events = await inRoom(caller, bytes, () => store.tasks.events(taskId, range));
      if (isBatch && events?.at(-1)?.id === lastEvent) readBytes = logBytes;
      return events;
    },
  });
}
