import { isMilestone, type NumberedEvent } from '../machines/task-log.js';
import type { KeyReader, KeyWriter } from './keyspace.js';
import { keys, prefixes } from './layout.js';
import { decode, lastSegment, missingRow, under, write } from './rows.js';
import type { Commit, EventRange, TaskRecord } from './store.js';

export function appendEvents(writer: KeyWriter, { task, events }: Commit): void {
  let id = task.lastEvent - events.length;
  for (const event of events) {
    const key = isMilestone(event) ? keys.milestone : keys.detail;
    write(writer, key(task.taskId, ++id), event);
  }
}

/** Reads the numbered events, which must all be there unless the whole task is gone. */
function readEach(
  reader: KeyReader,
  taskId: string,
  ids: Iterable<number>,
  maxBytes = Infinity,
): NumberedEvent[] | undefined {
  const events: NumberedEvent[] = [];
  let bytes = 0;
  for (const id of ids) {
    const key = keys.detail(taskId, id);
    const stored = reader.get(key) ?? reader.get(keys.milestone(taskId, id));
    if (stored === undefined) {
      if (reader.get(keys.task(taskId)) === undefined) return undefined;
      throw missingRow(key);
    }
    events.push({ id, event: decode(key, stored) });
    bytes += stored.length;
    if (bytes >= maxBytes) break;
  }
  return events;
}

function* numbers({ after, through }: EventRange): Iterable<number> {
  for (let id = after + 1; id <= through; id++) yield id;
}

export function readEvents(
  reader: KeyReader,
  taskId: string,
  range: EventRange,
): NumberedEvent[] | undefined {
  return readEach(reader, taskId, numbers(range), range.maxBytes);
}

export function readOutline(
  reader: KeyReader,
  { taskId, lastStatus }: TaskRecord,
): NumberedEvent[] | undefined {
  const earlier = { ...under(prefixes.milestones(taskId)), to: keys.milestone(taskId, lastStatus) };
  const ids = Array.from(reader.keys(earlier), (key) => Number(lastSegment(key)));
  return readEach(reader, taskId, [...ids, lastStatus]);
}
