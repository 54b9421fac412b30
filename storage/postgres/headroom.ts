import { ACTIVE_STATES, PAUSED_STATES } from '../../machines/protocol/a2a.js';
import { segment } from '../names.js';
import type { Bounds, Commit, SessionId } from '../records.js';
import { fullAt } from '../refusals.js';
import type { Refusal } from '../store.js';
import { type Query, sql } from './sql.js';
import { inScope, stateNames } from './tables/tasks.js';

const UNFINISHED = stateNames([...ACTIVE_STATES, ...PAUSED_STATES]);

/** A count is renewed when it is this old, since other replicas add to it. */
const FRESH_MS = 5000;
const MOST_SCOPES = 10_000;

/** What retention may not drop in one scope: as last counted, and with what was added since. */
interface InUse {
  tasks: number;
  sessions: number;
  added: number;
  countedAt: number;
  /** How many pins had been set by then. A later one may keep a finished task that was not counted. */
  pinsSeen: number;
}

interface Limit {
  flag: string;
  max: number;
}

/** A principal's scope, or without one everyone's. */
function limitsOf(bounds: Bounds, principal?: string): { tasks: Limit; sessions: Limit } {
  const inAll = { flag: '--max-tasks', max: bounds.maxTasks };
  if (principal === undefined) return { tasks: inAll, sessions: inAll };
  return {
    tasks: { flag: '--max-tasks-per-principal', max: bounds.maxTasksPerPrincipal },
    sessions: { flag: '--max-sessions', max: bounds.maxSessions },
  };
}

/**
 * Whether there can be room for a new task. No row holds a total, since every commit would have to
 * update it. So a replica counts now and then, and again once it has used its share of what was left.
 */
export class Headroom {
  readonly #counts = new Map<string | undefined, InUse>();
  readonly #pins: ReadonlyMap<string, number>;
  readonly #others: () => number;
  readonly #read: Query;
  #pinsSet = 0;

  /** `read` is for the counts that no commit has to wait for. */
  constructor(read: Query, pins: ReadonlyMap<string, number>, others: () => number) {
    this.#read = read;
    this.#pins = pins;
    this.#others = others;
  }

  notePin(): void {
    this.#pinsSet++;
  }

  /** Counts the scopes whose bounds the new tasks among these might reach. */
  async measure(query: Query, orders: { commit: Commit; bounds: Bounds }[]): Promise<void> {
    if (this.#counts.size > MOST_SCOPES) this.#counts.clear();
    const firsts = orders.filter(({ commit }) => commit.task.revision === 1);
    const doubtful = new Set<string | undefined>();
    for (const { commit, bounds } of firsts) {
      for (const scope of [commit.task.principal, undefined]) {
        if (this.#hasShare(scope, bounds, firsts.length)) this.#renewIfOld(scope);
        else doubtful.add(scope);
      }
    }
    await Promise.all(
      [...doubtful].map(async (scope) => this.#counts.set(scope, await this.#count(query, scope))),
    );
  }

  /** Takes room for a task that `measure` was given, or says that there is none. */
  take({ principal }: SessionId, bounds: Bounds, isNewSession: boolean): Refusal | undefined {
    const scopes = [principal, undefined].flatMap((scope) => {
      const inUse = this.#counts.get(scope);
      return inUse ? { inUse, ...limitsOf(bounds, scope) } : [];
    });
    for (const { inUse, tasks, sessions } of scopes) {
      if (inUse.tasks >= tasks.max) return fullAt(tasks.flag, tasks.max);
      if (isNewSession && inUse.sessions >= sessions.max)
        return fullAt(sessions.flag, sessions.max);
    }
    for (const { inUse } of scopes) {
      inUse.added++;
      inUse.tasks++;
      inUse.sessions++;
    }
    return undefined;
  }

  #hasShare(scope: string | undefined, bounds: Bounds, more: number): boolean {
    const inUse = this.#counts.get(scope);
    if (!inUse) return false;
    const { tasks, sessions } = limitsOf(bounds, scope);
    const uncounted = Math.min(this.#pinsSet - inUse.pinsSeen, this.#pins.size);
    const left = Math.min(tasks.max - inUse.tasks - uncounted, sessions.max - inUse.sessions);
    return more + (inUse.added + more) * this.#others() <= left;
  }

  #renewIfOld(scope: string | undefined): void {
    const old = this.#counts.get(scope);
    if (!old || performance.now() - old.countedAt < FRESH_MS) return;
    const addedBefore = old.added;
    old.countedAt = performance.now();
    this.#count(this.#read, scope).then(
      ({ tasks, sessions, pinsSeen }) => {
        const added = old.added - addedBefore;
        Object.assign(old, { tasks: tasks + added, sessions: sessions + added, added, pinsSeen });
      },
      () => this.#counts.delete(scope),
    );
  }

  async #count(query: Query, principal: string | undefined): Promise<InUse> {
    const scope = inScope(principal === undefined ? undefined : { principal });
    const [pinned, pinsSeen] = [Array.from(this.#pins.keys(), segment), this.#pinsSet];
    const [counted] = await query<Pick<InUse, 'tasks' | 'sessions'>>(sql`
      SELECT count(*) + (
        SELECT count(*) FROM troupe.tasks WHERE ${scope} AND state <> ALL (${UNFINISHED})
          AND id = ANY (${pinned} || ARRAY (SELECT task FROM troupe.webhooks WHERE is_owed))
      ) AS tasks, count(DISTINCT session) AS sessions
      FROM troupe.tasks WHERE ${scope} AND state = ANY (${UNFINISHED})`);
    return { tasks: 0, sessions: 0, ...counted, added: 0, countedAt: performance.now(), pinsSeen };
  }
}
