import type { AnyActorRef } from 'xstate';
import type { SessionChartEvent } from '../../machines/session.js';
import { LiveSession } from './live-session.js';
import type { LiveTask } from '../tasks/live-task.js';
import type { Activity } from '../operator.js';
import { Roster } from '../roster.js';
import type { Services } from '../services/services.js';
import { Slots } from './slots.js';

interface Membership {
  key: string;
  session: LiveSession;
  name: string;
}

/** The sessions that have a turn queued or running. An idle session has no actor. */
export class LiveSessions {
  readonly #services: Services;
  readonly #slots: Slots;
  readonly #sessions = new Roster<LiveSession>();
  /** By task id. */
  readonly #members = new Roster<Membership>();
  readonly #stopping = new Set<Promise<void>>();

  constructor(services: Services) {
    this.#services = services;
    this.#slots = new Slots(services.limits.maxConcurrency);
  }

  enqueue(task: LiveTask): void {
    const { identity } = task;
    const key = JSON.stringify([identity.principal, identity.contextId]);
    const start = (): LiveSession => new LiveSession(this.#services, this.#slots, identity);
    const session = this.#sessions.ensure(key, start);
    this.#members.ensure(identity.taskId, () => ({ key, session, name: session.enqueue(task) }));
  }

  /** The task's last commit has settled. Its session moves on once its agent has returned too. */
  leave(task: LiveTask): void {
    const member = this.#members.get(task.identity.taskId);
    if (!member) return;
    this.#members.delete(task.identity.taskId);
    const { session, name } = member;
    const running = task.turn?.running;
    this.#send(member, { type: 'ended', taskId: name, stillRunning: running !== undefined });
    if (!running) return session.forget(name);
    this.#stopping.add(running);
    void running.then(() => {
      if (this.#stopping.delete(running)) this.#send(member, { type: 'returned' });
      session.forget(name);
    });
  }

  /** Resolves when every agent that was told to stop has done so. */
  async agentsStopped(): Promise<void> {
    await Promise.all(this.#stopping);
  }

  actors(): AnyActorRef[] {
    return this.#sessions.values().map(({ actor }) => actor);
  }

  activity(): Pick<Activity, 'sessions' | 'slots'> {
    const sessions = this.#sessions.values().map((session) => session.activity());
    return { sessions, slots: this.#slots.usage };
  }

  close(): void {
    this.#stopping.clear();
    for (const { actor } of this.#sessions.values()) actor.stop();
  }

  #send({ key, session }: Membership, event: SessionChartEvent): void {
    // A task that a stuck session failed may leave it when it has long been dropped.
    if (this.#sessions.get(key) !== session) return;
    session.actor.send(event);
    if (!session.isIdle) return;
    session.actor.stop();
    this.#sessions.delete(key);
  }
}
