/** What the entries of an export do to tables that began empty. */
import { segment, sessionName } from '../../names.js';
import { type Entry, KINDS } from '../../tools/entries.js';
import { given, NOW, type Query, sql } from '../sql.js';
import { changeArtifacts } from '../tables/session-artifacts.js';
import { appendHistory, insertSessions } from '../tables/sessions.js';
import { appendEvents, appendSteps, insertTasks, putCallbacks } from '../tables/tasks.js';
import { addUsage } from '../tables/usage.js';
import { HAS_QUEUE, UNFINISHED_TASKS } from './check-tables.js';

type Of<Kind> = Extract<Entry, { type: Kind }>;

function putTasks(query: Query, entries: Of<'log'>[]): void {
  const commits = entries.map(({ record: task, events, stepLog: steps, input, carry }) => ({
    task,
    events,
    steps,
    input,
    carry,
  }));
  insertTasks(query, commits);
  appendEvents(query, commits);
  appendSteps(query, commits);
  for (const { record, webhooks } of entries) {
    for (const { delivered, failingSince, abandoned = false, ...target } of webhooks) {
      void query(sql`
        INSERT INTO troupe.webhooks
          (task, name, target, delivered, last_event, failing_since, abandoned)
        VALUES (${segment(record.taskId)}, ${segment(target.id)}, ${JSON.stringify(target)},
          ${delivered}, ${record.lastEvent}, ${failingSince}, ${abandoned})`);
    }
  }
}

/** What follows from their tasks is left to `finish`. */
function putSessions(query: Query, entries: Of<'session'>[]): void {
  const rows = entries.map((entry) => ({
    principal: entry.principal,
    contextId: entry.contextId,
    name: sessionName(entry),
    epoch: entry.epoch,
    owner: null,
    is_vacant: false,
    unfinished_tasks: 0,
    idle_since: entry.idleSince ?? null,
    state: JSON.stringify(entry.state),
    has_state: Object.keys(entry.state).length > 0,
    history_length: entry.history.length,
    history_bytes: entry.historyBytes,
    has_artifacts: entry.artifacts > 0,
  }));
  insertSessions(query, rows);
  const history = entries.flatMap((entry) => {
    const session = sessionName(entry);
    return entry.history.map((item, position) => ({
      session,
      position,
      item: JSON.stringify(item),
    }));
  });
  appendHistory(query, history);
  const gone = entries.flatMap((entry) =>
    entry.goneArtifacts.map(({ id, fate }) => ({ session: sessionName(entry), name: id, fate })),
  );
  void query(sql`
    INSERT INTO troupe.session_artifacts (session, name, fate)
    SELECT * FROM ${given(gone, { session: 'text', name: 'text', fate: 'text' })}`);
}

const PUT: { [Kind in Entry['type']]: (query: Query, entries: Of<Kind>[]) => void } = {
  log: putTasks,
  callback(query, entries) {
    const addresses = entries.map(
      ({ hash, taskId, step, name }) => [hash, { taskId, step, name }] as const,
    );
    putCallbacks(query, new Map(addresses));
  },
  session: putSessions,
  artifact(query, entries) {
    for (const entry of entries) {
      const written = [{ artifact: entry.artifact, payload: Buffer.from(entry.base64, 'base64') }];
      changeArtifacts(query, sessionName(entry), { written, released: [] });
    }
  },
  receipt(query, entries) {
    const rows = entries.map(({ droppedAt, ...receipt }) => ({ ...receipt, at: droppedAt }));
    void query(sql`
      INSERT INTO troupe.receipts
      SELECT * FROM ${given(rows, { name: 'text', taskId: 'text', digest: 'text', at: 'bigint' })}`);
  },
  usage: (query, entries) =>
    addUsage(
      query,
      entries.map(({ usage }) => usage),
    ),
};

function putKind<Kind extends Entry['type']>(query: Query, kind: Kind, batch: Entry[]): void {
  const entries = batch.filter((entry): entry is Of<Kind> => entry.type === kind);
  if (entries.length > 0) PUT[kind](query, entries);
}

export async function putEntries(send: Query, batch: Entry[]): Promise<void> {
  const sent: Promise<unknown>[] = [];
  const query: Query = <Row>(statement: Parameters<Query>[0]) => {
    const rows = send<Row>(statement);
    rows.catch(() => {});
    sent.push(rows);
    return rows;
  };
  for (const kind of KINDS) putKind(query, kind, batch);
  await Promise.all(sent);
}

/** The first replica to start finds the queues as if their owner had stopped. */
export async function finish(query: Query): Promise<void> {
  await query(sql`
    ANALYZE troupe.tasks, troupe.events, troupe.steps, troupe.callbacks, troupe.webhooks,
      troupe.sessions, troupe.history, troupe.session_artifacts, troupe.receipts`);
  await query(sql`
    UPDATE troupe.sessions s
    SET unfinished_tasks = ${UNFINISHED_TASKS}, vacant_since = CASE WHEN ${HAS_QUEUE} THEN ${NOW} END
    WHERE idle_since IS NULL`);
}
