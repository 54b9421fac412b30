/** Holds the rows that only list or count others against what they list. */
import { TASK_STATES } from '../../../machines/protocol/a2a.js';
import { mustRead, under } from '../../keyed/keyspace.js';
import { keys, placeOf, prefixes, scopes, type SessionRow } from '../../keyed/layout.js';
import { type Shelf, shelfOf, shelvesOf } from '../../keyed/layout.js';
import { listArtifacts } from '../../keyed/session-artifacts.js';
import { idleKeys, ownersOf } from '../../keyed/sessions.js';
import { readSummary, total } from '../../keyed/summaries.js';
import { scopesOf } from '../../keyed/task-index.js';
import { mustReadTask, readTask, receiptsOf, type TaskRow } from '../../keyed/task-rows.js';
import { owesAny, readWebhooks } from '../../keyed/webhooks.js';
import { sessionName } from '../../names.js';
import { deadlineOf } from '../../records.js';
import { insist } from '../../damage.js';
import type { Snapshot } from '../data-file/snapshot.js';
import type { Rows } from './rows.js';

/** How many tasks a scope has on each shelf, going by the tasks' own records. */
type Tally = Partial<Record<Shelf, number>>;

function checkTask(snapshot: Snapshot, row: TaskRow, shelf: Shelf): void {
  const task = row.record;
  const { taskId, seat, wakeAt } = task;
  for (const index of scopesOf(task).map((scope) => scope + shelf)) {
    insist(snapshot.get(index + placeOf(task)) !== undefined, `${index} does not list it`);
  }
  insist(
    wakeAt === undefined || snapshot.get(keys.alarm(wakeAt, taskId)) !== undefined,
    'it would never wake',
  );
  if (seat) {
    const held = mustRead(snapshot, keys.seat(sessionName(task), seat.place));
    insist(
      held.taskId === taskId && held.holds === seat.holds,
      'its session gives it another seat',
    );
  }
  // Without its receipt, a resent message would run again.
  for (const name of receiptsOf(snapshot, row)) {
    const receipt = mustRead(snapshot, keys.receipt(name));
    insist(receipt.taskId === taskId, `its receipt ${name} names another task`);
  }
}

function checkShelves(snapshot: Snapshot, scope: string, tally: Tally): void {
  const { counts } = readSummary(snapshot, scope);
  for (const shelf of shelvesOf(TASK_STATES)) {
    const [stored, counted] = [tally[shelf] ?? 0, counts[shelf] ?? 0];
    insist(
      counted === stored,
      `${stored} ${shelf.slice(0, -1)} task(s) are stored and ${counted} counted`,
    );
  }
  const others = [
    keys.summary(scope),
    prefixes.idleSessions(scope),
    prefixes.idleSessions(scope, true),
  ];
  let listed = 0;
  for (const key of snapshot.keys(under(scope))) {
    if (!others.some((other) => key.startsWith(other))) listed++;
  }
  const stored = Object.values(tally).reduce((sum: number, count = 0) => sum + count, 0);
  insist(listed === stored, `${stored} task(s) are stored and ${listed} listed`);
}

function checkTasks(rows: Rows, format: number): void {
  const { snapshot } = rows;
  const tallies = new Map<string, Tally>([[scopes.everyone, {}]]);
  let seated = 0;
  for (const taskId of rows.names(keys.task)) {
    rows.about(`task ${taskId}`, () => {
      const row = mustReadTask(snapshot, taskId);
      const task = row.record;
      if (task.seat) seated++;
      const shelf = shelfOf(task.state, owesAny(task, readWebhooks(snapshot, taskId)));
      for (const scope of scopesOf(task)) {
        const tally = tallies.get(scope) ?? {};
        tallies.set(scope, { ...tally, [shelf]: (tally[shelf] ?? 0) + 1 });
      }
      checkTask(snapshot, row, shelf);
    });
  }
  rows.about('the queues', () => {
    const seats = snapshot.count(under(prefixes.seats));
    // A format 1 server may have run since a migration was cut short. The next one starts afresh.
    insist(
      seats === seated || format === 1,
      `${seated} task(s) have a seat, and ${seats} are listed`,
    );
  });
  for (const [scope, tally] of tallies) {
    rows.about(`the index ${scope}`, () => checkShelves(snapshot, scope, tally));
  }
}

function checkSession(snapshot: Snapshot, name: string, row: SessionRow): void {
  insist(
    idleKeys(name, row).every((key) => snapshot.get(key) !== undefined),
    'retention would never drop it',
  );
  for (const artifact of listArtifacts(snapshot, name)) {
    const [deadline, { id }] = [deadlineOf(artifact), artifact];
    insist(
      deadline === Infinity ||
        snapshot.get(keys.artifactDeadline(deadline, name, id)) !== undefined,
      `artifact ${id} would never expire`,
    );
  }
}

function checkSessions(rows: Rows): void {
  const { snapshot } = rows;
  const tallies = new Map([[scopes.everyone, 0]]);
  for (const [name, row] of rows.sessions()) {
    for (const scope of ownersOf(row)) tallies.set(scope, (tallies.get(scope) ?? 0) + 1);
    rows.about(`session ${name}`, () => checkSession(snapshot, name, row));
  }
  for (const [scope, stored] of tallies) {
    rows.about(`the sessions of ${scope}`, () => {
      const counted = total(snapshot, scope, ['sessions']);
      insist(counted === stored, `${stored} are stored and ${counted} counted`);
    });
  }
}

function checkReceipts(rows: Rows): void {
  const { snapshot } = rows;
  for (const name of rows.names(keys.receipt)) {
    rows.about(`receipt ${name}`, () => {
      const { taskId } = mustRead(snapshot, keys.receipt(name));
      const task = readTask(snapshot, taskId);
      const isKnown =
        task?.short?.receipts.includes(name) ??
        snapshot.get(prefixes.receiptsOfTask(taskId) + name) !== undefined;
      insist(!task || isKnown, `it would outlive its task ${taskId}`);
    });
  }
  rows.about('the receipts of dropped tasks', () => {
    const listed = snapshot.count(under(prefixes.orphanReceipts));
    const counted = total(snapshot, scopes.everyone, ['orphanReceipts']);
    insist(counted === listed, `${listed} are stored and ${counted} counted`);
  });
}

export function checkIndexes(rows: Rows, format: number): void {
  checkTasks(rows, format);
  checkSessions(rows);
  checkReceipts(rows);
}
