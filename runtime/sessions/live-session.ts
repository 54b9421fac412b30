import { type Actor, createActor } from 'xstate';
import { withKnownSteps } from '../../machines/known-steps.js';
import { sessionChart, type SessionEffect } from '../../machines/session.js';
import { say } from '../../machines/task.js';
import type { SessionId } from '../../storage/store.js';
import type { LiveTask } from '../tasks/live-task.js';
import type { SessionActivity } from '../operator.js';
import type { Services } from '../services/services.js';
import type { Slots, Ticket } from './slots.js';

const quickChart = withKnownSteps(sessionChart);

/** A session while it has an actor. It carries out what the chart decides. */
export class LiveSession implements Ticket {
  readonly principal: string;
  readonly actor: Actor<typeof sessionChart>;
  holdsSlot = false;
  readonly #contextId: string;
  readonly #slots: Slots;
  readonly #isInspected: boolean;
  /** By the names that the chart knows them by. */
  readonly #tasks = new Map<string, LiveTask>();
  #arrivals = 0;

  constructor({ newId, clock, inspect }: Services, slots: Slots, session: SessionId) {
    this.principal = session.principal;
    this.#contextId = session.contextId;
    this.#slots = slots;
    this.#isInspected = inspect !== undefined;
    this.actor = inspect
      ? createActor(sessionChart, { id: `session ${newId()}`, clock, inspect })
      : createActor(quickChart, { clock });
    this.actor.on('*', (effect) => this.#carryOut(effect));
    this.actor.start();
  }

  get isIdle(): boolean {
    return this.actor.getSnapshot().value === 'idle';
  }

  /** Returns the task's name here. Numbered by arrival, most sessions take the same known steps. */
  enqueue(task: LiveTask): string {
    const name = this.#isInspected ? task.identity.taskId : String(++this.#arrivals);
    this.#tasks.set(name, task);
    this.actor.send({ type: 'enqueue', taskId: name });
    return name;
  }

  forget(name: string): void {
    this.#tasks.delete(name);
  }

  granted(): void {
    this.actor.send({ type: 'slotGranted' });
  }

  activity(): SessionActivity {
    const { value: state, context } = this.actor.getSnapshot();
    const holder = context.holder && this.#idOf(context.holder);
    const queue = context.queue.map((name) => this.#idOf(name));
    return { principal: this.principal, contextId: this.#contextId, state, holder, queue };
  }

  #idOf(name: string): string {
    return this.#tasks.get(name)?.identity.taskId ?? name;
  }

  #carryOut(effect: SessionEffect): void {
    switch (effect.type) {
      case 'requestSlot':
        return this.#slots.request(this);
      case 'releaseSlot':
        return this.#slots.release(this);
      case 'startTask':
        return this.#tasks.get(effect.taskId)?.send({ type: 'start' });
      case 'failTask': {
        const note = say(
          `The agent of task ${this.#idOf(effect.stuckTaskId)} was told to stop but still runs, ` +
            'and it holds this context. Try again later, or use another context.',
        );
        return this.#tasks.get(effect.taskId)?.send({ type: 'abort', note });
      }
    }
  }
}
