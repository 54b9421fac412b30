import { stepViewsOf } from '../../../machines/step-view.js';
import { foldTask } from '../../../machines/task-log.js';
import { checkDataFile } from '../data-file/check.js';
import { keys, type SessionRow } from '../../keyed/layout.js';
import { mustRead } from '../../keyed/keyspace.js';
import { isOwed, type TaskRecord } from '../../records.js';
import { mustReadTask } from '../../keyed/task-rows.js';
import { Reading } from './reading.js';

export interface ExportLine {
  type: 'directory' | 'task' | 'session' | 'artifact' | 'receipt' | 'unreadable';
  [field: string]: unknown;
}

async function taskLine(reading: Reading, record: TaskRecord): Promise<ExportLine> {
  const { taskId, principal } = record;
  const webhooks = (await reading.store.outbox.webhooks(taskId)).map((webhook) => ({
    id: webhook.id,
    // Many receivers keep their secret in the path or the query.
    origin: new URL(webhook.url).origin,
    owed: isOwed(webhook, record),
  }));
  const task = foldTask(record, await reading.log(record));
  const memo = (await reading.store.tasks.carry(taskId))?.memo;
  const steps = stepViewsOf(record, await reading.store.tasks.steps(taskId));
  return { type: 'task', principal, task, memo, webhooks, ...(steps.length > 0 && { steps }) };
}

async function* sessionLines(
  reading: Reading,
  name: string,
  row: SessionRow,
): AsyncIterable<ExportLine | undefined> {
  const { store } = reading;
  const session = { principal: row.principal, contextId: row.contextId };
  yield await reading.about(`session ${name}`, async () => {
    const { state } = await store.sessions.checkpoint(row);
    return {
      type: 'session',
      ...session,
      state,
      history: await store.sessions.history(row),
    } as const;
  });
  for (const [id, key] of reading.every((id) => keys.artifact(name, id))) {
    yield await reading.about(`artifact ${id} of session ${name}`, async () => {
      const artifact = mustRead(reading.snapshot, key);
      const base64 = (await store.sessions.payload(row, artifact.id))?.toString('base64');
      return { type: 'artifact', ...session, artifact, base64 } as const;
    });
  }
}

/** Gives nothing in place of a line that cannot be read. */
async function* linesOf(reading: Reading): AsyncIterable<ExportLine | undefined> {
  const { manifest, snapshot } = reading;
  yield { type: 'directory', ...manifest, commit: snapshot.header.commit };
  checkDataFile(snapshot, reading.onDamage);
  for (const [id] of reading.every(keys.task)) {
    yield await reading.about(`task ${id}`, () =>
      taskLine(reading, mustReadTask(snapshot, id).record),
    );
  }
  for await (const [name, row] of reading.sessions()) yield* sessionLines(reading, name, row);
  for (const [name, key] of reading.every(keys.receipt)) {
    yield await reading.about(`receipt ${name}`, async () => {
      return { type: 'receipt', name, ...mustRead(snapshot, key) } as const;
    });
  }
}

/** All that one commit holds and that can be read, then a line for each thing that cannot. */
export async function* exportState(directory: string): AsyncIterable<ExportLine> {
  const problems = new Set<string>();
  const reading = new Reading(directory, ({ message }) => problems.add(message));
  try {
    for await (const line of linesOf(reading)) if (line) yield line;
    for (const problem of problems) yield { type: 'unreadable', problem };
  } finally {
    reading.close();
  }
}
