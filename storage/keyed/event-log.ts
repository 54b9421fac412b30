/**
 * Once a log has left its task's row, each of its rows holds a few events of one commit and is keyed
 * by the number of the first. Rows with a milestone are kept apart from the rest, so that an outline
 * is read without the bulk.
 */
import { isMilestone, type NumberedEvent, type TaskEvent } from '../../machines/task-log.js';
import { type KeyReader, type KeyWriter, lastSegment, missingRow } from './keyspace.js';
import { keys, prefixes } from './layout.js';
import type { EventRange, TaskRecord } from '../records.js';

/** Only an event that is longer by itself makes a longer row. */
const ROW = { events: 32, characters: 1900 };

/** The last of the events is the task's latest. */
export function appendEvents(writer: KeyWriter, task: TaskRecord, events: TaskEvent[]): void {
  const firstId = task.lastEvent - events.length + 1;
  let row: string[] = [];
  let [characters, hasMilestone] = [0, false];
  const close = (end: number): void => {
    const key = hasMilestone ? keys.milestones : keys.details;
    writer.put(key(task.taskId, firstId + end - row.length), `[${row.join(',')}]`);
    [row, characters, hasMilestone] = [[], 0, false];
  };
  for (const [index, event] of events.entries()) {
    const json = JSON.stringify(event);
    const isFull = row.length === ROW.events || characters + json.length > ROW.characters;
    if (isFull && row.length > 0) close(index);
    row.push(json);
    characters += json.length;
    hasMilestone ||= isMilestone(event);
  }
  if (row.length > 0) close(events.length);
}

export interface StoredLog {
  taskId: string;
  /** All of a short task's log, as JSON. */
  short?: string;
}

interface Row {
  firstId: number;
  events: TaskEvent[];
  characters: number;
}

/** The last row that starts at this event or before it, if one starts near enough to hold it. */
function rowFrom(
  reader: KeyReader,
  taskId: string,
  id: number,
): [firstId: number, stored?: string] {
  for (let firstId = id; firstId > Math.max(0, id - ROW.events); firstId--) {
    const stored =
      reader.get(keys.milestones(taskId, firstId)) ?? reader.get(keys.details(taskId, firstId));
    if (stored !== undefined) return [firstId, stored];
  }
  return [id];
}

/** The row that holds an event. A short log counts as one. */
function rowOf(reader: KeyReader, { taskId, short }: StoredLog, id: number): Row {
  const [firstId, stored = '[]'] = short ? [1, short] : rowFrom(reader, taskId, id);
  const events = JSON.parse(stored) as TaskEvent[];
  if (id < firstId + events.length) return { firstId, events, characters: stored.length };
  throw missingRow(`for event ${id} of task ${taskId}`);
}

function numbered({ firstId, events }: Row): NumberedEvent[] {
  return events.map((event, offset) => ({ id: firstId + offset, event }));
}

export function readEvents(
  reader: KeyReader,
  log: StoredLog,
  { after, through, maxBytes = Infinity }: EventRange,
): NumberedEvent[] {
  const found: NumberedEvent[] = [];
  for (let [next, bytes] = [after + 1, 0]; next <= through && bytes < maxBytes;) {
    const row = rowOf(reader, log, next);
    for (const one of numbered(row).slice(next - row.firstId)) {
      if (next > through || bytes >= maxBytes) break;
      found.push(one);
      next++;
      bytes += row.characters / row.events.length;
    }
  }
  return found;
}

/** The milestones up to the status with this number, and that status. */
export function readOutline(
  reader: KeyReader,
  log: StoredLog,
  lastStatus: number,
): NumberedEvent[] {
  const { taskId } = log;
  const upToStatus = {
    from: prefixes.milestones(taskId),
    to: keys.milestones(taskId, lastStatus + 1),
  };
  const starts = log.short ? [] : Array.from(reader.keys(upToStatus), lastSegment);
  const outline: NumberedEvent[] = [];
  for (const start of [...starts.map(Number), lastStatus]) {
    if (outline.at(-1)?.id === lastStatus) break;
    for (const one of numbered(rowOf(reader, log, start))) {
      if (one.id === lastStatus || (one.id < lastStatus && isMilestone(one.event)))
        outline.push(one);
    }
  }
  return outline;
}
