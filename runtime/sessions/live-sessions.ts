import { getHeapStatistics } from 'node:v8';
import { type Actor, type AnyActorRef, createActor } from 'xstate';
import { sessionChart, type SessionEffect } from '../../machines/session.js';
import { say, type TaskChartEvent } from '../../machines/task-terms.js';
import type { Room, Seat, SessionId, StoredSession } from '../../storage/records.js';
import { Lanes } from '../lanes.js';
import type { Activity, SessionActivity } from '../operator.js';
import type { Services } from '../services/services.js';
import { Slots, type Ticket } from './slots.js';

/** A task, as its session sees it. */
export interface Member {
  readonly identity: { taskId: string };
  readonly weight: number;
  readonly isSeated: boolean;
  send(event: TaskChartEvent): void;
}

interface SessionHost extends Services {
  slots: Slots;
  /** The agents that were told to stop and have not. */
  stopping: Set<Promise<void>>;
  /** The highest place in any queue. */
  lastPlace: number;
}

/** The tasks that run may weigh this much of the heap. The rest is for their agents and the callers. */
const SHARE_OF_HEAP = 1 / 4;

const keyOf = ({ principal, contextId }: SessionId): string =>
  JSON.stringify([principal, contextId]);

/** A session while it has an actor. It carries out what the chart decides. */
export class LiveSession implements Ticket {
  readonly principal: string;
  readonly contextId: string;
  readonly actor: Actor<typeof sessionChart>;
  holdsSlot = false;
  readonly #host: SessionHost;
  readonly #members = new Map<string, { task: Member; place: number }>();
  /** Those that are yet to be welcomed. */
  readonly #restoredWith: Set<string>;
  readonly #onDropped: () => void;
  #users = 0;

