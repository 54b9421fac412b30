/** What must hold between the records of any store. */
import { hash } from 'node:crypto';
import { isActive, isTerminal } from '../../machines/protocol/a2a.js';
import { sessionName } from '../names.js';
import { isOwed, type TaskRecord } from '../records.js';
import { StoreDamaged } from '../store.js';
import { inBatches } from './batches.js';
import { type CallbackEntry, type ReceiptEntry, sessionBytes } from './entries.js';
import type { SessionHead } from './entries.js';
import { insist } from '../damage.js';
import type { Reading, Source } from './site.js';

export interface Verdict {
  sound: boolean;
  /** What was gone through. Left out when the store is too damaged for that. */
  checked?: {
    commit?: number;
    records?: number;
    tasks: number;
    sessions: number;
    receipts: number;
  };
  problemCount: number;
  /** The first of them. */
  problems: string[];
}

const PROBLEMS_LISTED = 100;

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
async function checkTurn({ store }: Reading, task: TaskRecord): Promise<void> {
  const { taskId, state, seat, wakeAt, snapshot } = task;
  insist((isActive(state) && wakeAt === undefined) === !!seat, 'its state and its seat disagree');
  const hasInput = (await store.tasks.input(taskId)) !== undefined;
  insist(hasInput || snapshot.context.input !== 'stored', "its turn's input is missing");
}

async function checkContents({ store: { sessions } }: Reading, head: SessionHead): Promise<void> {
  await sessions.checkpoint(head);
  await sessions.history(head);
  for (const { id, bytes, sha256 } of await sessions.artifacts(head)) {
    const payload = await sessions.payload(head, id);
    insist(
      payload?.length === bytes && hash('sha256', payload) === sha256,
      `the payload of artifact ${id} does not match its hash`,
    );
  }
}

async function checkCallback({ store }: Reading, { taskId }: CallbackEntry): Promise<void> {
  insist((await store.tasks.get(taskId)) !== undefined, `its task ${taskId} is missing`);
}

/** A receipt has its task, or is listed to be forgotten. */
async function checkReceipt({ store }: Reading, receipt: ReceiptEntry): Promise<void> {
  const { taskId, droppedAt } = receipt;
  const hasTask = (await store.tasks.get(taskId)) !== undefined;
  if (droppedAt === undefined) insist(hasTask, `its task ${taskId} is missing`);
  else insist(!hasTask, `it would be forgotten before its task ${taskId}`);
}

async function checkRecords(reading: Reading): Promise<Verdict['checked']> {
  const { store, onDamage } = reading;
  /** Says how many there were. */
  async function each<T>(
    batches: AsyncIterable<T[]>,
    nameOf: (item: T) => string,
    check: (reading: Reading, item: T) => Promise<void>,
  ): Promise<number> {
    let count = 0;
    for await (const batch of batches) {
      await Promise.all(batch.map((one) => reading.about(nameOf(one), () => check(reading, one))));
      count += batch.length;
    }
    return count;
  }

  const owed = new Set(await reading.about('the owed tasks', () => store.outbox.owed()));
  const busy = new Set<string>();
  const tasks = await each(
    inBatches(reading.tasks(), ({ logBytes }) => logBytes),
    ({ taskId }) => `task ${taskId}`,
    async (_, task) => {
      if (!isTerminal(task.state)) busy.add(sessionName(task));
      const owes = (await store.outbox.webhooks(task.taskId)).some((one) => isOwed(one, task));
      insist(owed.delete(task.taskId) === owes, 'its webhooks and the list of owed tasks disagree');
      await checkLog(reading, task);
      await checkTurn(reading, task);
    },
  );
  for (const taskId of owed) {
    onDamage(new StoreDamaged(`task ${taskId} is owed to a webhook, but cannot be found`));
  }
  const sessions = await each(
    inBatches(reading.sessions(), sessionBytes),
    (head) => `session ${sessionName(head)}`,
    (_, head) => {
      insist(
        busy.delete(sessionName(head)) === (head.idleSince === undefined),
        'its record and its tasks disagree on whether it is idle',
      );
      return checkContents(reading, head);
    },
  );
  for (const name of busy) {
    onDamage(new StoreDamaged(`session ${name} has an unfinished task, but no record`));
  }
  await each(inBatches(reading.callbacks()), ({ hash }) => `callback ${hash}`, checkCallback);
  const receipts = await each(
    inBatches(reading.receipts()),
    ({ name }) => `receipt ${name}`,
    checkReceipt,
  );
  return { ...reading.extent, tasks, sessions, receipts };
}

/** Checks the file, if there is one, and then that the records agree with each other. */
export async function verify(source: Source): Promise<Verdict> {
  const problems = new Set<string>();
  let checked: Verdict['checked'];
  try {
    checked = await source.read(
      ({ message }) => problems.add(message),
      async (reading) => {
        reading.checkFile();
        const counts = await checkRecords(reading);
        await reading.checkIndexes();
        return counts;
      },
    );
  } catch (error) {
    if (!(error instanceof StoreDamaged)) throw error;
    problems.add(error.message);
  }
  const listed = [...problems].slice(0, PROBLEMS_LISTED);
  return { sound: problems.size === 0, checked, problemCount: problems.size, problems: listed };
}
