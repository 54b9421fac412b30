/** What JSON takes in memory once it is parsed. Three bytes of `{},` become sixty. */
import type { TaskRecord } from '../../storage/records.js';
import { jsonBytes } from '../json.js';

/** About what an empty object takes. */
const VALUE_BYTES = 64;

export function weightOf(bytes: number, values: number): number {
  return Math.max(bytes, values * VALUE_BYTES);
}

export function valuesIn(json: unknown): number {
  if (typeof json !== 'object' || json === null) return 1;
  return Object.values(json).reduce((sum: number, item) => sum + valuesIn(item), 1);
}

export function weigh(json: unknown): number {
  return weightOf(jsonBytes(json), valuesIn(json));
}

/** The most that reading the task, or running its turn, brings into memory. */
export function weightOfTask(task: Pick<TaskRecord, 'logBytes' | 'surplusBytes'>): number {
  return task.logBytes + (task.surplusBytes ?? 0);
}
