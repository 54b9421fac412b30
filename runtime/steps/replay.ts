import { AsyncLocalStorage } from 'node:async_hooks';
import { hash } from 'node:crypto';
import type { Json } from '../../machines/protocol/a2a.js';
import { messageOf, propertyOf, quote } from '../../machines/protocol/errors.js';
import { type Signal, type Step, type StepChanges, stepId } from '../../machines/step-log.js';
import type { StepKind, StepLog, StepNews, StepOutcome } from '../../machines/step-log.js';
import { type Note, type Report, say } from '../../machines/task-terms.js';
import { deferred } from '../deferred.js';
import type { Timer } from '../services/clock.js';
import type { TaskIdentity, TurnHost } from '../turn/turn-draft.js';
import { checkName } from './arguments.js';
import { StepFailedError, StepInterruptedError, WaitTimeoutError } from './contract.js';
import { Pacer } from './pacer.js';
import { Pending } from './pending.js';

/** One call of a step's function, from the moment that its start is recorded. */
export interface Attempt {
  readonly replay: Replay;
  readonly pending: Pending;
  readonly number: number;
  readonly idempotent: boolean;
  readonly abort: AbortController;
  readonly changes: StepChanges;
  /** Its calls of the session's artifacts, which it may not have awaited. */
  readonly chores: Promise<unknown>[];
  /** How many ids it has needed. */
  ids: number;
  /** Once it is `lost`, whatever its function still does counts for nothing. */
  standing: 'open' | 'ended' | 'lost';
}

export interface Wait {
  pending: Pending;
  /** The moment from which it is over, as things stand. */
  dueAt(): number;
  end(): void;
  callback?: string;
  question?: Note;
  isDoze?: boolean;
  /** Between two attempts at a step. A short delay is not worth a replay. */
  retry?: 'short' | 'long';
}

/** The turn, as its steps see it. */
export interface ReplayOutlet {
  report(report: Report): void;
  fail(error: unknown): void;
  flushed(): Promise<void>;
  /** Keeps what is reported from being committed, or lets it go. */
  hold(isHeld: boolean): void;
  /** `turn.state`, as JSON. */
  state(): string;
  apply(changes: StepChanges): void;
}

export interface ReplayPlan {
  identity: TaskIdentity;
  turn: number;
  /** What keys are made from: the task's id, or that of the failed task whose steps it keeps. */
  seed: string;
  log: StepLog;
}

export type RunEnd = { returned: unknown } | { thrown: unknown };

/** A step's end waits for the next one's start for at most this many hand-overs. */
const LONGEST_HOLD = 16;
const MAX_CAUSES = 5;

export const currentAttempt = new AsyncLocalStorage<Attempt>();

/** The same for the same words, and shaped as a UUID, since some APIs take no other key. */
export function idFrom(...words: (string | number)[]): string {
  const hex = hash('sha256', JSON.stringify(words), 'hex');
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
}

/**
 * One call of a resumable `run`: what it has asked for, what the log already answers, and when it has
 * to wait. A run that waits is left behind as it is. Its promises never settle, so no `catch` or
 * `finally` of the agent's runs.
 */
export class Replay {
  readonly host: TurnHost;
  readonly plan: ReplayPlan;
  readonly pacer: Pacer;
  /** See `Backstage.hold`. */
  readonly holds = new Set<() => Json | undefined>();
  /** The step whose outcome the agent was given last. */
  anchor = '';
  /** It was left behind to go on later, so its signal is not aborted. */
  isSuspended = false;
  readonly #outlet: ReplayOutlet;
  readonly #occurrences = new Map<string, number>();
  readonly #attempts = new Set<Attempt>();
  /** Those of them whose function has been called. */
  readonly #running = new Set<Attempt>();
  readonly #waits = new Set<Wait>();
  readonly #errors = new Map<unknown, Pending>();
  readonly #done = deferred<RunEnd | undefined>();
  #end?: RunEnd;
  #isHalting = false;
  #hasWithheld = false;
  #isOver = false;
  #heldFor?: number;
  #state = '';
  #timer?: Timer;

