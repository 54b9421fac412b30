import { setImmediate } from 'node:timers/promises';
import { stateName, TASK_STATES, type TaskState } from '../../machines/protocol/a2a.js';
import { quote } from '../../machines/protocol/errors.js';
import { invalidParams, taskNotFound } from '../../machines/protocol/protocol-error.js';
import type { TaskFilter, TaskPosition, TaskQuery, TaskRecord } from '../../storage/records.js';
import type { StoreReader } from '../../storage/store.js';
import type { Subject } from './subject.js';
import type { Titles } from './titles.js';
import type { Listing, TaskRow } from './views.js';

const PAGE_SIZE = 50;
const SEARCHED_AT_ONCE = 500;

type Scope = TaskFilter['scope'];

function statesOf(name: string | null): readonly TaskState[] {
  if (!name) return TASK_STATES;
  const state = TASK_STATES.find((known) => stateName(known) === name);
  if (state) return [state];
  const known = TASK_STATES.map(stateName).join(', ');
  throw invalidParams('state', `must be one of ${known}, not ${quote(name)}`);
}

export const spell = ({ statusAt, taskId }: TaskPosition): string => `${statusAt}_${taskId}`;

export function positionOf(query: URLSearchParams, field: string): TaskPosition | undefined {
  const given = query.get(field);
  if (!given) return undefined;
  const [, statusAt, taskId] = /^(\d{1,15})_([\w-]{1,64})$/.exec(given) ?? [];
  if (taskId) return { statusAt: Number(statusAt), taskId };
  throw invalidParams(field, `must be a position that a listing gave, not ${quote(given)}`);
}

/** `bob` is `user:bob`, and the subject `bob` of any issuer of JWTs. */
function isCalled(name: string, principal: string): boolean {
  return principal.slice(principal.indexOf(':') + 1) === name || principal.endsWith(`#${name}`);
}

/** The indexes to read. A context belongs to a principal, so alone it is sought under each. */
async function scopesOf(store: StoreReader, query: URLSearchParams): Promise<Scope[]> {
  const [principal, contextId, ticketRunId] = ['principal', 'context', 'ticketRun'].map(
    (name) => query.get(name)?.trim() || undefined,
  );
  if (ticketRunId && (principal || contextId)) {
    throw invalidParams('ticketRun', 'cannot be combined with a principal or a context');
  }
  if (ticketRunId) return [{ ticketRunId }];
  if (!principal && !contextId) return [undefined];
  const hasTasks = async (scope: Scope): Promise<boolean> =>
    (await store.tasks.count({ scope, states: TASK_STATES })) > 0;
  if (principal && (await hasTasks({ principal }))) return [{ principal, contextId }];
  const scopes: Scope[] = [];
  for (const someone of await store.tasks.principals()) {
    const scope = { principal: someone, contextId };
    if ((!principal || isCalled(principal, someone)) && (await hasTasks(scope))) scopes.push(scope);
  }
  return scopes;
}

async function countsOf(store: StoreReader, scopes: Scope[]): Promise<Listing['counts']> {
  const counts: Listing['counts'] = [];
  for (const state of TASK_STATES) {
    let count = 0;
    for (const scope of scopes) count += await store.tasks.count({ scope, states: [state] });
    counts.push([state, count]);
  }
  return counts;
}

export async function rowOf(titles: Titles, record: TaskRecord): Promise<TaskRow> {
  const { taskId, principal, contextId, state, statusAt } = record;
  return { ...(await titles.nameOf(taskId)), principal, contextId, state, statusAt };
}

/** A page of tasks, the latest to change first. It reads indexes and counters, and scans nothing. */
export async function listingOf(
  store: StoreReader,
  titles: Titles,
  query: URLSearchParams,
): Promise<Listing> {
  const [states, after] = [statesOf(query.get('state')), positionOf(query, 'before')];
  const scopes = await scopesOf(store, query);
  async function beyond(order: TaskQuery['order']): Promise<TaskRecord[]> {
    const heads = await Promise.all(
      scopes.map((scope) =>
        store.tasks.list({ scope, states, after, order, limit: PAGE_SIZE + 1 }),
      ),
    );
    const records = heads
      .flat()
      .toSorted((a, b) => b.statusAt - a.statusAt || (a.taskId < b.taskId ? 1 : -1));
    return order === 'newest' ? records : records.toReversed();
  }
  const records = await beyond('newest');
  // The page before ends with the task at `after` itself.
  const beforeThat = after && (await beyond('oldest'))[PAGE_SIZE - 1];
  const last = records.length > PAGE_SIZE ? records[PAGE_SIZE - 1] : undefined;
  return {
    tasks: await Promise.all(records.slice(0, PAGE_SIZE).map((record) => rowOf(titles, record))),
    counts: await countsOf(store, scopes),
    older: last && spell(last),
    newer: after && (beforeThat ? spell(beforeThat) : ''),
  };
}

/** A row shows only the end of its task's id. No index has that, so this looks from the newest back. */
export async function taskIdEndingIn(subject: Subject, end: string): Promise<string> {
  const query = { states: TASK_STATES, order: 'newest', limit: SEARCHED_AT_ONCE } as const;
  for (let after: TaskPosition | undefined; ; await setImmediate()) {
    const records = await subject.store().tasks.list({ ...query, after });
    const found = records.find(({ taskId }) => taskId.endsWith(end));
    if (found) return found.taskId;
    after = records.at(-1);
    if (!after) throw taskNotFound(end);
  }
}
