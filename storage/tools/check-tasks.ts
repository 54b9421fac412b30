import { isTerminal, stateName, TASK_STATES, type TaskState } from '../../machines/a2a.js';
import { keys, prefixes, scopeName } from '../layout.js';
import { droppableKeys } from '../retention.js';
import { lastSegment, mustRead, under } from '../rows.js';
import { isOwed, StoreDamaged, type StoreReader, type TaskFilter } from '../store.js';
import type { TaskPosition, TaskRecord } from '../store.js';
import type { Reading } from './reading.js';

const PAGE_SIZE = 1000;

type Scope = TaskFilter['scope'];

/** How many tasks a scope has in each state, going by the tasks' own records. */
interface Tally {
  scope: Scope;
  tasks: Partial<Record<TaskState, number>>;
}

export function insist(holds: boolean, complaint: string): void {
  if (!holds) throw new StoreDamaged(complaint);
}

function scopesOf({ principal, contextId, ticketRunId }: TaskRecord): Scope[] {
  const scopes = [undefined, { principal }, { principal, contextId }];
  return ticketRunId === undefined ? scopes : [...scopes, { ticketRunId }];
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
  await reading.store.carry(task.taskId);
}

/** Without its receipt, a resent message would run again. */
function checkMessages({ snapshot }: Reading, { taskId }: TaskRecord): void {
  for (const key of snapshot.keys(under(prefixes.receiptsOfTask(taskId)))) {
    const name = lastSegment(key);
    const receipt = mustRead(snapshot, keys.receipt(name));
    insist(receipt.taskId === taskId, `its receipt ${name} names another task`);
  }
}

/** Takes the task out of `owed`, so that what is left there belongs to no task. */
async function checkFiling(reading: Reading, task: TaskRecord, owed: Set<string>): Promise<void> {
  const webhooks = await reading.store.webhooks(task.taskId);
  const owes = webhooks.some((webhook) => isOwed(webhook, task));
  insist(owed.delete(task.taskId) === owes, 'its webhooks and the list of owed tasks disagree');
  const mayGo = isTerminal(task.state) && !owes;
  insist(
    droppableKeys(task).every((key) => (reading.snapshot.get(key) !== undefined) === mayGo),
    mayGo ? 'retention would never drop it' : 'retention could drop it too soon',
  );
}

async function countListed(store: StoreReader, scope: Scope, state: TaskState): Promise<number> {
  const query = { scope, states: [state], order: 'oldest', limit: PAGE_SIZE } as const;
  const name = scopeName(scope);
  let [count, after]: [number, TaskPosition | undefined] = [0, undefined];
  for (;;) {
    const page: TaskRecord[] = await store.listTasks({ ...query, after });
    for (const task of page) {
      const isInOrder =
        !after ||
        task.statusAt > after.statusAt ||
        (task.statusAt === after.statusAt && task.taskId > after.taskId);
      const belongs = task.state === state && scopesOf(task).map(scopeName).includes(name);
      insist(isInOrder && belongs, `task ${task.taskId} is listed in the wrong place`);
      after = task;
    }
    count += page.length;
    if (page.length < PAGE_SIZE) return count;
  }
}

async function checkIndex(store: StoreReader, { scope, tasks }: Tally): Promise<void> {
  for (const state of TASK_STATES) {
    const stored = tasks[state] ?? 0;
    const counted = await store.countTasks({ scope, states: [state] });
    const listed = await countListed(store, scope, state);
    insist(
      counted === stored && listed === stored,
      `${stored} ${stateName(state)} task(s) are stored, ${listed} listed and ${counted} counted`,
    );
  }
}

/** Holds each task's record against its other rows, and all of them against the indexes. */
export async function checkTasks(
  reading: Reading,
): Promise<{ tasks: number; busySessions: Set<string> }> {
  const { store, snapshot } = reading;
  const owed = new Set(await reading.about('the owed tasks', () => store.owedTasks()));
  const tallies = new Map<string, Tally>([[scopeName(undefined), { scope: undefined, tasks: {} }]]);
  const busySessions = new Set<string>();
  let tasks = 0;
  for (const [taskId, key] of reading.every(keys.task)) {
    tasks++;
    await reading.about(`task ${taskId}`, async () => {
      const task = mustRead(snapshot, key);
      for (const scope of scopesOf(task)) {
        const tally = tallies.get(scopeName(scope)) ?? { scope, tasks: {} };
        tally.tasks[task.state] = (tally.tasks[task.state] ?? 0) + 1;
        tallies.set(scopeName(scope), tally);
      }
      if (!isTerminal(task.state)) busySessions.add(scopeName(task));
      await checkFiling(reading, task, owed);
      await checkLog(reading, task);
      checkMessages(reading, task);
    });
  }
  for (const taskId of owed) {
    reading.onDamage(new StoreDamaged(`task ${taskId} is owed to a webhook, but cannot be found`));
  }
  for (const tally of tallies.values()) {
    const whose = tally.scope ? JSON.stringify(tally.scope) : 'all tasks';
    await reading.about(`the index of ${whose}`, () => checkIndex(store, tally));
  }
  return { tasks, busySessions };
}
