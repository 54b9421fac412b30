/** What the commits that share a transaction do to the tables. */
import { isTerminal } from '../../machines/protocol/a2a.js';
import { receiptsIn, segment, sessionName } from '../names.js';
import type { Bounds, Commit, SessionId } from '../records.js';
import { duplicateOf, overtaken, staleness } from '../refusals.js';
import type { Refusal } from '../store.js';
import type { Headroom } from './headroom.js';
import type { Notice } from './notices.js';
import type { Query } from './sql.js';
import { changeArtifacts, expireInSession } from './tables/session-artifacts.js';
import * as sessions from './tables/sessions.js';
import * as tasks from './tables/tasks.js';
import { addUsage } from './tables/usage.js';
import { noteEvents, putWebhook } from './tables/webhooks.js';

export interface Order {
  commit: Commit;
  bounds: Bounds;
}

export interface Outcome {
  /** For each commit, in order. */
  refusals: (Refusal | undefined)[];
  /** The tasks that are owed to a webhook. */
  owed: string[];
  notices: Notice[];
}

/** A session as the commits so far leave it. */
interface Draft extends sessions.SessionRow, sessions.Queue {
  /** Its ids, if it is not stored yet. */
  new?: SessionId;
  isChanged?: boolean;
}

function newSession({ task: { principal, contextId }, epoch = 0 }: Commit): Draft {
  return {
    new: { principal, contextId },
    name: sessionName({ principal, contextId }),
    epoch,
    owner: null,
    is_vacant: false,
    unfinished_tasks: 0,
    idle_since: null,
    has_state: false,
    history_length: 0,
    history_bytes: 0,
    has_artifacts: false,
    lastPlace: null,
    hasLoose: false,
  };
}

const byKey = <Row>(rows: Row[], keyOf: (row: Row) => string): Map<string, Row> =>
  new Map(rows.map((row) => [keyOf(row), row]));

/**
 * It takes two round trips, however many commits there are: one to lock and read all that they are
 * judged against, and one to write those that were taken. No two may be of one task.
 */
export class Batch {
  readonly #query: Query;
  readonly #shiftId: string;
  readonly #headroom: Headroom;
  readonly #taken: Commit[] = [];
  readonly #history: sessions.HistoryRow[] = [];
  readonly #notices: Notice[] = [];
  #sessions = new Map<string, Draft>();
  #tasks = new Map<string, tasks.TaskStanding>();
  #receipts = new Map<string, string>();

  constructor(query: Query, shiftId: string, headroom: Headroom) {
    this.#query = query;
    this.#shiftId = shiftId;
    this.#headroom = headroom;
  }

