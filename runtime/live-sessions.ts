import { type Actor, createActor } from 'xstate';
import { sessionChart, type SessionChartEvent } from '../machines/session.js';
import { say } from '../machines/task.js';
import type { SessionId } from '../storage/store.js';
import type { LiveTask } from './live-task.js';
import type { Activity } from './operator.js';
import type { Services } from './services.js';
import { Slots, type Ticket } from './slots.js';

const nameOf = ({ principal, contextId }: SessionId): string =>
  JSON.stringify([principal, contextId]);

/** The actors of the sessions that have a turn queued or running. An idle session has none. */
export class LiveSessions {
  readonly #services: Services;
  readonly #slots: Slots;
  readonly #actors = new Map<string, { session: SessionId; actor: Actor<typeof sessionChart> }>();
  readonly #tasks = new Map<string, LiveTask>();
  readonly #stopping = new Set<Promise<void>>();

  constructor(services: Services) {
    this.#services = services;
    this.#slots = new Slots(services.limits.maxConcurrency);
  }

  enqueue(task: LiveTask): void {
    const { taskId } = task.identity;
    this.#tasks.set(taskId, task);
    this.#send(task.identity, { type: 'enqueue', taskId });
  }

  /** The task's last commit has settled. Its session moves on once its agent has returned too. */
  leave(task: LiveTask): void {
    const { taskId } = task.identity;
    if (!this.#tasks.delete(taskId)) return;
    const running = task.turn?.running;
    this.#send(task.identity, { type: 'ended', taskId, stillRunning: running !== undefined });
    if (!running) return;
    this.#stopping.add(running);
    void running.then(() => {
      if (this.#stopping.delete(running)) this.#send(task.identity, { type: 'returned' });
    });
  }

  /** Resolves when every agent that was told to stop has done so. */
  async agentsStopped(): Promise<void> {
    await Promise.all(this.#stopping);
  }

  actors(): Actor<typeof sessionChart>[] {
    return Array.from(this.#actors.values(), ({ actor }) => actor);
  }

  activity(): Pick<Activity, 'sessions' | 'slots'> {
    const sessions = Array.from(this.#actors.values(), ({ session, actor }) => {
      const { value, context } = actor.getSnapshot();
      return { ...session, state: value, ...context };
    });
    return { sessions, slots: this.#slots.usage };
  }

  close(): void {
    this.#stopping.clear();
    for (const actor of this.actors()) actor.stop();
    this.#actors.clear();
  }

  #send(session: SessionId, event: SessionChartEvent): void {
    const name = nameOf(session);
    const actor = this.#actors.get(name)?.actor ?? this.#start(name, session);
    actor.send(event);
    if (actor.getSnapshot().matches('idle')) {
      actor.stop();
      this.#actors.delete(name);
    }
  }

  #start(name: string, { principal, contextId }: SessionId): Actor<typeof sessionChart> {
    const { newId, clock, inspect } = this.#services;
    const actor = createActor(sessionChart, { id: `session ${newId()}`, clock, inspect });
    const ticket: Ticket = { principal, granted: () => actor.send({ type: 'slotGranted' }) };
    actor.on('requestSlot', () => this.#slots.request(ticket));
    actor.on('releaseSlot', () => this.#slots.release(ticket));
    actor.on('startTask', ({ taskId }) => this.#tasks.get(taskId)?.send({ type: 'start' }));
    actor.on('failTask', ({ taskId, stuckTaskId }) => {
      const note = say(
        `The agent of task ${stuckTaskId} was told to stop but still runs, and it holds this ` +
          'context. Try again later, or use another context.',
      );
      this.#tasks.get(taskId)?.send({ type: 'abort', note });
    });
    this.#actors.set(name, { session: { principal, contextId }, actor });
    return actor.start();
  }
}