  constructor(host: TurnHost, plan: ReplayPlan, outlet: ReplayOutlet) {
    this.host = host;
    this.plan = plan;
    this.#outlet = outlet;
    this.pacer = new Pacer({
      before: () => this.checkState(),
      after: () => this.#afterHandOver(),
      findWork: () => this.#endDueWait(),
      idle: () => this.#idle(),
    });
  }

  get isOver(): boolean {
    return this.#isOver;
  }

  get hasEnded(): boolean {
    return this.#end !== undefined;
  }

  /** The attempt whose function is calling. What a step leaves running is the agent's own code. */
  get caller(): Attempt | undefined {
    const attempt = currentAttempt.getStore();
    return attempt?.replay === this && attempt.standing !== 'ended' ? attempt : undefined;
  }

  /** Resolves with how `run` ended, once no step is running; or with nothing if it never will. */
  play(run: () => unknown): Promise<RunEnd | undefined> {
    this.record({ type: 'run', bootId: this.host.bootId });
    if (!this.#isOver) {
      void (async () => run())().then(
        (returned) => this.#ended({ returned }),
        (thrown: unknown) => this.#ended({ thrown }),
      );
    }
    return this.#done.promise;
  }

  halt(): void {
    this.#isHalting = true;
    this.pacer.nudge();
  }

