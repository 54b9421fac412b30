import assert from 'node:assert/strict';
import type { Tally } from '../../support/depth.js';
import { stateOf } from '../../support/rpc.js';
import { EMPTY_VIEW, type View, withStatus, withText } from './view.js';

export const PRINCIPALS = ['user:alice', 'user:bob'];
export const STOP_GRACE_MS = 5000;

export interface Bounds {
  maxTasks: number;
  maxTasksPerPrincipal: number;
  maxSessions: number;
}

export interface ModelLimits extends Bounds {
  keepQueued: boolean;
  maxConcurrency: number;
  maxPendingTasks: number;
  maxStreams: number;
  turnTimeoutMs: number;
  pauseTimeoutMs: number;
  dedupeWindowMs: number;
  pushRetryWindowMs: number;
}

export type Ending = 'completed' | 'input_required' | 'auth_required' | 'rejected' | 'failed';

export interface ModelTurn {
  name: string;
  task: ModelTask;
  /** The caller's words. A turn that the host program resumed has none. */
  text?: string;
  /** The run of the server that took it in or, once it is working, that started it. */
  boot: string;
  /** Its place in the order of arrival. */
  place: number;
  workingAt?: number;
  /** A shutdown came between `working` and its start, and it is kept for the next. */
  isParked?: boolean;
  startedAt?: number;
  written: string;
  ending?: Ending;
  /** Its ending reached the disk. */
  endingStored?: boolean;
  abandoned?: boolean;
  returnedAt?: number;
  /** The earliest and the latest moment from which its grace to stop may be counted. */
  cutAt?: number;
  surelyCutAt?: number;
}

/** The run of the server and the sender that made it, and the webhook's lost notes by then. */
interface Post {
  boot: string;
  signal: AbortSignal;
  lostNotes: number;
}

export interface ModelWebhook {
  /** None once it is removed. */
  url?: string;
  /** The last event that its receiver has accepted or has no right to, and that the disk says so of. */
  heard: number;
  noted: number;
  accepted: Map<number, Post>;
  inFlight?: Post;
  /** In a row. */
  failures: number;
  firstFailedAt?: number;
  restingSince?: number;
  /** How often its place could not be stored. */
  lostNotes: number;
  mayGiveUp?: boolean;
  isGivenUp?: boolean;
}

export interface ModelTask {
  id: string;
  principal: string;
  contextId: string;
  session: string;
  state: string;
  /** When its status was decided, and when that reached the disk. */
  statusAt: number;
  storedAt: number;
  /** What is on disk: each event, the task after it, and the number of the write that held it. */
  log: { event: any; view: View; write: number }[];
  turns: ModelTurn[];
  webhooks: Map<string, ModelWebhook>;
  cancelAsked?: boolean;
  writeFailed?: boolean;
  /** When retention dropped it, and the number of the last write by then. */
  droppedAt?: number;
  droppedBy?: number;
  /** The run of the server that stored its latest status. */
  storedBy?: string;
}

export const isActive = ({ state }) => state === 'submitted' || state === 'working';
export const isPaused = ({ state }) => state === 'input_required' || state === 'auth_required';
export const isTerminal = (task) => !isActive(task) && !isPaused(task);
export const turnOf = (task: ModelTask) => task.turns.at(-1)!;

export const isQueued = (task: ModelTask) => task.state === 'submitted' || !!turnOf(task).isParked;

/** The latest turn that returned a pause, if no later one has been given its memo. */
export function unusedPauseOf({ turns }: ModelTask) {
  const last = turns.findLast(({ startedAt }) => startedAt);
  return isPaused({ state: last?.ending }) ? last : undefined;
}

const MAY_FOLLOW = {
  new: ['submitted'],
  submitted: ['working', 'auth_required', 'canceled', 'failed'],
  working: 'working completed input_required auth_required rejected canceled failed'.split(' '),
  input_required: ['submitted', 'canceled', 'failed'],
  auth_required: ['submitted', 'canceled', 'failed'],
};

