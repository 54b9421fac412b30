import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { PAUSED_STATES } from '../../machines/protocol/a2a.js';
import { segment, sessionName } from '../names.js';
import { pinsIn } from '../pins.js';
import { type Letter, NEVER, type Room, type StoredSession } from '../records.js';
import type { News, Outbox, Replicas, Sessions, Store, Tasks, Upkeep } from '../store.js';
import type { UsageBook } from '../store.js';
import type { Address } from './address.js';
import type { Order, Outcome } from './batch.js';
import type { DatabaseClock } from './clock.js';
import { Commits, type Owned } from './commits.js';
import { Connections } from './connections.js';
import { Headroom } from './headroom.js';
import { Lookout } from './lookout.js';
import { type Notice, Notices } from './notices.js';
import { BATCH, Retention, usedBytes } from './retention.js';
import { REPLICA_NAME, Roster } from './roster.js';
import { lock } from './schema.js';
import { Shifts } from './shift.js';
import type { Query } from './sql.js';
import { discardLetter, lettersFor, postLetter } from './tables/letters.js';
import { expireAnywhere } from './tables/session-artifacts.js';
import { clearSessions, sessionReader, sessionsElsewhere, takeOver } from './tables/sessions.js';
import { findPositions, findWaiters, forgetReceipts, taskReader } from './tables/tasks.js';
import { addUsage, usageReader } from './tables/usage.js';
import * as webhooks from './tables/webhooks.js';
import { Writer } from './writer.js';

/** A replica has nine connections at most. */
const POOLS = {
  shared: { size: 6, timeoutMs: 60_000 },
  writer: { size: 1, timeoutMs: 60_000 },
  pulse: { size: 1, timeoutMs: 2500 },
  listener: { size: 1, timeoutMs: 5000 },
};

/** How long the owner of a session gets to take a letter, before its sender goes on. */
const DELIVERY_MS = 1500;

/** The `Store` on PostgreSQL, as one replica has it. */
export class PostgresStore implements Store {
  readonly news = new EventEmitter<News>();
  readonly tasks: Tasks;
  readonly sessions: Sessions;
  readonly outbox: Outbox;
  readonly usage: UsageBook;
  readonly upkeep: Upkeep;
  readonly replicas: Replicas;
  readonly #pools: Record<keyof typeof POOLS, Connections>;
  readonly #roster: Roster;
  readonly #shifts: Shifts;
  readonly #writer: Writer;
  readonly #headroom: Headroom;
  readonly #commits: Commits;
  readonly #notices: Notices;
  readonly #lookout: Lookout;
  readonly #retention: Retention;
  readonly #owned: Owned = new Map();
  readonly #pins = new Map<string, number>();
  /** By the id of the letter that each waits for. */
  readonly #senders = new Map<string, AbortController>();
  #closing?: Promise<void>;