  /** The chart has ended the turn. It is done once the functions that still run have returned. */
  freeze(): void {
    this.#isOver = true;
    this.pacer.stop();
    this.#timer?.cancel();
    for (const { abort } of this.#attempts) abort.abort();
    if (this.#attempts.size === 0) this.#done.resolve(undefined);
  }

  hear(signal: Signal): void {
    this.plan.log.add(signal);
    this.pacer.nudge();
  }

  keyOf({ id }: Pending): string {
    return idFrom(this.plan.seed, id);
  }

  /**
   * Answers a call from the log, or has `begin` take it on, with what the log has of it. A mistake
   * fails the task, where no `catch` can hide it.
   */
  request(
    kind: StepKind,
    name: string,
    begin: (pending: Pending, known?: Step) => void,
    id = this.#nextId(name),
  ): Pending {
    const pending = new Pending(id, name, () => this.pacer.nudge());
    const { caller } = this;
    if (this.#isOver || caller?.standing === 'lost') return pending;
    this.guard(kind, name, () => {
      checkName(name);
      if (caller) {
        const outer = quote(caller.pending.name);
        throw new Error(
          `it is inside the step ${outer}, and steps do not nest; call it after that`,
        );
      }
      const known = this.plan.log.steps.get(id);
      if (known && known.kind !== kind) {
        throw new Error(`that name was a ${known.kind} earlier in this task; use another name`);
      }
      if (known?.end) return this.#offer(pending, known);
      if (!known && this.#end) return this.#passOver(name);
      const { maxSteps } = this.host.limits;
      if (!known && this.plan.log.steps.size >= maxSteps) {
        throw new RangeError(`the task already has --max-steps (${maxSteps}) steps`);
      }
      begin(pending, known);
    });
    return pending;
  }

  guard(kind: StepKind, name: unknown, act: () => void): void {
    try {
      act();
    } catch (cause) {
      const which = typeof name === 'string' ? quote(name) : 'without a name';
      const problem = `the ${kind === 'wait' ? 'callback' : kind} ${which}: ${messageOf(cause)}`;
      this.#outlet.fail(new Error(problem, { cause }));
    }
  }

  /** Not committed until the agent's code has had its turn, so an end and a start share a sync. */
  record(news: StepNews): void {
    if (this.#isOver) return;
    const entry = { at: this.host.clock.now(), ...news };
    this.plan.log.add(entry);
    this.#heldFor ??= 0;
    this.#outlet.hold(true);
    this.#outlet.report({ type: 'record', entries: [entry] });
    this.pacer.nudge();
  }

  conclude(
    pending: Pending,
    outcome: StepOutcome,
    more?: { changes?: StepChanges; signal?: string },
  ): void {
    this.record({ type: 'ended', step: pending.id, outcome, ...more });
    const step = this.plan.log.steps.get(pending.id);
    if (step && !this.#isOver) this.#offer(pending, step);
  }

  wait(wait: Wait): void {
    this.#waits.add(wait);
    this.pacer.nudge();
  }

  /** Records the start of an attempt, unless the server is stopping. */
  open(pending: Pending, idempotent: boolean): Attempt | undefined {
    if (this.#isHalting) return void (this.#hasWithheld = true);
    const { id: step, name } = pending;
    this.record({ type: 'began', step, kind: 'step', name, idempotent: idempotent || undefined });
    const attempt: Attempt = {
      replay: this,
      pending,
      number: this.plan.log.steps.get(step)?.attempts ?? 1,
      idempotent,
      abort: new AbortController(),
      changes: {},
      chores: [],
      ids: 0,
      standing: 'open',
    };
    this.#attempts.add(attempt);
    return attempt;
  }

  /** Resolves once the attempt's start is synced, and says whether its function may be called. */
  async mayRun(): Promise<boolean> {
    await this.#outlet.flushed().catch(() => {}); // the chart hears of it, and ends the turn
    this.checkState();
    return !this.#isOver;
  }

  enter(attempt: Attempt): void {
    if (this.#running.size === 0) this.#state = this.#outlet.state();
    this.#running.add(attempt);
  }

  close(attempt: Attempt, standing: 'ended' | 'lost'): void {
    this.checkState();
    attempt.standing = standing;
    this.#running.delete(attempt);
    this.#attempts.delete(attempt);
    if (this.#isOver && this.#attempts.size === 0) this.#done.resolve(undefined);
  }

  /** A replay would not call the function again, and so would lose what it did to the state. */
  checkState(): void {
    const [attempt] = this.#running;
    if (!attempt || this.#isOver || this.#outlet.state() === this.#state) return;
    const names = Array.from(this.#running, ({ pending }) => quote(pending.name)).join(' or ');
    const advice = 'return the value from the step, and change the state with it afterwards';
    this.#outlet.fail(new Error(`turn.state was changed inside the step ${names}; ${advice}`));
  }

  /** The report for an uncaught step in doubt. Any other error fails the task in the usual way. */
  doubtIn(thrown: unknown): Report | undefined {
    const step = this.plan.log.steps.get(this.#errors.get(thrown)?.id ?? '');
    if (!step || !(thrown instanceof StepInterruptedError)) return undefined;
    const at = new Date(this.host.clock.now()).toISOString();
    return { type: 'doubt', problem: thrown.message, bootId: step.bootId, at };
  }

  #nextId(name: string): string {
    const occurrence = (this.#occurrences.get(name) ?? 0) + 1;
    this.#occurrences.set(name, occurrence);
    return stepId(this.plan.turn, typeof name === 'string' ? name : '', occurrence);
  }

  #passOver(step: string): void {
    const { taskId } = this.plan.identity;
    this.host.log.warn(
      { taskId, step },
      'a step was asked for after run had ended, and did not run',
    );
  }

  #offer(pending: Pending, { end }: Step): void {
    if (!end) return;
    const { order, outcome, changes } = end;
    this.pacer.offer(order, () => {
      this.anchor = pending.id;
      if (changes) this.#outlet.apply(changes);
      if (outcome.type === 'value') {
        const { value } = outcome;
        return pending.resolve(value === undefined ? value : JSON.parse(JSON.stringify(value)));
      }
      const error = this.#errorOf(pending, outcome);
      this.#errors.set(error, pending);
      pending.reject(error);
    });
  }

  #errorOf(pending: Pending, outcome: Exclude<StepOutcome, { type: 'value' }>): Error {
    const { name } = pending;
    if (outcome.type === 'error') return new StepFailedError(name, outcome.error);
    if (outcome.type === 'timeout') {
      return new WaitTimeoutError(name, `the wait for ${quote(name)} ran out`);
    }
    const cause = outcome.cutOffBy === 'timeout' ? 'its timeoutMs' : 'a restart';
    const problem = `The step ${quote(name)} was cut off by ${cause}, and may or may not have had its effect. It was not run again.`;
    return new StepInterruptedError(name, this.keyOf(pending), problem);
  }

  #ended(end: RunEnd): void {
    this.#end = end;
    // One that lost a race is not needed, and is safe to cut off. Any other gets to finish.
    for (const { idempotent, pending, abort } of this.#attempts) {
      if (idempotent && pending.isAwaited) abort.abort();
    }
    this.pacer.nudge();
  }

  #afterHandOver(): void {
    if (this.#running.size > 0) this.#state = this.#outlet.state();
    if (this.#heldFor !== undefined && ++this.#heldFor >= LONGEST_HOLD) this.#letGo();
  }

  #letGo(): void {
    this.#heldFor = undefined;
    this.#outlet.hold(false);
  }

  /** Once `run` has ended, nothing is waited for, and a step that would be retried is not. */
  #dueAt(wait: Wait): number {
    if (!this.#end) return wait.dueAt();
    return wait.retry ? 0 : Infinity;
  }

  #earliest(waits: Iterable<Wait>): [at: number, wait?: Wait] {
    let earliest: [number, Wait?] = [Infinity];
    for (const wait of waits) {
      const at = this.#dueAt(wait);
      if (at < earliest[0]) earliest = [at, wait];
    }
    return earliest;
  }

  #endDueWait(): boolean {
    const [at, wait] = this.#earliest(this.#waits);
    if (!wait || at > this.host.clock.now()) return false;
    this.#waits.delete(wait);
    wait.end();
    return true;
  }

  /** Only when the run is idle, since a replay goes through all that was ever held. */
  #noteHolds(): boolean {
    const memos = [...this.holds].map((memo) => memo()).filter((memo) => memo !== undefined);
    const json = JSON.stringify(memos);
    const hasChanged = json !== JSON.stringify(this.plan.log.holds);
    if (hasChanged) this.record({ type: 'holds', memos: JSON.parse(json) as Json[] });
    return hasChanged;
  }

  #idle(): void {
    const { clock } = this.host;
    if (!this.pacer.isReading && this.#noteHolds()) return; // the record has asked for another look
    const awaited = [...this.#waits].filter(({ pending }) => pending.isAwaited);
    if (this.#attempts.size === 0 && !this.pacer.isReading) {
      if (this.#end && !this.#hasWithheld) return this.#finish(this.#end);
      if (this.#isHalting) return this.#suspend({ type: 'halted' });
      const isWorthIt = awaited.length > 0 && awaited.every(({ retry }) => retry !== 'short');
      if (isWorthIt) return this.#suspend(this.#waitFor(awaited));
    }
    this.#letGo();
    this.#timer?.cancel();
    const [at] = this.#earliest(this.#waits);
    if (!this.pacer.isReading)
      this.#timer = clock.setTimeout(() => this.pacer.nudge(), at - clock.now());
  }

  /** The caller is not told the names of steps. */
  #waitFor(waits: Wait[]): Report {
    const asking = waits.find(({ question }) => question);
    const [at] = this.#earliest(waits.filter(({ isDoze }) => !(asking && isDoze)));
    const until = at === Infinity ? undefined : at;
    const callbacks = [...new Set(waits.flatMap(({ callback }) => callback ?? []))];
    const what = callbacks.length > 0 ? ' for a callback' : '';
    const when = until === undefined ? '' : ` until ${new Date(until).toISOString()}`;
    const note = asking?.question ?? say(`Waiting${what}${when}.`);
    return { type: 'wait', waits: { until, callbacks, ask: asking?.pending.id }, note };
  }

  #suspend(report: Report): void {
    this.isSuspended = true;
    this.#outlet.report(report);
  }

  #finish(ended: RunEnd): void {
    const end = 'returned' in ended ? (this.#unseenFailure() ?? ended) : ended;
    let error = 'thrown' in end ? end.thrown : undefined;
    for (let depth = 0; error !== undefined && depth < MAX_CAUSES; depth++) {
      const step = this.#errors.get(error)?.id;
      if (step !== undefined) this.record({ type: 'fatal', step });
      error = propertyOf(error, 'cause');
    }
    this.#done.resolve(end);
    this.freeze();
  }

  #unseenFailure(): RunEnd | undefined {
    const [cause, pending] = [...this.#errors].find(([, { isAwaited }]) => !isAwaited) ?? [];
    if (!pending || cause instanceof WaitTimeoutError) return undefined;
    if (cause instanceof StepInterruptedError) return { thrown: cause };
    const problem = `the step ${quote(pending.name)} failed, and nothing awaited it`;
    return { thrown: new Error(`${problem}: ${messageOf(cause)}`, { cause }) };
  }
}