/**
 * What Troupe promises, in plain data. It is told what callers and agents did, and accepts a
 * commit only if those deeds account for it. A race may go either way; its outcome must be one
 * that somebody asked for.
 */
export class Model {
  readonly tasks = new Map<string, ModelTask>();
  /** The names of each session's committed turns, in order. */
  readonly sessions = new Map<string, { principal: string; contextId: string; turns: string[] }>();
  readonly receipts = new Map<string, { task: ModelTask; text: string }>();
  readonly tally: Tally;
  limits: ModelLimits;
  now = 0;
  writes = 0;
  boot = '';
  stopping = false;
  /** A write has failed, and the server has not been seen to get over it. */
  troubled = false;
  /** When it last was seen to. */
  recoveredAt = 0;

  constructor(limits: ModelLimits, tally: Tally) {
    this.limits = limits;
    this.tally = tally;
  }

  get kept() {
    return [...this.tasks.values()].filter(({ droppedAt }) => droppedAt === undefined);
  }

  /** The turns that this run of the server took in. */
  get turns() {
    return [...this.tasks.values()].flatMap(({ turns }) =>
      turns.filter(({ boot }) => boot === this.boot),
    );
  }

  get running() {
    return this.turns.filter((turn) => turn.startedAt && !turn.returnedAt);
  }

  get pending() {
    return this.kept.filter((task) => isActive(task) && !task.writeFailed);
  }

  /** Whether the task is one that a restart must leave in its queue. */
  keeps(task: ModelTask) {
    return this.limits.keepQueued && isQueued(task);
  }

  /** Whether so many of a shared limit are more than it allows, in all or for one principal. */
  exceeds(limit: number, holders: { principal: string }[]) {
    const heldBy = (name: string) => holders.filter(({ principal }) => principal === name).length;
    return holders.length > limit || PRINCIPALS.some((name) => heldBy(name) > Math.ceil(limit / 2));
  }

  receipt(principal: string, messageId: string) {
    const receipt = this.receipts.get(`${principal} ${messageId}`);
    const lapsesAt = (receipt?.task.droppedAt ?? Infinity) + this.limits.dedupeWindowMs;
    return lapsesAt > this.now ? receipt : undefined;
  }

  committed({ task: { taskId: id, principal, contextId, snapshot }, events }, place: number) {
    const session = `${principal} ${contextId}`;
    const fresh = { id, principal, contextId, session, state: 'new', statusAt: 0, storedAt: 0 };
    const task = this.tasks.get(id) ?? { ...fresh, log: [], turns: [], webhooks: new Map() };
    this.tasks.set(id, task);
    if (!this.sessions.has(session))
      this.sessions.set(session, { principal, contextId, turns: [] });
    for (const event of events) {
      assert(task.state in MAY_FOLLOW, `a terminal record never changes: ${id}`);
      const before = task.log.at(-1)?.view ?? EMPTY_VIEW;
      const view = event.status ? withStatus(before, event) : withText(before, event);
      task.log.push({ event, view, write: this.writes });
      if (event.status) this.#moved(task, event, view, place);
      else this.#wrote(task, view.texts[event.artifactId]!);
    }
    const turn = turnOf(task);
    const isParked = snapshot.value.working === 'queued';
    if (isParked) {
      assert(
        this.limits.keepQueued && this.stopping && !turn.startedAt,
        `${id} is parked for a cause`,
      );
      this.tally.add('parked');
    } else if (turn.isParked && task.state === 'working') {
      turn.workingAt = undefined;
      this.#working(task, turn);
    }
    turn.isParked = isParked;
  }

  writeFailed(taskId?: string) {
    this.troubled = true;
    const task = this.tasks.get(taskId ?? '');
    if (!task) return;
    task.writeFailed = true;
    if (task.state === 'working') turnOf(task).cutAt ??= this.now;
  }

