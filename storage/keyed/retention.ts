import { isTerminal, TASK_STATES } from '../../machines/protocol/a2a.js';
import { type Bounds, type SessionId, TASK_BYTES } from '../records.js';
import { fullAt } from '../refusals.js';
import { type Refusal, StoreDamaged } from '../store.js';
import { lastSegment } from './keyspace.js';
import { sessionName } from '../names.js';
import { type Counter, prefixes, scopes, type SessionRow, shelfOf } from './layout.js';
import { orphanReceipts } from './receipts.js';
import { listArtifacts } from './session-artifacts.js';
import { dropSession, listAsIdle } from './sessions.js';
import { ALL_SHELVES } from './summaries.js';
import { scopesOf, unshelve } from './task-index.js';
import { mustReadTask, removeTask, type TaskRow } from './task-rows.js';
import type { Transaction } from './transaction.js';
import { owesAny, readWebhooks } from './webhooks.js';

/** What retention knows besides the rows. */
export interface Keeper {
  /** The tasks that are being read, each with the number of its readers. */
  pins: Map<string, number>;
  now(): number;
  onDamage(damage: StoreDamaged): void;
}

/** A limit on how many things a scope holds, and the way to get back under it. */
interface Bound {
  counters: readonly Counter[];
  max: number;
  flag: string;
  /** Drops one, if there is one that may go. */
  dropOne(): boolean;
}

const DROPPABLE = TASK_STATES.filter(isTerminal).map((state) => shelfOf(state, false));

/** These two read all that dropping will, so that no damage is met half way. */
export function readTaskToDrop(writer: Transaction, taskId: string): TaskRow {
  const row = mustReadTask(writer, taskId);
  if (!row.short) readWebhooks(writer, taskId);
  for (const scope of scopesOf(row.record)) writer.summaries.of(scope);
  return row;
}

export function readSessionToDrop(writer: Transaction, session: string): SessionRow | undefined {
  const row = writer.summaries.of(scopes.session(session)).session;
  if (row?.hasArtifacts) listArtifacts(writer, session);
  return row;
}

export function dropTask(writer: Transaction, row: TaskRow, bounds: Bounds, keeper: Keeper): void {
  const task = row.record;
  unshelve(writer, {
    task,
    isOwed: !row.short && owesAny(task, readWebhooks(writer, task.taskId)),
  });
  orphanReceipts(writer, removeTask(writer, row), keeper.now(), bounds.maxOrphanReceipts);
}

/**
 * Retention in one scope. A task or session that cannot be read cannot be taken out of its indexes
 * either. It stays for `verify` to find and counts as dropped, so it takes no sound one's place.
 */
class Pruning {
  /** The size of the logs of the tasks that it has dropped. */
  logBytes = 0;
  readonly #writer: Transaction;
  readonly #scope: string;
  readonly #bounds: Bounds;
  readonly #keeper: Keeper;
  readonly #damaged = new Set<string>();

  constructor(writer: Transaction, scope: string, bounds: Bounds, keeper: Keeper) {
    this.#writer = writer;
    this.#scope = scope;
    this.#bounds = bounds;
    this.#keeper = keeper;
  }

  get tasks(): Bound {
    const { maxTasks, maxTasksPerPrincipal } = this.#bounds;
    const inAll = this.#scope === scopes.everyone;
    return {
      counters: ALL_SHELVES,
      max: inAll ? maxTasks : maxTasksPerPrincipal,
      flag: inAll ? '--max-tasks' : '--max-tasks-per-principal',
      dropOne: () => this.#dropEarliestFinished(),
    };
  }

  get sessions(): Bound {
    const { maxTasks, maxSessions } = this.#bounds;
    const inAll = this.#scope === scopes.everyone;
    return {
      counters: ['sessions'],
      max: inAll ? maxTasks : maxSessions,
      flag: inAll ? '--max-tasks' : '--max-sessions',
      dropOne: () => this.dropLongestIdle(false) || this.dropLongestIdle(true),
    };
  }

  excess({ counters, max }: Bound): number {
    return this.#writer.summaries.total(this.#scope, counters) - max;
  }