  /** `released` names the sessions that this replica is done with. A commit may take one again. */
  async run(released: string[], orders: Order[]): Promise<Outcome> {
    const commits = orders.map(({ commit }) => commit);
    await Promise.all([this.#read(released, commits), this.#headroom.measure(this.#query, orders)]);
    for (const name of released) this.#release(this.#sessions.get(name));
    const refusals = orders.map((order) => this.#judge(order));
    return { refusals, owed: await this.#write(), notices: this.#notices };
  }

  async #read(released: string[], commits: Commit[]): Promise<void> {
    const query = this.#query;
    const names = [...new Set([...released, ...commits.map(({ task }) => sessionName(task))])];
    const ids = commits.map(({ task }) => segment(task.taskId));
    const [rows, queues, standings, receipts] = await Promise.all([
      sessions.lockSessions(query, names),
      sessions.readQueues(query, names),
      tasks.readStandings(query, ids),
      tasks.readReceipts(
        query,
        commits.flatMap(receiptsIn).map(([name]) => name),
      ),
    ]);
    const locked = byKey(rows, ({ name }) => name);
    const drafts = queues.flatMap((queue) => {
      const row = locked.get(queue.name);
      return row ? { ...row, ...queue } : [];
    });
    this.#sessions = byKey(drafts, ({ name }) => name);
    this.#tasks = byKey(standings, ({ id }) => id);
    this.#receipts = receipts;
  }

  #release(session: Draft | undefined): void {
    if (session?.owner !== this.#shiftId) return;
    this.#change(session, { owner: null, is_vacant: session.lastPlace !== null });
    if (session.is_vacant) this.#notices.push(['vacant']);
  }

  #judge({ commit, bounds }: Order): Refusal | undefined {
    const { task } = commit;
    const stored = this.#tasks.get(segment(task.taskId));
    const session = this.#sessions.get(sessionName(task));
    const [earlier] = receiptsIn(commit).flatMap(([name]) => this.#receipts.get(name) ?? []);
    const refusal =
      (earlier === undefined ? undefined : duplicateOf(earlier)) ??
      staleness(commit, stored, session?.epoch) ??
      (session && this.#trespass(commit, stored, session)) ??
      (stored ? undefined : this.#headroom.take(task, bounds, !session));
    if (!refusal) this.#take(commit, stored, session ?? newSession(commit));
    return refusal;
  }

  /** Whether the sender may do this in a session that someone else may own. */
  #trespass(
    { task, epoch }: Commit,
    stored: tasks.TaskStanding | undefined,
    { owner, is_vacant, hasLoose }: Draft,
  ): Refusal | undefined {
    const its = `the session of task ${task.taskId}`;
    if (epoch === undefined) {
      const mayChange = !owner || !stored?.isSeated || (isTerminal(task.state) && stored.hasLetter);
      return mayChange ? undefined : overtaken(`${its} has an owner`);
    }
    if (is_vacant || (owner && owner !== this.#shiftId))
      return overtaken(`${its} has changed hands`);
    const jumpsQueue = hasLoose && task.seat && !stored?.isSeated;
    return jumpsQueue ? overtaken(`${its} has a guest's task ahead of it`) : undefined;
  }

  #take(given: Commit, stored: tasks.TaskStanding | undefined, session: Draft): void {
    this.#sessions.set(session.name, session);
    const commit = this.#seat(given, stored, session);
    const { task, checkpoint } = commit;
    this.#taken.push(commit);
    for (const [name] of receiptsIn(commit)) this.#receipts.set(name, task.taskId);
    const change = (stored ? 0 : 1) - (isTerminal(task.state) ? 1 : 0);
    const unfinished_tasks = session.unfinished_tasks + change;
    const idle_since = unfinished_tasks === 0 ? Math.floor(task.statusAt) : null;
    if (!stored || change !== 0) this.#change(session, { unfinished_tasks, idle_since });
    if (!checkpoint) return;

    const { state, remembered, historyBytes } = checkpoint;
    for (const item of remembered) {
      const position = session.history_length++;
      this.#history.push({ session: session.name, position, item: JSON.stringify(item) });
    }
    this.#change(session, { history_bytes: historyBytes });
    if (!state) return;
    this.#change(session, {
      state: JSON.stringify(state),
      has_state: Object.keys(state).length > 0,
    });
  }

  /** An owner's seat makes it the owner. A guest's goes to the back, and someone is told. */
  #seat(commit: Commit, stored: tasks.TaskStanding | undefined, session: Draft): Commit {
    const { task, epoch } = commit;
    if (!task.seat) return commit;
    if (epoch !== undefined) {
      if (!session.owner) this.#change(session, { owner: this.#shiftId });
      session.lastPlace = Math.max(session.lastPlace ?? 0, task.seat.place);
      return commit;
    }
    if (stored?.isSeated) return commit;
    const place = (session.lastPlace ?? 0) + 1;
    Object.assign(session, { lastPlace: place, hasLoose: true });
    if (!session.owner) this.#change(session, { is_vacant: true });
    this.#notices.push(session.owner ? ['joined', session.name] : ['vacant']);
    return { ...commit, task: { ...task, seat: { place, isLoose: true } } };
  }

  #change(session: Draft, columns: Partial<sessions.SessionRow>): void {
    Object.assign(session, columns, { isChanged: true });
  }

  async #write(): Promise<string[]> {
    const [query, taken] = [this.#query, this.#taken];
    await this.#writeArtifacts();
    const changed = [...this.#sessions.values()].filter(({ isChanged }) => isChanged);
    const standingOf = ({ task }: Commit): tasks.TaskStanding | undefined =>
      this.#tasks.get(segment(task.taskId));
    // First what another replica may have inserted, so that a conflict is found early.
    tasks.addReceipts(query, taken);
    sessions.insertSessions(
      query,
      changed.flatMap((one) => (one.new ? { ...one, ...one.new } : [])),
    );
    sessions.updateSessions(
      query,
      changed.filter((one) => !one.new),
    );
    sessions.appendHistory(query, this.#history);
    tasks.insertTasks(
      query,
      taken.filter((commit) => !standingOf(commit)),
    );
    tasks.updateTasks(query, taken.filter(standingOf));
    tasks.appendEvents(query, taken);
    tasks.appendSteps(query, taken);

    await Promise.all(taken.map((commit) => this.#putWebhook(commit)));
    const isHooked = (commit: Commit): boolean =>
      commit.webhook !== undefined ||
      (commit.events.length > 0 && !!standingOf(commit)?.hasWebhooks);
    const owed = noteEvents(query, taken.filter(isHooked));
    addUsage(
      query,
      taken.flatMap(({ spent = [] }) => spent),
    );
    return owed;
  }

  async #writeArtifacts(): Promise<void> {
    for (const { task, checkpoint } of this.#taken) {
      const session = this.#sessions.get(sessionName(task));
      const isTidied = session?.has_artifacts && (checkpoint || session.idle_since !== null);
      if (!session || !(checkpoint?.artifacts || isTidied)) continue;
      if (checkpoint?.artifacts) changeArtifacts(this.#query, session.name, checkpoint.artifacts);
      const has_artifacts = await expireInSession(this.#query, session.name, task.statusAt);
      this.#change(session, { has_artifacts });
    }
  }

  async #putWebhook({ task: { taskId, lastEvent }, events, webhook }: Commit): Promise<void> {
    if (!webhook) return;
    const isChanged = await putWebhook(this.#query, taskId, webhook, lastEvent - events.length);
    if (isChanged) this.#notices.push(['rehooked', taskId, webhook.id]);
  }
}