  constructor(host: SessionHost, stored: StoredSession, onDropped: () => void) {
    const { newId, clock, inspect } = host;
    this.principal = stored.principal;
    this.contextId = stored.contextId;
    this.#host = host;
    this.#onDropped = onDropped;
    const { state, epoch, holder, queue } = stored;
    const input = { state, epoch, holder, queue };
    this.actor = createActor(sessionChart, { id: `session ${newId()}`, input, clock, inspect });
    this.actor.on('*', (effect) => this.#carryOut(effect));
    this.actor.start();
    this.#restoredWith = new Set(this.queue);
    this.actor.subscribe(() => this.#dropIfUnused());
  }

  get epoch(): number {
    return this.actor.getSnapshot().context.epoch;
  }

  /** The ids of the tasks that wait, first in first. */
  get queue(): string[] {
    return this.actor.getSnapshot().context.queue;
  }

  /** That of the task that is first in line. */
  get weight(): number {
    return this.#members.get(this.queue[0] ?? '')?.task.weight ?? 0;
  }

  /** Whether its next turn would have to wait here, and another replica might start it sooner. */
  get isBetterElsewhere(): boolean {
    const { store, slots } = this.#host;
    if (store.replicas.others() === 0 || !this.actor.getSnapshot().matches('idle')) return false;
    return !slots.hasOneFor(this.principal) || store.replicas.vacancies() > 0;
  }

  /** Until each has been welcomed, a place given here might be ahead of theirs. */
  get awaitsTasks(): boolean {
    return this.#restoredWith.size > 0;
  }

  /** Keeps the actor until `release`, so that nothing is restored over a commit in flight. */
  retain(): this {
    this.#users++;
    return this;
  }

  release(): void {
    this.#users--;
    this.#dropIfUnused();
  }

  enqueue(task: Member): void {
    const { taskId } = task.identity;
    this.#members.set(taskId, { task, place: ++this.#host.lastPlace });
    this.actor.send({ type: 'enqueue', taskId });
  }

  /**
   * For a task that is stored with a seat: one that the session was restored with, or a guest's.
   * `greet` is called once the task has that seat here, and before its turn can come.
   */
  welcome<T>(task: Member, { place }: Seat, greet: () => T): T {
    const { taskId } = task.identity;
    this.#members.set(taskId, { task, place });
    this.#host.lastPlace = Math.max(this.#host.lastPlace, place);
    const greeted = greet();
    if (!this.#restoredWith.delete(taskId)) this.actor.send({ type: 'enqueue', taskId });
    return greeted;
  }

  /** For a task that the session was restored with, and that will have no actor. */
  forget(taskId: string): void {
    if (!this.#restoredWith.delete(taskId)) return;
    this.actor.send({ type: 'ended', taskId, stillRunning: false });
  }

  /** Not a task that is on its way out: a guest may have seated that one again. */
  knows(taskId: string): boolean {
    return this.#members.get(taskId)?.task.isSeated === true || this.#restoredWith.has(taskId);
  }

  /** For whoever restored it, in place of `release`. */
  recovered(): void {
    this.actor.send({ type: 'recovered' });
    this.release();
  }

  /** This task's part of the snapshot, for its commit to carry. */
  seatOf(taskId: string): Seat | undefined {
    const member = this.#members.get(taskId);
    const holds = this.actor.getSnapshot().context.holder === taskId || undefined;
    return member && { place: member.place, holds };
  }

  /** The task's last commit has settled. The session moves on once its agent has returned too. */
  leave(taskId: string, running: Promise<void> | undefined): void {
    if (!this.#members.delete(taskId)) return;
    this.actor.send({ type: 'ended', taskId, stillRunning: running !== undefined });
    // The next in line may be lighter than the one that waited.
    if (this.actor.getSnapshot().matches('waiting')) this.#host.slots.request(this);
    if (!running) return;
    const { stopping } = this.#host;
    stopping.add(running);
    void running.then(() => stopping.delete(running) && this.actor.send({ type: 'returned' }));
  }

  granted(): void {
    this.actor.send({ type: 'slotGranted' });
  }

  activity(): SessionActivity[] {
    const { value: state, context } = this.actor.getSnapshot();
    if (state === 'idle') return [];
    const { principal, contextId } = this;
    return [{ principal, contextId, state, holder: context.holder, queue: context.queue }];
  }

  #dropIfUnused(): void {
    if (this.#users > 0 || !this.actor.getSnapshot().matches('idle')) return;
    this.actor.stop();
    this.#onDropped();
  }

  #carryOut(effect: SessionEffect): void {
    switch (effect.type) {
      case 'requestSlot':
        return this.#host.slots.request(this);
      case 'releaseSlot':
        return this.#host.slots.release(this);
      case 'startTask':
        return this.#members.get(effect.taskId)?.task.send({ type: 'start' });
      case 'failTask': {
        const note = say(
          `The agent of task ${effect.stuckTaskId} was told to stop but still runs, ` +
            'and it holds this context. Try again later, or use another context.',
        );
        return this.#members.get(effect.taskId)?.task.send({ type: 'abort', note });
      }
    }
  }
}

/** The sessions that have an actor. An idle one has none, unless one of its tasks has. */
export class LiveSessions {
  readonly #host: SessionHost;
  readonly #sessions = new Map<string, LiveSession>();
  readonly #opening = new Lanes(1);

  constructor(services: Services) {
    const maxWeight = getHeapStatistics().heap_size_limit * SHARE_OF_HEAP;
    const slots = new Slots(services.limits.maxConcurrency, services.severalPrincipals, maxWeight);
    this.#host = { ...services, slots, stopping: new Set(), lastPlace: 0 };
  }

  get room(): Room {
    return this.#host.slots.room;
  }

  /** Calls `listener` whenever a slot is given back that nobody here waits for. */
  onRoom(listener: () => void): void {
    this.#host.slots.onSpare = listener;
  }

  find(id: SessionId): LiveSession | undefined {
    return this.#sessions.get(keyOf(id));
  }

  /**
   * The session's actor, restored from the store if need be. The caller must `release` it. There is
   * none for a session that is another server's, or that has a queue and is yet to be taken over.
   */
  open(id: SessionId): Promise<LiveSession | undefined> {
    return this.#opening.run(keyOf(id), async () => {
      const stored = this.find(id) ? undefined : await this.#host.store.sessions.get(id);
      const isFree = stored?.state === 'idle' && stored.elsewhere === undefined;
      return this.find(id)?.retain() ?? (isFree ? this.restore(stored) : undefined);
    });
  }

  /** It takes the place of any actor from an earlier epoch. The caller must `release` it. */
  restore(stored: StoredSession): LiveSession {
    const key = keyOf(stored);
    const session = new LiveSession(this.#host, stored, () => {
      if (this.#sessions.get(key) !== session) return;
      this.#sessions.delete(key);
      this.#host.store.sessions.release(session, session.epoch);
    });
    this.#sessions.set(key, session);
    return session.retain();
  }

  /** Resolves when every agent that was told to stop has done so. */
  async agentsStopped(): Promise<void> {
    await Promise.all(this.#host.stopping);
  }

  actors(): AnyActorRef[] {
    return Array.from(this.#sessions.values(), ({ actor }) => actor);
  }

  activity(): Pick<Activity, 'sessions' | 'slots'> {
    const sessions = [...this.#sessions.values()].flatMap((session) => session.activity());
    return { sessions, slots: this.#host.slots.usage };
  }

  close(): void {
    this.#host.stopping.clear();
    for (const { actor } of this.#sessions.values()) actor.stop();
  }
}
