import { type Message, PAUSED_STATES, stateName, type Task } from '../machines/protocol/a2a.js';
import { ProtocolError, taskNotFound } from '../machines/protocol/protocol-error.js';
import { STOP_GRACE_MS } from '../machines/session.js';
import { say } from '../machines/task.js';
import { partsOf } from './turn/agent-values.js';
import type { Content } from './agent.js';
import { within } from './services/clock.js';
import { deferred } from './deferred.js';
import { Feed } from './operations/feed.js';
import { LiveTasks } from './tasks/live-tasks.js';
import { Operations } from './operations/operations.js';
import type { Operator } from './operator.js';
import { Deliveries } from './push/deliveries.js';
import { readTask, recordOf } from './operations/reading.js';
import type { Services } from './services/services.js';
import { interruption, Upkeep } from './tasks/upkeep.js';

/** At shutdown, how long aborted agents get to clean up, and readers and webhooks their last events. */
const LAST_WORDS_MS = 1000;

/** One agent on one store, from recovery to shutdown. It owns the store and closes it. */
export class Runtime {
  readonly operations: Operations;
  readonly operator: Operator;
  readonly #services: Services;
  readonly #feed = new Feed();
  readonly #deliveries: Deliveries;
  readonly #tasks: LiveTasks;
  readonly #upkeep: Upkeep;
  readonly #graceOver = deferred();
  #closing?: Promise<void>;
  #storeOpen = true;

  constructor(services: Services) {
    this.#services = services;
    this.#deliveries = new Deliveries(services);
    this.#tasks = new LiveTasks(services, this.#feed, this.#deliveries);
    this.#upkeep = new Upkeep(services, this.#tasks);
    this.operations = new Operations(services, this.#tasks, this.#feed, this.#deliveries);
    const { events, sessions } = this.#tasks;
    this.operator = {
      store: services.store,
      events,
      activity: () => ({ ...sessions.activity(), openStreams: this.operations.openStreams }),
      actors: () => [...sessions.actors(), ...this.#tasks.actors()],
    };
  }

  /** Recovers. No operation may be called until this has resolved. */
  async start(): Promise<void> {
    await this.#upkeep.start();
    await this.#deliveries.start();
  }

  /** Why new work is refused, if it is. */
  get refusal(): string | undefined {
    return this.#tasks.refusal;
  }

  /** Whether operations may still be called. Reads and cancels are served during the drain. */
  get open(): boolean {
    return this.#storeOpen;
  }

  /** Starts the next turn of an `auth_required` task, on the word of the host program. */
  async resume(taskId: string, content: Content = ''): Promise<Task> {
    const { store, newId } = this.#services;
    const stored = await store.task(taskId);
    if (!stored) throw taskNotFound(taskId);
    const { contextId, principal } = stored;
    const parts = partsOf(content);
    const message: Message = { messageId: newId(), role: 'ROLE_USER', parts, taskId, contextId };
    // The note has no message: this one may hold the credential, so only the agent sees it.
    const event = await this.#tasks.command(taskId, {
      command: { type: 'resume', note: {} },
      call: {
        message,
        request: { metadata: {}, configuration: {}, extensions: [] },
        secrets: parts.flatMap(({ text }) => text || []),
      },
    });
    const record = await recordOf(store, principal, taskId);
    if (event !== undefined) return readTask(store, record);
    const problem = `task ${taskId} is ${stateName(record.state)}, not auth_required`;
    throw new ProtocolError('UNSUPPORTED_OPERATION', problem, { taskId, state: record.state });
  }

  async failPausedTasks(reason: string): Promise<void> {
    await this.#upkeep.commandEach(PAUSED_STATES, () => ({ type: 'abort', note: say(reason) }));
  }

  /** Shuts down, giving admitted turns `graceMs` to end. A later call can only shorten that. */
  async close(graceMs: number): Promise<void> {
    const timer = this.#services.clock.setTimeout(() => this.#graceOver.resolve(), graceMs);
    try {
      await (this.#closing ??= this.#shutDown());
    } finally {
      timer.cancel();
    }
  }

  async #shutDown(): Promise<void> {
    const { store, clock, bootId } = this.#services;
    await Promise.race([this.#tasks.drain(), this.#graceOver.promise]);
    this.#tasks.broadcast(interruption(bootId, clock.now()));
    await this.#upkeep.stop();
    await this.#tasks.drain();

    const goodbye = new ProtocolError('NOT_ACCEPTING_WORK', 'the server is shutting down');
    const lastWords = Promise.all([
      this.#tasks.sessions.agentsStopped(),
      this.#tasks.abandoned.settled(),
      this.#feed.close(goodbye),
      this.#deliveries.finish(),
    ]);
    await within(clock, LAST_WORDS_MS, lastWords);
    this.#storeOpen = false;
    await this.#tasks.drain(); // cancels were admitted until now
    await this.#tasks.close();
    await this.#deliveries.close();
    await this.#closeAgent();
    await store.close();
  }

  async #closeAgent(): Promise<void> {
    const { agent, clock, log, secrets } = this.#services;
    try {
      const closed = await within(clock, STOP_GRACE_MS, Promise.resolve(agent.close?.()));
      if (!closed) log.warn({}, "the agent's close() did not return in time");
    } catch (error) {
      log.error({ stack: secrets.stackOf(error) }, "the agent's close() failed");
    }
  }
}
