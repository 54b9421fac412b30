import { type Message, stateName, type Task } from '../machines/protocol/a2a.js';
import { ProtocolError, taskNotFound } from '../machines/protocol/protocol-error.js';
import { STOP_GRACE_MS } from '../machines/session.js';
import { foldTask } from '../machines/task-log.js';
import { say } from '../machines/task-terms.js';
import { StoreFull } from '../storage/store.js';
import type { Content } from './agent.js';
import { deferred } from './deferred.js';
import { Erasure } from './operations/erasure.js';
import { Operations } from './operations/operations.js';
import { readTask, recordOf } from './operations/reading.js';
import { listUsage } from './operations/usage.js';
import type { Operator } from './operator.js';
import { Deliveries } from './push/deliveries.js';
import { within } from './services/clock.js';
import type { Services } from './services/services.js';
import { LiveSessions } from './sessions/live-sessions.js';
import { Alarms } from './steps/alarms.js';
import { Signals } from './steps/signals.js';
import { boundsOf } from './tasks/commit.js';
import { Deadlines, eachPause } from './tasks/deadlines.js';
import { Feed } from './tasks/feed.js';
import { tasksLeftOver } from './tasks/left-over.js';
import { LiveTasks } from './tasks/live-tasks.js';
import { Mail } from './tasks/mail.js';
import { Recovery } from './tasks/recovery.js';
import { partsOf } from './turn/agent-values.js';

/** At shutdown, how long aborted agents get to clean up, and readers and webhooks their last events. */
const LAST_WORDS_MS = 1000;

/** How long an open console gets to read how the tasks were left. */
const LAST_READS_MS = 3000;

const [FIRST_RETRY_MS, LAST_RETRY_MS] = [500, 10_000];
/** Stands among the tasks that could not be written. */
const START = 'the start';

const ABANDON_MS = 30_000;

/** One agent on one store, from recovery to shutdown. It owns the store and closes it. */
export class Runtime {
  readonly operations: Operations;
  readonly operator: Operator;
  readonly signals: Signals;
  readonly erasure: Erasure;
  readonly #services: Services;
  readonly #feed: Feed;
  readonly #deliveries: Deliveries;
  readonly #sessions: LiveSessions;
  readonly #tasks: LiveTasks;
  readonly #deadlines: Deadlines;
  readonly #alarms: Alarms;
  readonly #recovery: Recovery;
  readonly #mail: Mail;
  readonly #graceOver = deferred();
  readonly #toldToClose = deferred();
  #startingLate?: Promise<void>;
  #closing?: Promise<void>;
  #storeOpen = true;