  /** The agent's `run` was called. */
  started({ taskId, text, state, memo }: any): ModelTurn {
    const task = this.tasks.get(taskId);
    assert(task?.state === 'working', `an agent starts only once working is on disk: ${taskId}`);
    const turn = turnOf(task);
    assert(!turn.startedAt && turn.boot === this.boot, `a turn runs at most once: ${turn.name}`);
    assert.equal(text, turn.text ?? '');
    assert.equal(memo, unusedPauseOf(task)?.name, 'a turn has the memo of the last pause');
    assert.deepEqual(
      state.turns ?? [],
      this.sessions.get(task.session)!.turns,
      `a turn starts from exactly the committed turns of its session: ${turn.name}`,
    );

    const isNeighbour = (other: ModelTask) => other.session === task.session;
    const overlapped = this.running.find((other) => isNeighbour(other.task));
    assert(!overlapped, `turns of one context never overlap: ${turn.name}, ${overlapped?.name}`);
    const passed = this.pending.find((t) => isNeighbour(t) && turnOf(t).place < turn.place);
    assert(!passed, `turns of one context run in order: ${turn.name} passed ${passed?.id}`);
    const inSlots = this.running.filter(({ cutAt }) => !this.isPast(cutAt, STOP_GRACE_MS));
    assert(this.hasSlotFor(task, inSlots), '--max-concurrency holds, for all and for each');
    turn.startedAt = this.now;
    return turn;
  }

  /** An eighth of the slots, rounded up, are kept from any one principal, unless there is only one. */
  hasSlotFor({ principal }: ModelTask, inSlots: { task: ModelTask }[]) {
    const share = { 1: 1, 2: 1, 8: 7, 64: 56 }[this.limits.maxConcurrency]!;
    const own = inSlots.filter(({ task }) => task.principal === principal);
    return inSlots.length < this.limits.maxConcurrency && own.length < share;
  }

  /** The agent's `abandon` was called. */
  abandoned(memo: string) {
    const task = this.tasks.get(memo.split('#')[0]!)!;
    const turn = unusedPauseOf(task);
    assert(['failed', 'canceled'].includes(task.state), `only an ended task abandons: ${memo}`);
    assert(
      turn?.name === memo && !turn.abandoned,
      `a memo is taken up or abandoned, once: ${memo}`,
    );
    turn.abandoned = true;
    this.tally.add(`abandoned a pause that was ${turn.endingStored ? 'stored' : 'lost'}`);
  }

  /** A timeout of 0 is none. */
  isPast(since: number | undefined, timeoutMs: number, now = this.now) {
    return since !== undefined && timeoutMs > 0 && since + timeoutMs <= now;
  }

