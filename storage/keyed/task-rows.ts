/**
 * A task's own rows. A short task has just one: a line with its record and the names of its
 * receipts, and a line with its log, which is added to without being parsed. Once it outgrows that,
 * the row keeps the record, and the rest moves under the task's prefix.
 */
import { isPaused } from '../../machines/protocol/a2a.js';
import type { TaskEvent } from '../../machines/task-log.js';
import { appendEvents, type StoredLog } from './event-log.js';
import {
  type KeyReader,
  type KeyWriter,
  lastSegment,
  mark,
  missingRow,
  under,
  write,
} from './keyspace.js';
import { keys, prefixes } from './layout.js';
import type { Commit, TaskRecord } from '../records.js';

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

/** Format 1 had no revision, and stored a running task as one that was about to run. */
function fromFormat1(record: TaskRecord): TaskRecord {
  const { state, lastEvent, snapshot } = record;
  const { turn } = snapshot.context;
  const value = state === 'TASK_STATE_WORKING' ? { working: 'running' } : snapshot.value;
  const holdsMemo = isPaused(state) || (state === 'TASK_STATE_SUBMITTED' && turn > 1);
  return { ...record, revision: lastEvent, snapshot: { value, context: { turn, holdsMemo } } };
}

export function storedRow(reader: KeyReader, taskId: string): TaskRow | undefined {
  const [head, log] = linesOf(reader, taskId);
  if (head === undefined) return undefined;
  const [record, receipts] = JSON.parse(head) as [TaskRecord, string[]];
  return { record, short: log === undefined ? undefined : { receipts, log } };
}

export function readTask(reader: KeyReader, taskId: string): TaskRow | undefined {
  const row = storedRow(reader, taskId);
  if (!row || Object.hasOwn(row.record, 'revision')) return row;
  return { ...row, record: fromFormat1(row.record) };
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

export function writeRecord(writer: KeyWriter, { record, short }: TaskRow): void {
  const key = keys.task(record.taskId);
  if (short) writer.put(key, `${JSON.stringify([record, short.receipts])}\n${short.log}`);
  else write(writer, key, [record]);
}

function addRows(
  writer: KeyWriter,
  task: TaskRecord,
  events: TaskEvent[],
  receipts: string[],
): void {
  writeRecord(writer, { record: task });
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
  { task, events, input, carry, webhook, steps }: Commit,
  receipts: string[],
): void {
  if (input) write(writer, keys.input(task.taskId), input);
  if (input === null) writer.remove(keys.input(task.taskId));
  const short = stored ? stored.short : { receipts: [], log: '' };
  if (short && task.logBytes <= SHORT_LOG_BYTES && !carry && !webhook && !steps?.length) {
    const log = [short.log, JSON.stringify(events).slice(1, -1)].filter(Boolean).join(',');
    return writeRecord(writer, {
      record: task,
      short: { receipts: short.receipts.concat(receipts), log },
    });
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
  writer.remove(keys.input(taskId));
  if (short) return short.receipts;
  const rows = Array.from(writer.keys(under(prefixes.task(taskId))));
  for (const key of rows) writer.remove(key);
  const namesUnder = (prefix: string): string[] =>
    rows.filter((key) => key.startsWith(prefix)).map(lastSegment);
  for (const name of namesUnder(prefixes.callbacksOfTask(taskId)))
    writer.remove(keys.callback(name));
  return namesUnder(prefixes.receiptsOfTask(taskId));
}