  constructor(services: Services) {
    const { store, log } = services;
    this.#services = services;
    this.#feed = new Feed(store);
    this.#deliveries = new Deliveries(services);
    const sessions = (this.#sessions = new LiveSessions(services));
    const tasks = (this.#tasks = new LiveTasks(services, sessions, this.#feed));
    this.#deadlines = new Deadlines(services, tasks);
    this.#alarms = new Alarms(services, tasks);
    this.#recovery = new Recovery(services, sessions, tasks);
    this.#mail = new Mail(services, tasks);
    this.signals = new Signals(services, tasks);
    this.erasure = new Erasure(services, tasks);
    this.operations = new Operations(services, tasks, this.#feed, this.#deliveries, this.erasure);
    this.operator = {
      store,
      replicas: store.replicas,
      events: tasks.events,
      activity: () => ({
        ...sessions.activity(),
        atTheirShare: sessions.room.notFor,
        openStreams: this.operations.openStreams,
        others: store.replicas.others(),
      }),
      usage: (query) => listUsage(store, query, services.clock.now()),
      actors: () => [...sessions.actors(), ...tasks.actors()],
    };
    const logged = new Set<string>();
    store.news.on('damage', ({ message: reason }) => {
      if (!logged.has(reason)) log.error({ reason }, 'passed over a damaged record');
      logged.add(reason);
    });
    store.news
      .on('company', (others) => log.info({ others }, 'the replicas have changed'))
      .on('away', (isAway, reason) => {
        if (isAway) log.error({ reason }, 'storage cannot be reached; refusing requests');
        else log.info({}, 'storage can be reached again');
      })
      .on('ousted', () =>
        log.error({}, 'out of touch with storage for too long; stopped all turns'),
      )
      .on('forgot', ({ principal, contextId }) => {
        log.warn({ principal, contextId }, "retention dropped a session's state and history");
      });
  }

  /**
   * Recovers, and applies today's bounds. No operation may be called until this has resolved.
   * `beforeWork` is called when all that can fail is done, and no agent has run yet. On a full disk
   * this resolves all the same: reads are served, and the recovery waits for room.
   */
  async start(beforeWork?: () => Promise<void> | void): Promise<void> {
    try {
      await this.#services.store.upkeep.probe();
      await this.#recover(beforeWork);
    } catch (error) {
      if (!this.#isForLackOfRoom(error)) throw error;
      this.#tasks.intake.isFull = true;
      this.#tasks.intake.beginOutage(START);
      this.#startingLate = this.#startOnceThereIsRoom(beforeWork);
    }
  }

  /** Why new work is refused, if it is. */
  get refusal(): string | undefined {
    return this.#tasks.intake.refusal;
  }

  /** Whether operations may still be called. Reads and cancels are served during the drain. */
  get open(): boolean {
    return this.#storeOpen && !this.#tasks.intake.isAway;
  }

  /** Starts the next turn of an `auth_required` task, on the word of the host program. */
  async resume(taskId: string, content: Content = ''): Promise<Task> {
    const { store, newId } = this.#services;
    const stored = await store.tasks.get(taskId);
    if (!stored) throw taskNotFound(taskId);
    const { contextId, principal } = stored;
    const parts = partsOf(content);
    const message: Message = { messageId: newId(), role: 'ROLE_USER', parts, taskId, contextId };
    const { status } = foldTask(stored, (await store.tasks.outline(stored)) ?? []);
    // The note has no message: this one may hold the credential, so only the agent sees it.
    const event = await this.#tasks.command(taskId, {
      command: { type: 'resume', note: {}, question: status.message?.parts },
      turn: { credential: message },
    });
    const record = await recordOf(store, principal, taskId);
    if (event !== undefined) return readTask(store, record);
    const problem = `task ${taskId} is ${stateName(record.state)}, not auth_required`;
    throw new ProtocolError('UNSUPPORTED_OPERATION', problem, { taskId, state: record.state });
  }

  /**
   * Fails the tasks that are paused, or that a next start would go on with. Resolves with the ids of
   * those whose memos the agent has failed to release, or has not in time.
   */
  async failUnfinished(reason: string): Promise<string[]> {
    const { store, clock } = this.#services;
    const tasks = this.#tasks;
    const command = { type: 'abort', note: say(reason) } as const;
    const fail = (taskId: string): Promise<unknown> => tasks.command(taskId, { command });
    const unreleased = tasks.aftermath.watchAbandons();
    await eachPause(store, Infinity, fail);
    for await (const page of tasksLeftOver(store)) await Promise.all(page.map(fail));
    await tasks.settled();
    await within(clock, ABANDON_MS, tasks.aftermath.settled());
    return [...unreleased];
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

  async #recover(beforeWork?: () => Promise<void> | void): Promise<void> {
    await this.#tasks.statusClock.follow(this.#services.store);
    await this.#recovery.interrupt();
    await this.#deadlines.start();
    await this.#applyBounds();
    await this.#deliveries.start();
    await beforeWork?.();
    this.#tasks.intake.endOutage(START);
    await this.#recovery.goOn();
    this.#mail.start();
    this.erasure.start();
    this.#alarms.start();
  }

  async #applyBounds(): Promise<void> {
    const { store, limits } = this.#services;
    await this.#tasks.finishedSettled();
    await store.upkeep.trim(boundsOf(limits));
    await this.#tasks.space?.tidy();
  }

  /** Lower bounds may make that room. Until then, no task is failed for what cannot be written. */
  async #startOnceThereIsRoom(beforeWork?: () => Promise<void> | void): Promise<void> {
    const { store, clock, log, secrets } = this.#services;
    await this.#recovery.giveUp();
    for (let pauseMs = FIRST_RETRY_MS; !this.#closing;) {
      try {
        await this.#applyBounds();
        await store.upkeep.probe();
        // A recovery may need more room than a probe, and logs each write that it could not make.
        pauseMs = Math.min(2 * pauseMs, LAST_RETRY_MS);
        return this.#closing ? undefined : await this.#recover(beforeWork);
      } catch (error) {
        if (!this.#isForLackOfRoom(error))
          log.error({ stack: secrets.stackOf(error) }, 'could not recover');
        await this.#recovery.giveUp();
        await within(clock, pauseMs, this.#toldToClose.promise);
      }
    }
  }

  #isForLackOfRoom(error: unknown): boolean {
    const isLostCommit = error instanceof ProtocolError && error.reason === 'STORAGE_FAILED';
    return error instanceof StoreFull || (isLostCommit && this.#tasks.intake.isFull);
  }

  async #shutDown(): Promise<void> {
    const { store, clock, bootId } = this.#services;
    const tasks = this.#tasks;
    tasks.intake.close();
    this.#toldToClose.resolve();
    if (this.#startingLate) await this.#startingLate;
    tasks.broadcast({ type: 'stop' });
    const stopped = Promise.all([this.#alarms.stop(), this.#recovery.stop(), this.erasure.stop()]);
    await Promise.race([tasks.settled(), this.#graceOver.promise]);
    const at = new Date(clock.now()).toISOString();
    tasks.broadcast({ type: 'interrupt', isShutdown: true, bootId, at });
    await Promise.all([stopped, this.#deadlines.stop()]);
    await tasks.settled();

    const lastWords = Promise.all([
      this.#sessions.agentsStopped(),
      tasks.aftermath.settled(),
      this.#feed.close(),
      this.#deliveries.finish(),
    ]);
    const lastReads: Promise<unknown>[] = [];
    tasks.events.emit('closing', (reading) => lastReads.push(reading));
    await Promise.all([
      within(clock, LAST_WORDS_MS, lastWords),
      within(clock, LAST_READS_MS, Promise.allSettled(lastReads)),
    ]);
    this.#storeOpen = false;
    await this.#mail.stop();
    await tasks.settled(); // cancels were admitted until now
    await tasks.close();
    this.#sessions.close();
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
