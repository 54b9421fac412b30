/**
 * A task's own rows. A short task has just one: a line with its record and the names of its
 * receipts, and a line with its log, which is added to without being parsed. Once it outgrows that,
 * the row keeps the record, and the rest moves under the task's prefix.
 */
import type { TaskEvent } from '../../machines/task-log.js';
import { appendEvents, type StoredLog } from './event-log.js';
import type { KeyReader, KeyWriter } from './keyspace.js';
import { keys, prefixes } from './layout.js';
import { lastSegment, mark, missingRow, under, write } from './rows.js';
import type { Commit, TaskRecord } from '../store.js';

export interface TaskRow {
  record: TaskRecord;
  /** `log` is the events as JSON, joined by commas. */
  short?: { receipts: string[]; log: string };
}

/** With its record, such a log still fits a leaf of LMDB's tree, and is cheap to write again. */
const SHORT_LOG_BYTES = 1200;

function linesOf(reader: KeyReader, taskId: string): string[] {
  return reader.get(keys.task(taskId))?.split('\n') ?? [];
}

export function readTask(reader: KeyReader, taskId: string): TaskRow | undefined {
  const [head, log] = linesOf(reader, taskId);
  if (head === undefined) return undefined;
  const [record, receipts] = JSON.parse(head) as [TaskRecord, string[]];
  return { record, short: log === undefined ? undefined : { receipts, log } };
}

export function mustReadTask(reader: KeyReader, taskId: string): TaskRow {
  const row = readTask(reader, taskId);
  if (row) return row;
  throw missingRow(keys.task(taskId));
}

export function findLog(reader: KeyReader, taskId: string): StoredLog | undefined {
  const [head, log] = linesOf(reader, taskId);
  return head === undefined ? undefined : { taskId, short: log && `[${log}]` };
}

function addRows(
  writer: KeyWriter,
  task: TaskRecord,
  events: TaskEvent[],
  receipts: string[],
): void {
  write(writer, keys.task(task.taskId), [task]);
  appendEvents(writer, task, events);
  for (const name of receipts) mark(writer, prefixes.receiptsOfTask(task.taskId) + name);
}

/** Makes the task one that may have rows under its prefix. */
export function spreadOut(writer: KeyWriter, { record, short }: TaskRow): void {
  if (short) addRows(writer, record, JSON.parse(`[${short.log}]`) as TaskEvent[], short.receipts);
}

/** `receipts` are the names of those that the commit brings. */
export function writeTask(
  writer: KeyWriter,
  stored: TaskRow | undefined,
  { task, events, carry, webhook }: Commit,
  receipts: string[],
): void {
  const short = stored ? stored.short : { receipts: [], log: '' };
  if (short && task.logBytes <= SHORT_LOG_BYTES && !carry && !webhook) {
    const head = JSON.stringify([task, short.receipts.concat(receipts)]);
    const log = (short.log && `${short.log},`) + JSON.stringify(events).slice(1, -1);
    return writer.put(keys.task(task.taskId), `${head}\n${log}`);
  }
  if (stored) spreadOut(writer, stored);
  addRows(writer, task, events, receipts);
  if (carry) write(writer, keys.carry(task.taskId), carry);
}

export function receiptsOf(reader: KeyReader, { record, short }: TaskRow): string[] {
  const rows = under(prefixes.receiptsOfTask(record.taskId));
  return short?.receipts ?? Array.from(reader.keys(rows), lastSegment);
}

/** Returns the names of the task's receipts. */
export function removeTask(writer: KeyWriter, { record: { taskId }, short }: TaskRow): string[] {
  writer.remove(keys.task(taskId));
  if (short) return short.receipts;
  const rows = Array.from(writer.keys(under(prefixes.task(taskId))));
  for (const key of rows) writer.remove(key);
  const receipts = prefixes.receiptsOfTask(taskId);
  return rows.filter((key) => key.startsWith(receipts)).map(lastSegment);
}