  #wrote(task: ModelTask, text: string) {
    assert.equal(task.state, 'working', 'only a working task has output');
    const { written, name } = turnOf(task);
    assert(written.startsWith(text), `output has no hole or stray: ${name} has "${text}"`);
  }

  #moved(task: ModelTask, event: any, view: View, place: number) {
    const state = stateOf(event);
    assert(MAY_FOLLOW[task.state].includes(state), `${state} cannot follow ${task.state}`);
    const turn = turnOf(task);
    if (state === 'submitted') this.#submitted(task, event.received, place);
    else if (state === 'working') this.#working(task, turn);
    else if (isQueued(task) && state === 'auth_required') this.#askedAgain(task, view);
    else if (state === 'canceled') assert(task.cancelAsked, 'only its owner cancels a task');
    else if (state === 'failed') this.tally.add(`failed: ${this.#causeOfFailure(task, view)}`);
    else this.#ended(turn, state, view);

    if (task.state === 'working' && state !== 'working') turn.cutAt ??= this.now;
    if (state !== 'failed') this.tally.add(`status: ${state}`);
    task.state = state;
    task.storedAt = this.now;
    task.storedBy = this.boot;
    task.statusAt = Date.parse(event.status.timestamp);
  }

  #submitted(task: ModelTask, received: any, place: number) {
    const text = received?.parts[0].text;
    if (received) {
      const { messageId } = received;
      assert(!this.receipt(task.principal, messageId), `a message is taken once: ${messageId}`);
      this.receipts.set(`${task.principal} ${messageId}`, { task, text });
    } else {
      assert.equal(task.state, 'auth_required', 'only auth_required resumes without a message');
    }
    assert(!this.exceeds(this.limits.maxPendingTasks, [...this.pending, task]), 'pending tasks');
    const name = `${task.id}#${task.turns.length + 1}`;
    task.turns.push({ name, task, text, boot: this.boot, place, written: '' });
  }

  #working(task: ModelTask, turn: ModelTurn) {
    if (turn.boot !== this.boot) {
      assert(this.keeps(task), `only a turn that was kept starts after a restart: ${turn.name}`);
      assert(turn.text !== undefined, 'a credential does not outlast its server');
      this.tally.add('kept turn started');
    }
    turn.boot = this.boot;
    turn.workingAt ??= this.now;
  }

  #askedAgain(task: ModelTask, { status }: View) {
    const { text, boot } = turnOf(task);
    const isLost = this.keeps(task) && text === undefined && boot !== this.boot;
    assert(isLost, `a queued task pauses only for a credential that it has lost: ${task.id}`);
    assert.deepEqual(status.message.parts, [{ text: '?' }], 'it asks what it asked before');
    this.tally.add('credential asked for again');
  }

  #ended(turn: ModelTurn, state: string, { texts }: View) {
    assert.equal(state, turn.ending, `a task ends as its agent said: ${turn.name}`);
    turn.endingStored = true;
    if (state === 'rejected') return;
    assert.deepEqual(
      Object.values(texts),
      turn.task.turns.map(({ written }) => written).filter(Boolean),
      `a result holds all that each turn wrote: ${turn.name}`,
    );
    this.sessions.get(turn.task.session)!.turns.push(turn.name);
  }

  #causeOfFailure(task: ModelTask, { metadata, status }: View) {
    const turn = turnOf(task);
    const mark: any = metadata.kedi_interruption;
    if (mark || (isActive(task) && turn.boot !== this.boot && !this.keeps(task))) {
      assert(!this.keeps(task), `--keep-queued spares a queued task: ${task.id}`);
      const truths = [
        ...(turn.startedAt ? [] : ['had not started']),
        // Once working is on disk, a later server cannot know.
        ...(task.state === 'working' ? ['had started'] : []),
      ];
      const { text } = status.message.parts[0];
      assert(
        truths.some((truth) => text.includes(truth)),
        `it says if its agent ran: ${text}`,
      );
      assert(isActive(task), `a restart spares a paused task: ${task.id}`);
      assert(turn.boot !== this.boot || this.stopping, `nothing interrupted ${task.id}`);
      assert.deepEqual([mark?.reason, mark?.previous_boot_id], ['server_interrupted', turn.boot]);
      return turn.boot === this.boot ? 'shutdown' : 'crash';
    }
    const { turnTimeoutMs, pauseTimeoutMs } = this.limits;
    const isStuck = (other: ModelTurn) =>
      other.task.session === task.session &&
      this.isPast(other.cutAt, STOP_GRACE_MS, other.returnedAt);
    if (task.writeFailed) return 'storage';
    if (isPaused(task) && this.isPast(task.statusAt, pauseTimeoutMs)) return 'pause timeout';
    if (isQueued(task) && this.turns.some(isStuck)) return 'stuck session';
    if (task.state === 'working' && turn.ending === 'failed') return 'agent threw';
    if (task.state === 'working' && this.isPast(turn.workingAt, turnTimeoutMs)) return 'timeout';
    return assert.fail(`a task fails only for a cause: ${task.id} was ${task.state}`);
  }
}
