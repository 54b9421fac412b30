import { isTerminal, TASK_STATES } from '../../machines/protocol/a2a.js';
import { type Counter, prefixes, scopes, shelfOf, shelvesOf } from './layout.js';
import { orphanReceipts } from './receipts.js';
import { lastSegment } from './rows.js';
import { dropSession } from './sessions.js';
import { NoRoom, type Retention } from '../store.js';
import { unshelve } from './task-index.js';
import { mustReadTask, removeTask } from './task-rows.js';
import type { Transaction } from './transaction.js';

/** A limit on how many things a scope holds, and the way to get back under it. */
interface Bound {
  counters: readonly Counter[];
  max: number;
  flag: string;
  /** Drops one, if there is one that may go. */
  dropOne(writer: Transaction, scope: string, retention: Retention): boolean;
}

const ALL_SHELVES = shelvesOf(TASK_STATES);
const DROPPABLE = TASK_STATES.filter(isTerminal).map((state) => shelfOf(state, false));

function dropEarliestFinished(writer: Transaction, scope: string, retention: Retention): boolean {
  const mayGo = (key: string): boolean => !retention.isNeeded(lastSegment(key));
  const { counts } = writer.summaries.of(scope);
  let earliest: string | undefined;
  for (const shelf of DROPPABLE.filter((one) => counts[one])) {
    const place = writer.first(scope + shelf, mayGo)?.slice(scope.length + shelf.length);
    if (place !== undefined && (earliest === undefined || place < earliest)) earliest = place;
  }
  if (earliest === undefined) return false;
  const row = mustReadTask(writer, lastSegment(earliest));
  unshelve(writer, row.record, false);
  orphanReceipts(writer, removeTask(writer, row), retention);
  return true;
}

function dropLongestIdle(writer: Transaction, scope: string): boolean {
  const idle = writer.first(prefixes.idleSessions(scope));
  if (idle !== undefined) dropSession(writer, lastSegment(idle));
  return idle !== undefined;
}

function boundsOf(scope: string, retention: Retention): [tasks: Bound, sessions: Bound] {
  const inAll = scope === scopes.everyone;
  return [
    {
      counters: ALL_SHELVES,
      max: inAll ? retention.maxTasks : retention.maxTasksPerPrincipal,
      flag: inAll ? '--max-tasks' : '--max-tasks-per-principal',
      dropOne: dropEarliestFinished,
    },
    {
      counters: ['sessions'],
      max: inAll ? retention.maxTasks : retention.maxSessions,
      flag: inAll ? '--max-tasks' : '--max-sessions',
      dropOne: dropLongestIdle,
    },
  ];
}

/** Makes room for one more task in this session, and for the session if it is new. */
export function makeRoom(
  writer: Transaction,
  principal: string,
  session: string,
  retention: Retention,
): void {
  const isNewSession = !writer.summaries.of(scopes.session(session)).session;
  // The principal's own bound goes first: what it frees counts for everyone too.
  for (const scope of [scopes.principal(principal), scopes.everyone]) {
    const [tasks, sessions] = boundsOf(scope, retention);
    for (const bound of isNewSession ? [tasks, sessions] : [tasks]) {
      for (let held = writer.summaries.total(scope, bound.counters); held >= bound.max; held--) {
        if (bound.dropOne(writer, scope, retention)) continue;
        throw new NoRoom(
          `${bound.flag} (${bound.max}) is reached and everything kept is still in use; ` +
            'finish or cancel a task, then try again',
        );
      }
    }
  }
}

/**
 * Drops up to `limit` things that exceed the bounds of these scopes, taken in order. Returns the
 * scopes that may still have some, so that a long trim never goes over the same ones again.
 */
export function dropExcess(
  writer: Transaction,
  among: string[],
  retention: Retention,
  limit: number,
): string[] {
  let dropped = 0;
  for (const [index, scope] of among.entries()) {
    for (const bound of boundsOf(scope, retention)) {
      let excess = writer.summaries.total(scope, bound.counters) - bound.max;
      while (excess-- > 0 && bound.dropOne(writer, scope, retention)) {
        if (++dropped === limit) return among.slice(index);
      }
    }
  }
  return [];
}