  /** `now` is the time that retention goes by. */
  constructor(address: Address, clock: DatabaseClock, now = (): number => clock.now()) {
    const { news } = this;
    const [owned, pins, query] = [this.#owned, this.#pins, this.read];
    const pools = (this.#pools = {
      shared: new Connections(address, POOLS.shared),
      writer: new Connections(address, POOLS.writer),
      pulse: new Connections(address, POOLS.pulse),
      listener: new Connections(address, POOLS.listener),
    });
    const roster = (this.#roster = new Roster(pools.shared, pools.pulse));
    const shifts = (this.#shifts = new Shifts(roster, {
      away: (isAway, reason) => news.emit('away', isAway, reason),
      ousted: () => this.#ousted(),
      began: () => this.#tell([['roster']]),
    }));
    const notices = (this.#notices = new Notices(pools.shared, pools.listener));
    this.#lookout = new Lookout({
      query: pools.shared.query,
      news,
      notices,
      roster,
      shifts,
      clock,
      owned,
      pins,
    });
    const others = (): number => this.#lookout.others;
    const writer = (this.#writer = new Writer(pools.writer, shifts));
    const headroom = (this.#headroom = new Headroom(query, pins, others));
    this.#commits = new Commits({
      writer,
      headroom,
      owned,
      landed: (...all) => this.#landed(...all),
    });
    this.#retention = new Retention({
      lock: lock(address, 'retention'),
      write: (work) => this.write(work),
      forgot: (session) => news.emit('forgot', session),
      now,
      pinned: () => Array.from(pins.keys(), segment),
      others,
    });

    this.tasks = { ...taskReader(query), commit: (...order) => this.#commits.add(...order) };
    this.sessions = {
      ...sessionReader(query, () => shifts.id),
      takeOver: (room) => this.#takeOver(room),
      release: (session, epoch) => this.#commits.release(session, epoch),
      clear: () => this.write(clearSessions),
    };
    this.outbox = this.#outboxOf();
    this.usage = {
      ...usageReader(query),
      add: (usage) => writer.run(async (send) => addUsage(send, [usage])),
    };
    this.upkeep = this.#upkeepOf();
    this.replicas = this.#replicasOf();
  }

  /** Joins the roster. The tables must be there. */
  async start(): Promise<void> {
    await this.#roster.open();
    await this.#shifts.start();
    await this.#lookout.start();
    const onGap = (): void => this.#lookout.lookNow();
    void this.#notices.listen((notice) => this.#hear(notice), onGap);
    this.#notices.send([['roster']]);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  /** Each of these two is tried until it is answered, so a write must be safe to repeat. */
  get read(): Query {
    return (statement) => this.#shifts.persist(() => this.#pools.shared.query(statement));
  }

  write<T>(work: (query: Query, shiftId: string) => Promise<T> | T): Promise<T> {
    return this.#shifts.persist((id) => this.#pools.shared.transact((query) => work(query, id)));
  }

  async #close(): Promise<void> {
    await this.#commits.settled();
    await this.#writer.settled();
    const stopped = Promise.all([this.#retention.stop(), this.#lookout.stop()]);
    const hasRetired = await this.#shifts.stop();
    if (hasRetired) this.#notices.send([['roster']]);
    else this.#pools.shared.cut();
    await Promise.all([stopped, this.#notices.close(), this.#roster.close()]);
    await Promise.all(Object.values(this.#pools).map((pool) => pool.close()));
  }

  #ousted(): void {
    this.news.emit('ousted');
    this.#commits.abandon();
    for (const pool of [this.#pools.shared, this.#pools.writer, this.#pools.listener]) pool.cut();
  }

  #hear(notice: Notice): void {
    if (notice[0] === 'delivered') this.#senders.get(notice[1])?.abort();
    else this.#lookout.hear(notice);
  }

  /** Tells this replica and the others. */
  #tell(notices: Notice[]): void {
    for (const notice of notices) this.#hear(notice);
    this.#tellOthers(notices);
  }

  #tellOthers(notices: Notice[]): void {
    if (this.#lookout.others > 0) this.#notices.send(notices);
  }

  #landed(taken: Order[], { owed, notices }: Outcome): void {
    const { news } = this;
    for (const { commit, bounds } of taken) {
      const { taskId, principal, revision, state, wakeAt = NEVER } = commit.task;
      if (revision === 1) this.#retention.noteNewTask(principal, bounds);
      if (commit.epoch === undefined && state === 'TASK_STATE_SUBMITTED') {
        this.#lookout.addToBacklog(principal);
      }
      news.emit('changed', taskId, commit.events.length === 0);
      if (commit.events.length > 0) this.#tellOthers([['changed', taskId]]);
      if (wakeAt < NEVER) news.emit('due', wakeAt);
    }
    for (const taskId of owed) news.emit('owed', taskId);
    // Whoever replaces a webhook tells its own replica's sender.
    for (const notice of notices) if (notice[0] !== 'rehooked') this.#hear(notice);
    this.#tellOthers(notices);
  }

  async #takeOver(room?: Room): Promise<StoredSession[]> {
    const lookout = this.#lookout;
    const wish = lookout.others > 0 ? room : undefined;
    if (wish?.slots === 0 && !lookout.vacant.hasOrphans) return [];
    const { taken, left } = await this.#writer.run((query, id) => takeOver(query, id, wish));
    if (left) lookout.vacant = left;
    for (const { principal, contextId, epoch } of taken) {
      this.#owned.set(sessionName({ principal, contextId }), { principal, contextId, epoch });
    }
    lookout.takeFromBacklog(taken);
    return taken;
  }

  #outboxOf(): Outbox {
    return {
      ...webhooks.outboxReader(this.read),
      put: async (taskId, target) => {
        const isChanged = await this.write(async (query) => {
          const after = await webhooks.lockTask(query, taskId);
          return after === undefined
            ? undefined
            : webhooks.putWebhook(query, taskId, target, after);
        });
        if (isChanged) this.#tellOthers([['rehooked', taskId, target.id]]);
        return isChanged !== undefined;
      },
      remove: async (taskId, webhookId) => {
        const hasTask = await this.write((query) =>
          webhooks.removeWebhook(query, taskId, webhookId),
        );
        this.#tellOthers([['rehooked', taskId, webhookId]]);
        return hasTask;
      },
      take: (...key) =>
        this.write((query, shiftId) => webhooks.takeWebhook(query, shiftId, ...key)),
      advance: (taskId, ...change) =>
        this.write((query, shiftId) => webhooks.advanceWebhook(query, shiftId, taskId, change)),
    };
  }

  #upkeepOf(): Upkeep {
    const inBatches = async (cleanUp: (query: Query) => Promise<number>): Promise<void> => {
      while ((await this.write(cleanUp)) === BATCH);
    };
    const pins = pinsIn(this.#pins);
    return {
      ...pins,
      pin: (taskId) => {
        pins.pin(taskId);
        this.#headroom.notePin();
      },
      pauses: (page) =>
        findPositions(this.read, { ...page, states: PAUSED_STATES, order: 'oldest' }),
      waiters: ({ after, limit }) => findWaiters(this.read, after, limit),
      trim: (bounds) => this.#retention.trim(bounds),
      erase: (what) => this.#retention.erase(what),
      usedBytes: () => usedBytes(this.read),
      shed: (bytes) => this.#retention.shed(bytes),
      expireArtifacts: (now) => inBatches((query) => expireAnywhere(query, now, BATCH)),
      forgetReceipts: (droppedBy) => inBatches((query) => forgetReceipts(query, droppedBy, BATCH)),
      probe: () => this.#writer.run(async () => {}),
    };
  }

  #replicasOf(): Replicas {
    const lookout = this.#lookout;
    return {
      name: REPLICA_NAME,
      others: () => lookout.others,
      sessions: (limit) => sessionsElsewhere(this.read, this.#shifts.id, limit),
      vacancies: () => lookout.vacant.vacancies,
      backlog: (principal) => lookout.backlog(principal),
      forward: (letter) => this.#forward(letter),
      letters: async () => {
        const rows = await this.#shifts.persist((shiftId) =>
          this.#pools.shared.query<{ letter: Letter }>(lettersFor(shiftId)),
        );
        return rows.map(({ letter }) => letter);
      },
      discard: async (letter) => {
        await this.write((query) => discardLetter(query, letter));
        this.#tell([['delivered', letter.id]]);
      },
    };
  }

  async #forward(letter: Letter): Promise<boolean> {
    const delivered = new AbortController();
    this.#senders.set(letter.id, delivered);
    try {
      const session = await this.write((query) => postLetter(query, letter));
      if (session === undefined) return false;
      this.#tell([['mail', session]]);
      await sleep(DELIVERY_MS, undefined, { signal: delivered.signal }).catch(() => {});
      return true;
    } finally {
      this.#senders.delete(letter.id);
    }
  }
}
