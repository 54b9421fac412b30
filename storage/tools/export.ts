import { stepViewsOf } from '../../machines/step-view.js';
import { foldTask } from '../../machines/task-log.js';
import { FORMAT } from '../home.js';
import { sessionName } from '../names.js';
import { isOwed, type TaskRecord } from '../records.js';
import { inBatches } from './batches.js';
import { type Entry, KINDS, type LogEntry, sessionBytes, type SessionHead } from './entries.js';
import { type Line, sumOf, Tally, type TaskLine } from './lines.js';
import { withoutSecrets } from './secrets.js';
import { insist } from '../damage.js';
import type { Reading, Source } from './site.js';

/** Nothing stands in place of a line that cannot be read. */
type Lines = AsyncIterable<Line | undefined>;

async function taskLines(reading: Reading, record: TaskRecord): Promise<[TaskLine, LogEntry]> {
  const { tasks, outbox } = reading.store;
  const { taskId, principal } = record;
  const [log, stepLog, input, carry, webhooks] = await Promise.all([
    reading.log(record),
    tasks.steps(taskId),
    tasks.input(taskId),
    tasks.carry(taskId),
    outbox.webhooks(taskId),
  ]);
  const steps = stepViewsOf(record, stepLog);
  const shown = webhooks.map((webhook) => ({
    id: webhook.id,
    // Many receivers keep their secret in the path or the query.
    origin: new URL(webhook.url).origin,
    owed: isOwed(webhook, record),
  }));
  const task = foldTask(record, log);
  const events = log.map(({ event }) => event);
  return [
    {
      type: 'task',
      principal,
      task,
      memo: carry?.memo,
      webhooks: shown,
      ...(steps.length > 0 && { steps }),
    },
    { type: 'log', record, events, stepLog, input, carry, webhooks },
  ];
}

async function* allTasks(reading: Reading): Lines {
  for await (const batch of inBatches(reading.tasks(), ({ logBytes }) => logBytes)) {
    const read = batch.map((record) =>
      reading.about(`task ${record.taskId}`, () => taskLines(reading, record)),
    );
    yield* (await Promise.all(read)).flat();
  }
}

async function sessionLine(reading: Reading, head: SessionHead): Promise<Line> {
  const { sessions } = reading.store;
  const [{ state }, history, ids] = await Promise.all([
    sessions.checkpoint(head),
    sessions.history(head),
    reading.artifactIds(head),
  ]);
  const goneArtifacts = [];
  for (const id of ids) {
    const fate = await reading.about(artifactName(head, id), () => sessions.artifact(head, id));
    if (typeof fate === 'string') goneArtifacts.push({ id, fate });
  }
  const artifacts = ids.length - goneArtifacts.length;
  return { type: 'session', ...head, state, history, artifacts, goneArtifacts };
}

async function* allSessions(reading: Reading): Lines {
  for await (const batch of inBatches(reading.sessions(), sessionBytes)) {
    const read = batch.map((head) =>
      reading.about(`session ${sessionName(head)}`, () => sessionLine(reading, head)),
    );
    yield* await Promise.all(read);
  }
}

const artifactName = (head: SessionHead, id: string): string =>
  `artifact ${id} of session ${sessionName(head)}`;

async function artifactLine(
  { store: { sessions } }: Reading,
  head: SessionHead,
  id: string,
): Promise<Line | undefined> {
  const artifact = await sessions.artifact(head, id);
  if (typeof artifact !== 'object') return undefined;
  const payload = await sessions.payload(head, id);
  insist(payload !== undefined, 'its payload is missing');
  const { principal, contextId } = head;
  return { type: 'artifact', principal, contextId, artifact, base64: payload.toString('base64') };
}

async function* allArtifacts(reading: Reading): Lines {
  for await (const batch of inBatches(reading.sessions())) {
    const ids = await Promise.all(batch.map((head) => reading.artifactIds(head)));
    for (const [index, head] of batch.entries()) {
      for (const id of ids[index] ?? []) {
        yield await reading.about(artifactName(head, id), () => artifactLine(reading, head, id));
      }
    }
  }
}

async function* allUsage(reading: Reading): Lines {
  const all = await reading.about('the usage', () => reading.store.usage.list({}));
  for (const usage of all ?? []) yield { type: 'usage', usage };
}

const LINES: Record<Entry['type'], (reading: Reading) => Lines> = {
  log: allTasks,
  callback: (reading) => reading.callbacks(),
  session: allSessions,
  artifact: allArtifacts,
  receipt: (reading) => reading.receipts(),
  usage: allUsage,
};

function summed(line: Line, tally?: Tally): string {
  const json = JSON.stringify(line);
  const sum = sumOf(json);
  tally?.add(sum);
  return `${json.slice(0, -1)},"sum":"${sum}"}`;
}

async function* jsonOf(
  reading: Reading,
  hasSecrets: boolean,
  problems: Set<string>,
): AsyncIterable<string> {
  const { manifest, extent } = reading;
  const commit = extent?.commit;
  yield summed({ type: 'directory', ...manifest, commit, exportFormat: FORMAT, hasSecrets });
  reading.checkFile();
  const tally = new Tally();
  for (const kind of KINDS) {
    for await (const line of LINES[kind](reading)) {
      if (line)
        yield summed(line.type === 'log' && !hasSecrets ? withoutSecrets(line) : line, tally);
    }
  }
  if (problems.size === 0) yield summed(tally.lastLine);
  for (const problem of problems) yield JSON.stringify({ type: 'unreadable', problem });
}

/**
 * Gives `write` all that one state of the store holds and that can be read, as lines of JSON, and
 * then a line for each thing that cannot. Says how many of those there are.
 */
export async function exportState(
  source: Source,
  { withSecrets }: { withSecrets: boolean },
  write: (lines: AsyncIterable<string>, reading: Reading) => Promise<void>,
): Promise<number> {
  const problems = new Set<string>();
  await source.read(
    ({ message }) => problems.add(message),
    (reading) => write(jsonOf(reading, withSecrets, problems), reading),
  );
  return problems.size;
}
