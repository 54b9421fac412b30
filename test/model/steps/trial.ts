import assert from 'node:assert/strict';
import { EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { foldTask } from '../../../machines/task-log.js';
import { Runtime } from '../../../runtime/runtime.js';
import { Secrets } from '../../../runtime/services/secrets.js';
import type { Commit } from '../../../storage/records.js';
import { ALONE, type Store } from '../../../storage/store.js';
import { systemServices } from '../../../transport/server/service.js';
import { settingsOf } from '../../../transport/server/settings.js';
import { ManualClock } from '../../support/clock.js';
import { message, stateOf, statusText } from '../../support/rpc.js';
import { recordingLogger } from '../../support/server.js';
import { inOrderOfBranch, type Outcome, perform, type Program, type StepPlan } from './program.js';

export const FAULTS = [
  'crash before',
  'crash after',
  'stop',
  'stop at once',
  'redeploy',
  'cancel',
] as const;
export type Fault = (typeof FAULTS)[number];

/** Opens the trial's store, for one run of the server. */
export type Mount = () => Promise<Store>;

const SESSION = { principal: 'user:alice', contextId: 'c' };
const CALLER = () => ({
  ...SESSION,
  roles: [],
  claims: {},
  extensions: [],
  signal: new AbortController().signal,
});
const LIMITS = settingsOf({ keepQueued: true, pauseTimeoutMs: 0, artifactLifetimeMs: 0 });
const MAX_ROUNDS = 2000;
const forEver = () => new Promise<never>(() => {});

/** One task of one program, on the real runtime, through the faults that befall its commits. */
export class Trial {
  commits = 0;
  /** The steps that were recorded as in doubt. */
  readonly doubted: string[] = [];
  readonly #program: Program;
  readonly #mount: Mount;
  /** The calls that the store has not answered yet. */
  readonly #busy = new Set<Promise<unknown>>();
  readonly #faults: Map<number, Fault>;
  readonly #violations: unknown[] = [];
  /** By step: the entries that are on disk, and the calls of its function. */
  readonly #stored = new Map<string, string[]>();
  readonly #entered = new Map<string, { key: string; attempt: number }[]>();
  readonly #callbacks = new Map<string, string>();
  #server!: { runtime: Runtime; clock: ManualClock; isUp: boolean; isDead: boolean };
  #store!: Store;
  #taskId?: string;
  #isCanceled = false;
  #wasCut = false;
  #isRedeployed = false;

  /** `faults` are by the number of the commit that they come around. */
  constructor(program: Program, mount: Mount, faults: [number, Fault][] = []) {
    this.#program = program;
    this.#mount = mount;
    this.#faults = new Map(faults);
  }

  async run() {
    await this.#boot();
    return this.#play().finally(() => this.#store.close());
  }

  /** However long the store takes to answer, that is within one tick. */
  async #ticks(count: number) {
    for (let left = count; left > 0; left--) {
      while (this.#busy.size > 0) await Promise.allSettled(this.#busy);
      await setImmediate();
    }
  }

  #track<T>(answer: T): T {
    if (!(answer instanceof Promise)) return answer;
    this.#busy.add(answer);
    return answer.finally(() => this.#busy.delete(answer)) as T;
  }

  /** Plays the caller, the outside systems and time, until the task has ended. */
  async #play() {
    for (let round = 0; round < MAX_ROUNDS; round++) {
      await this.#ticks(8);
      if (this.#violations.length > 0) throw this.#violations[0];
      if (this.#server.isDead) await this.#boot();
      const task = await this.#task();
      if (task && /completed|failed|canceled/.test(stateOf(task))) return this.#finish();
      if (this.#server.isUp) this.#act(task);
      this.#server.clock.advance(500);
    }
    return assert.fail('every task comes to an end');
  }

  #act(task) {
    const { operations, signals } = this.#server.runtime;
    const configuration = { returnImmediately: true };
    const send = (text: string, fields: object) =>
      operations
        .sendMessage(CALLER(), { message: message(text, fields) as any, configuration })
        .catch(() => {});
    if (!task) return void send('go', { messageId: 'first', contextId: SESSION.contextId });
    const question = stateOf(task) === 'input_required' && statusText(task);
    if (question && question !== 'ignore')
      void send(`for ${question}`, { messageId: question, taskId: task.id });
    for (const [token, place] of this.#callbacks) {
      signals.post(token, `for ${place}`).then(
        () => this.#callbacks.delete(token),
        () => {},
      );
    }
  }

  async #log() {
    const record = await this.#store.tasks.get(this.#taskId ?? '');
    const range = { after: 0, through: record?.lastEvent ?? 0 };
    return record && { record, events: (await this.#store.tasks.events(record.taskId, range))! };
  }

  async #task(): Promise<any> {
    const log = await this.#log();
    return log && foldTask(log.record, log.events);
  }

  async #finish(): Promise<{ task: any; outcome: Outcome }> {
    // Nothing may wake later.
    this.#server.clock.advance(3_600_000);
    await this.#ticks(30);
    this.#server.isDead = true;
    if (this.#violations.length > 0) throw this.#violations[0];
    assert.deepEqual(
      await this.#store.upkeep.waiters({ limit: 1 }),
      [],
      'an ended task has no alarm',
    );

    const { sessions } = this.#store;
    const [task, { events }] = [await this.#task(), (await this.#log())!];
    const artifacts: any[] = task.artifacts ?? [];
    const text = artifacts.find(({ artifactId }) => artifactId === 'result-1')?.parts[0].text ?? '';
    const progress = events.flatMap(({ event }: any) =>
      event.source && event.status ? statusText(event) : [],
    );
    const outcome = {
      end: stateOf(task) === 'completed' ? artifacts.at(-1).parts[0].data : statusText(task),
      written: inOrderOfBranch(text.split(';').slice(0, -1)),
      artifacts: inOrderOfBranch(
        artifacts.map(({ name }) => name).filter((name) => name !== 'result'),
      ),
      progress: inOrderOfBranch(progress),
      session: {
        count: Number((await sessions.checkpoint(SESSION)).state.count ?? 0),
        history: inOrderOfBranch((await sessions.history(SESSION)) as string[]),
        artifacts: (await sessions.artifacts(SESSION)).map(({ name }) => name!).sort(),
      },
    };
    return { task, outcome };
  }

  async #boot() {
    await this.#store?.close();
    this.#store = await this.#mount();
    const clock = new ManualClock();
    clock.advance((this.#server?.clock.now() ?? clock.now()) - clock.now());
    const server = { clock, isUp: false, isDead: false, runtime: undefined as any };
    const outside = {
      isRedeployed: this.#isRedeployed,
      enter: (...args: Parameters<Trial['enter']>) =>
        server.isDead ? forEver() : this.enter(...args),
      expectCallback: (token: string, place: string) => {
        if (!server.isDead) this.#callbacks.set(token, place);
      },
    };
    server.runtime = new Runtime({
      ...systemServices(),
      agent: {
        description: '',
        resumable: true,
        run: (turn) => perform(this.#program, turn, outside),
      },
      store: this.#storeFor(server),
      clock,
      limits: LIMITS,
      severalPrincipals: false,
      log: recordingLogger(),
      secrets: new Secrets(),
      callbackUrl: (token) => token,
    });
    this.#server = server;
    server.runtime.start().then(
      () => (server.isUp = true),
      (error) => this.#violations.push(error),
    );
  }

  /** A dead server hears nothing more from its store, and can write nothing more to it. */
  #storeFor(server: { isDead: boolean }): Store {
    const real = this.#store;
    const whileAlive = (contract: object): any =>
      Object.fromEntries(
        Object.entries(contract).map(([name, call]) => [
          name,
          (...args) => (server.isDead ? forEver() : this.#track(call(...args))),
        ]),
      );
    const news: Store['news'] = new EventEmitter();
    real.news.removeAllListeners();
    real.news.on('changed', (taskId) => server.isDead || news.emit('changed', taskId));
    real.news.on('due', (at) => server.isDead || news.emit('due', at));
    return {
      tasks: {
        ...whileAlive(real.tasks),
        commit: (commit, bounds) =>
          server.isDead ? forEver() : this.#commit(server, commit, bounds),
      },
      sessions: whileAlive(real.sessions),
      outbox: whileAlive(real.outbox),
      usage: whileAlive(real.usage),
      upkeep: whileAlive(real.upkeep),
      replicas: ALONE,
      news,
      close: async () => void (server.isDead = true),
    };
  }

  async #commit(server: { isDead: boolean }, commit: Commit, bounds) {
    const fault = this.#faults.get(++this.commits);
    // A write takes a while, and whatever does not wait for it gets its chance.
    await this.#ticks(2);
    if (fault && !fault.startsWith('crash')) this.#inflict(fault, commit.task.taskId);
    if (fault !== 'crash before') {
      const refusal = await this.#track(this.#store.tasks.commit(commit, bounds));
      if (refusal) this.#violations.push(new Error(refusal.reason));
      this.#landed(commit);
    }
    if (fault?.startsWith('crash')) server.isDead = this.#wasCut = true;
    return server.isDead ? forEver() : undefined;
  }

  #inflict(fault: Fault, id: string) {
    const { runtime, isUp } = this.#server;
    if (!isUp) return;
    if (fault === 'cancel')
      return void this.#ticks(3)
        .then(() => runtime.operations.cancelTask(CALLER(), { id }))
        .catch(() => {});
    this.#isRedeployed ||= fault === 'redeploy';
    this.#wasCut ||= fault === 'stop at once';
    runtime
      .close(fault === 'stop at once' ? 0 : Infinity)
      .catch((error) => this.#violations.push(error));
    if (fault === 'stop at once') this.#server.clock.advance(0);
  }

  #landed({ task, steps = [] }: Commit) {
    this.#taskId = task.taskId;
    this.#isCanceled = task.state === 'TASK_STATE_CANCELED';
    for (const entry of steps) {
      if (entry.type === 'signal' || !('step' in entry)) continue;
      const place = entry.step.split(' ').slice(2).join(' ');
      this.#stored.set(place, [...(this.#stored.get(place) ?? []), entry.type]);
      if (entry.type !== 'ended' || entry.outcome.type !== 'doubt') continue;
      this.doubted.push(place);
      if (!this.#wasCut)
        this.#violations.push(new Error(`only what was cut off is in doubt: ${place}`));
    }
  }

  async enter(place: string, plan: StepPlan, { key, attempt }) {
    const stored = (type: string) =>
      (this.#stored.get(place) ?? []).filter((one) => one === type).length;
    const earlier = this.#entered.get(place) ?? [];
    const others = [...this.#entered].flatMap(([other, calls]) => (other === place ? [] : calls));
    this.#entered.set(place, [...earlier, { key, attempt }]);
    const failures = stored('faltered');
    try {
      assert(!this.#isCanceled, `nothing begins after a cancel: ${place}`);
      assert.equal(
        stored('began'),
        attempt,
        `an attempt's start is on disk before it runs: ${place}`,
      );
      assert.equal(stored('ended'), 0, `a finished step never runs again: ${place}`);
      assert(
        earlier.every((one) => one.attempt < attempt),
        `an attempt is entered once: ${place}`,
      );
      assert(failures <= plan.retries, `a step is retried no more than it asks: ${place}`);
      assert(
        plan.idempotent || earlier.length === failures,
        `an ordinary step runs again only after it threw: ${place}`,
      );
      assert(
        earlier.every((one) => one.key === key) && others.every((one) => one.key !== key),
        'a step has one key',
      );
    } catch (error) {
      this.#violations.push(error);
    }
    await this.#ticks(plan.ticks);
    return failures < plan.throws;
  }
}
