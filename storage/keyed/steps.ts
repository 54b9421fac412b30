/** A task's step log is a row for each commit that added to it. Its callbacks and its alarm are indexed. */
import type { StepEntry } from '../../machines/step-log.js';
import type { CallbackAddress, Commit, TaskRecord, Waiter } from '../records.js';
import {
  type KeyReader,
  type KeyWriter,
  lastSegment,
  mark,
  mustRead,
  under,
  write,
} from './keyspace.js';
import { callbackName } from '../names.js';
import { keys, prefixes } from './layout.js';

export function readSteps(reader: KeyReader, taskId: string): StepEntry[] {
  const rows = Array.from(reader.keys(under(prefixes.steps(taskId))));
  return rows.flatMap((key) => mustRead<StepEntry[]>(reader, key));
}

export function putCallback(writer: KeyWriter, name: string, address: CallbackAddress): void {
  // A retry takes the token over, and dropping the failed task must then leave it be.
  const earlier = writer.get(keys.callback(name)) && mustRead(writer, keys.callback(name));
  if (earlier) writer.remove(prefixes.callbacksOfTask(earlier.taskId) + name);
  write(writer, keys.callback(name), address);
  mark(writer, prefixes.callbacksOfTask(address.taskId) + name);
}

export function appendSteps(writer: KeyWriter, { task, steps = [] }: Commit): void {
  const { taskId, revision } = task;
  if (steps.length > 0) write(writer, keys.steps(taskId, revision), steps);
  for (const entry of steps) {
    if (entry.type !== 'began' || entry.token === undefined) continue;
    putCallback(writer, callbackName(entry.token), { taskId, step: entry.step, name: entry.name });
  }
}

export function resetAlarm(
  writer: KeyWriter,
  before: TaskRecord | undefined,
  task: TaskRecord,
): void {
  const [was, is] = [before?.wakeAt, task.wakeAt];
  if (was === is) return;
  if (was !== undefined) writer.remove(keys.alarm(was, task.taskId));
  if (is !== undefined) mark(writer, keys.alarm(is, task.taskId));
}

export function findWaiters(reader: KeyReader, after: Waiter | undefined, limit: number): Waiter[] {
  const range = { ...under(prefixes.alarms), limit };
  if (after) range.from = `${keys.alarm(after.wakeAt, after.taskId)}!`;
  return Array.from(reader.keys(range), (key) => ({
    taskId: lastSegment(key),
    wakeAt: Number.parseInt(key.slice(prefixes.alarms.length), 10),
  }));
}
