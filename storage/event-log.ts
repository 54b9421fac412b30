/**
 * A row holds a few events of one commit and is keyed by the number of the first. Rows with a
 * milestone are kept apart from the rest, so that an outline is read without the bulk.
 */
import { isMilestone, type NumberedEvent, type TaskEvent } from '../machines/task-log.js';
import type { KeyReader, KeyWriter } from './keyspace.js';
import { keys, prefixes } from './layout.js';
import { decode, lastSegment, missingRow } from './rows.js';
import type { Commit, EventRange, TaskRecord } from './store.js';

/** Only an event that is longer by itself makes a longer row. */
const ROW = { events: 32, characters: 1900 };

export function appendEvents(writer: KeyWriter, { task, events }: Commit): void {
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

interface Row {
  firstId: number;
  events: TaskEvent[];
  characters: number;
}

/** The row that holds an event, which must be there unless the whole task is gone. */
function rowOf(reader: KeyReader, taskId: string, id: number): Row | undefined {
  for (let firstId = id; firstId > Math.max(0, id - ROW.events); firstId--) {
    const key = keys.milestones(taskId, firstId);
    const stored = reader.get(key) ?? reader.get(keys.details(taskId, firstId));
    if (stored === undefined) continue;
    const events = decode(key, stored);
    if (id < firstId + events.length) return { firstId, events, characters: stored.length };
    break;
  }
  if (reader.get(keys.task(taskId)) === undefined) return undefined;
  throw missingRow(`for event ${id} of task ${taskId}`);
}

function numbered({ firstId, events }: Row): NumberedEvent[] {
  return events.map((event, offset) => ({ id: firstId + offset, event }));
}

export function readEvents(
  reader: KeyReader,
  taskId: string,
  { after, through, maxBytes = Infinity }: EventRange,
): NumberedEvent[] | undefined {
  const found: NumberedEvent[] = [];
  for (let [next, bytes] = [after + 1, 0]; next <= through && bytes < maxBytes;) {
    const row = rowOf(reader, taskId, next);
    if (!row) return undefined;
    for (const one of numbered(row).slice(next - row.firstId)) {
      if (next > through || bytes >= maxBytes) break;
      found.push(one);
      next++;
      bytes += row.characters / row.events.length;
    }
  }
  return found;
}

export function readOutline(
  reader: KeyReader,
  { taskId, lastStatus }: TaskRecord,
): NumberedEvent[] | undefined {
  const upToStatus = {
    from: prefixes.milestones(taskId),
    to: keys.milestones(taskId, lastStatus + 1),
  };
  const starts = Array.from(reader.keys(upToStatus), (key) => Number(lastSegment(key)));
  const outline: NumberedEvent[] = [];
  for (const start of [...starts, lastStatus]) {
    if (outline.at(-1)?.id === lastStatus) break;
    const row = rowOf(reader, taskId, start);
    if (!row) return undefined;
    for (const one of numbered(row)) {
      if (one.id === lastStatus || (one.id < lastStatus && isMilestone(one.event)))
        outline.push(one);
    }
  }
  return outline;
}