  #dropEarliestFinished(): boolean {
    const [writer, scope] = [this.#writer, this.#scope];
    const mayGo = (key: string): boolean =>
      !this.#keeper.pins.has(lastSegment(key)) && !this.#damaged.has(lastSegment(key));
    const { counts } = writer.summaries.of(scope);
    const [earliest] = DROPPABLE.filter((shelf) => counts[shelf])
      .flatMap((shelf) => writer.first(scope + shelf, mayGo)?.slice((scope + shelf).length) ?? [])
      .sort();
    if (earliest === undefined) return false;
    const row = this.#readable(lastSegment(earliest), (taskId) => readTaskToDrop(writer, taskId));
    if (!row) return true;
    this.logBytes += row.record.logBytes;
    dropTask(writer, row, this.#bounds, this.#keeper);
    return true;
  }

  /** `isSpared` chooses between the sessions that keep something and the rest. */
  dropLongestIdle(isSpared: boolean): boolean {
    const writer = this.#writer;
    const mayGo = (key: string): boolean => !this.#damaged.has(lastSegment(key));
    for (;;) {
      const idle = writer.first(prefixes.idleSessions(this.#scope, isSpared), mayGo);
      if (idle === undefined) return false;
      const session = lastSegment(idle);
      const row = this.#readable(session, () => readSessionToDrop(writer, session));
      if (this.#damaged.has(session)) return true;
      if (row?.hasCheckpoint && !isSpared) {
        listAsIdle(writer, session, row.idleSince);
        continue;
      }
      if (row?.hasCheckpoint)
        writer.forgotten.push({ principal: row.principal, contextId: row.contextId });
      dropSession(writer, session);
      return true;
    }
  }

  #readable<T>(name: string, read: (name: string) => T): T | undefined {
    try {
      return read(name);
    } catch (error) {
      if (!(error instanceof StoreDamaged)) throw error;
      this.#damaged.add(name);
      this.#keeper.onDamage(error);
      return undefined;
    }
  }
}

/** Makes room for one more task, and for its session if that is new. If it cannot, it says why. */
export function makeRoom(
  writer: Transaction,
  session: SessionId,
  bounds: Bounds,
  keeper: Keeper,
): Refusal | undefined {
  const isNewSession = !writer.summaries.of(scopes.session(sessionName(session))).session;
  // The principal's own bound goes first: what it frees counts for everyone too.
  for (const scope of [scopes.principal(session.principal), scopes.everyone]) {
    const pruning = new Pruning(writer, scope, bounds, keeper);
    for (const bound of isNewSession ? [pruning.tasks, pruning.sessions] : [pruning.tasks]) {
      for (let excess = pruning.excess(bound); excess >= 0; excess--) {
        if (!bound.dropOne()) return fullAt(bound.flag, bound.max);
      }
    }
  }
  return undefined;
}

/**
 * Drops up to `limit` things that exceed the bounds of these scopes, taken in order. Returns the
 * scopes that may still have some, so that a long trim never goes over the same ones again. A principal
 * that it must leave over a bound is added to `crowded`.
 */
export function dropExcess(
  writer: Transaction,
  among: string[],
  bounds: Bounds,
  keeper: Keeper,
  limit: number,
  crowded: Set<string>,
): string[] {
  let dropped = 0;
  for (const [index, scope] of among.entries()) {
    const pruning = new Pruning(writer, scope, bounds, keeper);
    for (const bound of [pruning.tasks, pruning.sessions]) {
      for (let excess = pruning.excess(bound); excess > 0; excess--) {
        const { edits } = writer;
        if (!bound.dropOne()) break;
        if (writer.edits > edits && ++dropped === limit) return among.slice(index);
      }
      if (scope !== scopes.everyone && pruning.excess(bound) > 0) crowded.add(scope);
    }
  }
  return [];
}

/** Frees about so many bytes, in at most `limit` tasks. Says whether anything went. */
export function shed(
  writer: Transaction,
  bytes: number,
  bounds: Bounds,
  keeper: Keeper,
  limit: number,
): boolean {
  const pruning = new Pruning(writer, scopes.everyone, bounds, keeper);
  const { edits } = writer;
  for (let count = 0; count < limit && pruning.logBytes + count * TASK_BYTES < bytes; count++) {
    const dropped = [pruning.tasks.dropOne(), pruning.dropLongestIdle(false)];
    if (!dropped.includes(true)) break;
  }
  return writer.edits > edits;
}
