import { isActive, isTerminal, TASK_STATES } from '../../../machines/protocol/a2a.js';
import { sessionName } from '../../names.js';
import { keys, placeOf, prefixes, scopes } from '../../keyed/layout.js';
import { type Shelf, shelfOf, shelvesOf } from '../../keyed/layout.js';
import { mustRead, under } from '../../keyed/keyspace.js';
import type { TaskRecord } from '../../records.js';
import { StoreDamaged } from '../../store.js';
import { readSummary } from '../../keyed/summaries.js';
import { scopesOf } from '../../keyed/task-index.js';
import { mustReadTask, receiptsOf, type TaskRow } from '../../keyed/task-rows.js';
import { owesAny } from '../../keyed/webhooks.js';
import type { Reading } from './reading.js';

/** How many tasks a scope has on each shelf, going by the tasks' own records. */
type Tally = Partial<Record<Shelf, number>>;

export function insist(holds: boolean, complaint: string): void {
  if (!holds) throw new StoreDamaged(complaint);
}

async function checkLog(reading: Reading, task: TaskRecord): Promise<void> {
  const latest = (await reading.log(task)).findLast(({ event }) => 'status' in event);
  const status = latest && 'status' in latest.event ? latest.event.status : undefined;
  insist(
    latest?.id === task.lastStatus &&
      status?.state === task.state &&
      Date.parse(status.timestamp ?? '') === task.statusAt,
    'its record and its log disagree on its status',
  );
  await reading.store.tasks.carry(task.taskId);
  for (const entry of await reading.store.tasks.steps(task.taskId)) {
    if (entry.type !== 'began' || entry.token === undefined || isTerminal(task.state)) continue;
    const { taskId } = (await reading.store.tasks.callback(entry.token)) ?? {};
    insist(taskId === task.taskId, 'one of its callbacks would not reach it');
  }
}

/** Without its seat, the next start would neither run a turn nor fail it. */
async function checkSeat({ snapshot, store, manifest }: Reading, task: TaskRecord): Promise<void> {
  const { taskId, seat, wakeAt } = task;
  if (manifest.format > 1)
    insist(
      (isActive(task.state) && wakeAt === undefined) === !!seat,
      'its state and its seat disagree',
    );
  insist(
    wakeAt === undefined || snapshot.get(keys.alarm(wakeAt, taskId)) !== undefined,
    'it would never wake',
  );
  if (seat) {
    const row = mustRead(snapshot, keys.seat(sessionName(task), seat.place));
    insist(row.taskId === taskId && row.holds === seat.holds, 'its session gives it another seat');
  }
  const hasInput = (await store.tasks.input(taskId)) !== undefined;
  insist(hasInput || task.snapshot.context.input !== 'stored', "its turn's input is missing");
}

/** Without its receipt, a resent message would run again. */
function checkMessages({ snapshot }: Reading, row: TaskRow): void {
  const { taskId } = row.record;
  for (const name of receiptsOf(snapshot, row)) {
    const receipt = mustRead(snapshot, keys.receipt(name));
    insist(receipt.taskId === taskId, `its receipt ${name} names another task`);
  }
}

function checkIndex({ snapshot }: Reading, scope: string, tally: Tally): void {
  const { counts } = readSummary(snapshot, scope);
  for (const shelf of shelvesOf(TASK_STATES)) {
    const [stored, counted] = [tally[shelf] ?? 0, counts[shelf] ?? 0];
    insist(
      counted === stored,
      `${stored} ${shelf.slice(0, -1)} task(s) are stored and ${counted} counted`,
    );
  }
  const shelved = Array.from(snapshot.keys(under(scope))).filter(
    (key) =>
      key !== keys.summary(scope) &&
      ![false, true].some((isSpared) => key.startsWith(prefixes.idleSessions(scope, isSpared))),
  );
  const stored = Object.values(tally).reduce((sum: number, count = 0) => sum + count, 0);
  insist(shelved.length === stored, `${stored} task(s) are stored and ${shelved.length} listed`);
}

/** Holds each task's record against its other rows, and all of them against the indexes. */
export async function checkTasks(
  reading: Reading,
): Promise<{ tasks: number; busySessions: Set<string> }> {
  const { store, snapshot } = reading;
  const owed = new Set(await reading.about('the owed tasks', () => store.outbox.owed()));
  const tallies = new Map<string, Tally>([[scopes.everyone, {}]]);
  const busySessions = new Set<string>();
  let [tasks, seated] = [0, 0];
  for (const [taskId] of reading.every(keys.task)) {
    tasks++;
    await reading.about(`task ${taskId}`, async () => {
      const row = mustReadTask(snapshot, taskId);
      const task = row.record;
      if (!isTerminal(task.state)) busySessions.add(sessionName(task));
      if (task.seat) seated++;
      const owes = owesAny(task, await store.outbox.webhooks(taskId));
      const shelf = shelfOf(task.state, owes);
      for (const scope of scopesOf(task)) {
        const tally = tallies.get(scope) ?? {};
        tallies.set(scope, { ...tally, [shelf]: (tally[shelf] ?? 0) + 1 });
      }
      insist(owed.delete(taskId) === owes, 'its webhooks and the list of owed tasks disagree');
      for (const index of scopesOf(task).map((scope) => scope + shelf)) {
        insist(snapshot.get(index + placeOf(task)) !== undefined, `${index} does not list it`);
      }
      await checkLog(reading, task);
      await checkSeat(reading, task);
      checkMessages(reading, row);
    });
  }
  for (const taskId of owed) {
    reading.onDamage(new StoreDamaged(`task ${taskId} is owed to a webhook, but cannot be found`));
  }
  await reading.about('the queues', async () => {
    const seats = snapshot.count(under(prefixes.seats));
    // A format 1 server may have run since a migration was cut short. The next one starts afresh.
    insist(
      seats === seated || reading.manifest.format === 1,
      `${seated} task(s) have a seat, and ${seats} are listed`,
    );
  });
  for (const [scope, tally] of tallies) {
    await reading.about(`the index ${scope}`, async () => checkIndex(reading, scope, tally));
  }
  return { tasks, busySessions };
}
