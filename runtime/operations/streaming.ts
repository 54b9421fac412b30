import { isTerminal, type StreamResponse, type TaskState } from '../../machines/protocol/a2a.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { foldTask, type NumberedEvent, toStreamResponse } from '../../machines/task-log.js';
import type { TaskRecord } from '../../storage/records.js';
import type { Store } from '../../storage/store.js';
import type { Watch } from '../tasks/feed.js';
import { jsonBytes } from '../json.js';
import { weightOfTask } from '../memory/weight.js';
import { MAX_EVENT_BYTES } from '../turn/outputs.js';
import type { Meter } from './caller.js';
import { eventsOf, inRoom, recordOf, withHistoryLength } from './reading.js';

export interface StreamEvent {
  /** Its number in the task's log. A reader that has it can ask for exactly what came after. */
  id: number;
  response: StreamResponse;
}

/**
 * Read from the store as it is consumed, in batches that are never empty. A reader empties each
 * batch, or it would keep the last one, which may hold a large message, for as long as it waits.
 */
export type TaskStream = AsyncIterable<StreamEvent[]>;

export interface StreamPlan {
  /** The stream carries the events that follow this one. */
  after: number;
  /** Opens with the task as it stood then. */
  snapshot?: { historyLength?: number };
  closesAt: (state: TaskState) => boolean;
}

/** Where a stream reads, and whom it asks for room to. */
interface Source {
  store: Store;
  meter?: Meter;
}

/** What one reader holds in memory at a time, however far behind it is. */
const BATCH_BYTES = 64 * 1024;

/**
 * The opening snapshot, cut to what clients accept in one event. The history goes first. If that
 * is not enough, the artifacts follow as the chunks that made them, each under its own id.
 */
async function* opening(
  source: Source,
  record: TaskRecord,
  { after: id, snapshot }: StreamPlan,
): AsyncGenerator<StreamEvent[], TaskState> {
  const { first, state } = await inRoom(source.meter, weightOfTask(record), () =>
    snapshotAt(source.store, record, id, snapshot?.historyLength),
  );
  yield [first];
  for await (const events of batches(source, record, first.id, id, weightOfTask(record))) {
    const outputs = events.filter(({ event }) => !('status' in event));
    if (outputs.length > 0) yield toStream(record, outputs);
  }
  return state;
}

async function snapshotAt(
  store: Store,
  record: TaskRecord,
  through: number,
  historyLength: number | undefined,
): Promise<{ first: StreamEvent; state: TaskState }> {
  const events = await eventsOf(store, record.taskId, { after: 0, through });
  const task = withHistoryLength(foldTask(record, events), historyLength);
  const isTooLarge = (): boolean => jsonBytes(task) > MAX_EVENT_BYTES;
  let id = through;
  if (isTooLarge()) {
    delete task.history;
    if (task.artifacts && isTooLarge()) {
      delete task.artifacts;
      id = events.findIndex(({ event }) => !('status' in event));
    }
  }
  return { first: { id, response: { task } }, state: task.status.state };
}

/** `weight` is the most that these events can weigh. A batch may be a single one that has it all. */
async function* batches(
  { store, meter }: Source,
  { taskId }: TaskRecord,
  from: number,
  through: number,
  weight: number,
): AsyncGenerator<NumberedEvent[]> {
  for (let after = from; after < through;) {
    const range = { after, through, maxBytes: BATCH_BYTES };
    const events = await inRoom(meter, weight, () => eventsOf(store, taskId, range));
    after += events.length;
    yield events;
  }
}

function toStream(record: TaskRecord, events: NumberedEvent[]): StreamEvent[] {
  return events.map(({ id, event }) => ({ id, response: toStreamResponse(record, event) }));
}

/** Follows a task's log, and closes `watch` when done. `start` was read after the watch began. */
export async function* follow(
  source: Source,
  watch: Watch,
  start: TaskRecord,
  plan: StreamPlan,
): TaskStream {
  try {
    if (plan.snapshot && plan.closesAt(yield* opening(source, start, plan))) return;
    // A reader that keeps up needs room only for what is new.
    for (let [record, sent, sentWeight] = [start, plan.after, 0]; ;) {
      const weight = weightOfTask(record) - sentWeight;
      for await (const events of batches(source, record, sent, record.lastEvent, weight)) {
        const end = events.findIndex(
          ({ event }) => 'status' in event && plan.closesAt(event.status.state),
        );
        yield toStream(record, end === -1 ? events : events.slice(0, end + 1));
        if (end !== -1) return;
      }
      if (isTerminal(record.state)) return;
      [sent, sentWeight] = [record.lastEvent, weightOfTask(record)];
      if (!(await watch.changed())) {
        const { taskId } = record;
        const message = `the server is shutting down; task ${taskId} is kept, so follow it again later`;
        throw new ProtocolError('NOT_ACCEPTING_WORK', message, { taskId });
      }
      record = await recordOf(source.store, record.principal, record.taskId);
    }
  } finally {
    watch.close();
  }
}
