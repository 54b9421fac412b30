import type { EventEmitter } from 'node:events';
import { segment } from '../names.js';
import { NEVER, type StoredSession } from '../records.js';
import type { News } from '../store.js';
import type { DatabaseClock } from './clock.js';
import type { Owned } from './commits.js';
import type { Notice, Notices } from './notices.js';
import { Repeater } from './repeater.js';
import { DEAD, type Roster } from './roster.js';
import type { Shifts } from './shift.js';
import { NOW, type Query, sql } from './sql.js';
import { lettersFor } from './tables/letters.js';
import { type Vacancies, VACANCIES } from './tables/sessions.js';
import { UNSENT } from './tables/webhooks.js';

const POLL_MS = 1000;
const SUPERVISE_MS = 3000;

interface Sighting extends Vacancies {
  now: number;
  others: number;
  dead: string[];
  due: number | null;
  joined: string[];
  hasMail: boolean;
  unsent: string[];
  backlog: [principal: string, tasks: number][] | null;
  revisions: [taskId: string, revision: number][] | null;
}

export interface LookoutHost {
  query: Query;
  news: EventEmitter<News>;
  notices: Notices;
  roster: Roster;
  shifts: Shifts;
  clock: DatabaseClock;
  owned: Owned;
  /** The tasks that are being read. */
  pins: Map<string, number>;
}

/**
 * What this replica knows of the others. One query a second finds all that it needs to know, so
 * notices only make it quicker.
 */
export class Lookout {
  others = 0;
  vacant: Vacancies = { vacancies: 0, hasOrphans: false };
  readonly #host: LookoutHost;
  readonly #polling = new Repeater(POLL_MS, () => this.#look().catch(() => {}));
  readonly #supervising = new Repeater(SUPERVISE_MS, () => this.#supervise().catch(() => {}));
  #backlog = new Map<string, number>();
  #backlogInAll = 0;
  #revisions = new Map<string, number>();
  #dead: string[] = [];

  constructor(host: LookoutHost) {
    this.#host = host;
  }

  /** Those that died before this start are retired by the time that it resolves. */
  async start(): Promise<void> {
    await this.#look();
    if (this.others > 0) await this.#supervise();
    this.#polling.start();
    this.#supervising.start();
  }

  async stop(): Promise<void> {
    await Promise.all([this.#polling.stop(), this.#supervising.stop()]);
  }

  lookNow(): void {
    this.#polling.hurry();
  }

  backlog(principal: string): { all: number; own: number } {
    return { all: this.#backlogInAll, own: this.#backlog.get(segment(principal)) ?? 0 };
  }

  /** Counts a task that this replica has left to another, until the next poll does. */
  addToBacklog(principal: string): void {
    this.#backlog.set(segment(principal), this.backlog(principal).own + 1);
    this.#backlogInAll++;
  }

  /** As far as it can tell without the next poll: these sessions' tasks are counted here now. */
  takeFromBacklog(taken: StoredSession[]): void {
    for (const { principal, queue } of taken) {
      const { own } = this.backlog(principal);
      const count = Math.min(own, queue.length);
      this.#backlog.set(segment(principal), own - count);
      this.#backlogInAll -= count;
    }
  }

  /** Turns a notice, from this replica or another, into news. */
  hear(notice: Notice): void {
    const { news, owned } = this.#host;
    switch (notice[0]) {
      case 'changed':
        return void news.emit('changed', notice[1]);
      case 'joined': {
        const session = owned.get(notice[1]);
        if (session) news.emit('joined', session);
        return;
      }
      case 'mail':
        if (owned.has(notice[1])) news.emit('mail');
        return;
      case 'rehooked':
        return void news.emit('rehooked', notice[1], notice[2]);
      case 'vacant':
        this.vacant.vacancies ||= 1;
        return void news.emit('vacant');
      case 'roster':
        return this.lookNow();
      case 'delivered':
    }
  }

  async #look(): Promise<void> {
    const { shifts, clock, news } = this.#host;
    const pinned = [...this.#host.pins.keys()];
    const seen = await shifts.persist((id) => clock.reading(() => this.#poll(id, pinned)));
    const { vacancies, hasOrphans, backlog, revisions } = seen;
    if (seen.others !== this.others) news.emit('company', seen.others);
    [this.others, this.#dead, this.vacant] = [seen.others, seen.dead, { vacancies, hasOrphans }];
    this.#backlog = new Map(backlog);
    this.#backlogInAll = (backlog ?? []).reduce((sum, [, tasks]) => sum + tasks, 0);
    const earlier = this.#revisions;
    // A task that has been erased is at no revision, and its readers must hear of that too.
    const gone = pinned.map((taskId) => [taskId, 0] as const);
    this.#revisions = new Map([...gone, ...(revisions ?? [])]);
    for (const [taskId, revision] of this.#revisions) {
      if (earlier.get(taskId) !== revision) news.emit('changed', taskId);
    }
    for (const session of seen.joined) this.hear(['joined', session]);
    for (const taskId of seen.unsent) news.emit('owed', taskId);
    if (seen.due !== null && seen.due < NEVER) news.emit('due', seen.due);
    if (seen.hasMail) news.emit('mail');
    if (vacancies > 0) news.emit('vacant');
  }

  async #poll(shiftId: string, pinned: string[]): Promise<Sighting> {
    const [seen] = await this.#host.query<Sighting>(sql`
      WITH loose AS (
        SELECT t.session, t.principal, t.state, s.owner IS NOT DISTINCT FROM ${shiftId} AS is_here
        FROM troupe.tasks t JOIN troupe.sessions s ON s.name = t.session WHERE t.is_loose)
      SELECT vacant.*, ${NOW} AS now,
        (SELECT count(*) FROM troupe.replicas WHERE id <> ${shiftId}) AS others,
        ARRAY (${DEAD})::text[] AS dead,
        (SELECT min(wake_at) FROM troupe.tasks WHERE wake_at IS NOT NULL) AS due,
        ARRAY (SELECT DISTINCT session FROM loose WHERE is_here) AS joined,
        EXISTS (${lettersFor(shiftId)}) AS "hasMail",
        ARRAY (${UNSENT}) AS unsent,
        (SELECT json_agg(json_build_array(principal, count)) FROM (
          SELECT principal, count(*) FROM loose WHERE state = 'submitted' AND NOT is_here
          GROUP BY principal) AS counted) AS backlog,
        (SELECT json_agg(json_build_array(id, revision)) FROM troupe.tasks
         WHERE id = ANY (${pinned.map(segment)})) AS revisions
      FROM (${VACANCIES}) AS vacant`);
    if (!seen) throw new TypeError('an aggregate gave no row');
    return seen;
  }

  async #supervise(): Promise<void> {
    const { roster, notices, shifts } = this.#host;
    if (this.others === 0 || shifts.id === undefined) return;
    await roster.supervise();
    await this.#look();
    if (this.#dead.length === 0) return;
    for (const shiftId of this.#dead) await roster.retire(shiftId, true);
    notices.send([['roster']]);
    await this.#look();
  }
}
