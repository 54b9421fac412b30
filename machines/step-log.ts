/** A task's private log. Its entries are part of the stored format. */
import type { Json, Part } from './protocol/a2a.js';

/** A `wait` is one call of a callback's `wait`. */
export type StepKind = 'step' | 'sleep' | 'ask' | 'callback' | 'wait';

interface ErrorFacts {
  name: string;
  message: string;
  code?: string | number;
}

/** An error as an operator reads it, without secrets. */
export interface Thrown extends ErrorFacts {
  /** The lines of its stack that name places. */
  stack: string[];
}

export interface StepError extends ErrorFacts {
  /** What was thrown, and then what caused each. The agent is not given it. */
  chain?: Thrown[];
}

export type StepOutcome =
  | { type: 'value'; value?: Json }
  | { type: 'error'; error: StepError }
  /** Nobody knows what the step did. */
  | { type: 'doubt'; cutOffBy: 'restart' | 'timeout' }
  | { type: 'timeout' };

export interface ArtifactFacts {
  id: string;
  name?: string;
  mediaType: string;
  kind: 'text' | 'bytes' | 'json';
  bytes: number;
  sha256: string;
  expiresAt?: number;
  idleUntil?: number;
}

/** What a step did to its session, so that a replay can do it again. */
export interface StepChanges {
  remembered?: Json[];
  stored?: { artifact: ArtifactFacts; base64: string }[];
  released?: string[];
}

interface Began {
  type: 'began';
  step: string;
  kind: StepKind;
  name: string;
  idempotent?: boolean;
  /** When a sleep ends, or a wait runs out. */
  until?: number;
  question?: Part[];
  /** The secret part of a callback's URL. */
  token?: string;
}

export interface Signal {
  type: 'signal';
  at: number;
  id: string;
  name: string;
  /** The callback whose URL it came to. From the host program, it is for any of that name. */
  step?: string;
  value?: Json;
}

/** A profile's call of a tool or its model, for operators: once with its arguments, and once with its result. */
export interface ToolTrace {
  /** No other in the task has it. The step that runs the call has it too. */
  name: string;
  isModel?: boolean;
  input?: Json;
  output?: Json;
  /** The model was told the output as an error. */
  failed?: boolean;
  /** What a call of the model has used. */
  tokens?: Record<string, number>;
}

export type ToolCallRecord = ToolTrace & { beganAt: number; endedAt?: number };

export type StepNews =
  | ({ type: 'tool' } & ToolTrace)
  /** What the agent is to be told to abandon, should the task end from here on. */
  | { type: 'holds'; memos: Json[] }
  /** `run` was called. */
  | { type: 'run'; bootId: string }
  /** A wait began, or an attempt at a step is about to. */
  | Began
  /** An attempt failed, and another is to follow. */
  | { type: 'faltered'; step: string; error: StepError; retryAt: number }
  /** `signal` is the id of the one that a wait took. */
  | { type: 'ended'; step: string; outcome: StepOutcome; changes?: StepChanges; signal?: string }
  /** `event` is the number of the event that holds the caller's message. */
  | { type: 'answer'; step: string; event: number }
  /** This is why the task failed: what was thrown, and then what caused each. */
  | { type: 'threw'; chain: Thrown[] }
  /** The step's error ended `run`. */
  | { type: 'fatal'; step: string };

export type StepEntry = (StepNews & { at: number }) | Signal;

/** All that the log says of one step. */
export interface Step extends Omit<Began, 'type'> {
  beganAt: number;
  attempts: number;
  /** How many of them threw and were followed by another. */
  failures: number;
  /** The run of the server that made the latest attempt. */
  bootId: string;
  /** Between two attempts. */
  retry?: { at: number; error: StepError };
  answers: { at: number; event: number }[];
  end?: { at: number; order: number; outcome: StepOutcome; changes?: StepChanges; signal?: string };
  isFatal?: boolean;
}

/** A step is known by its turn, its name, and how often that name has come. */
export function stepId(turn: number, name: string, occurrence: number | string): string {
  return `${turn} ${occurrence} ${name}`;
}

/** The fold of a task's entries. */
export class StepLog {
  /** By id, in the order that they began. */
  readonly steps = new Map<string, Step>();
  /** By id, in the order that they came. */
  readonly signals = new Map<string, Signal>();
  /** The signals that a wait has taken. */
  readonly taken = new Set<string>();
  /** By name. */
  readonly toolCalls = new Map<string, ToolCallRecord>();
  holds: Json[] = [];
  hasCallbacks = false;
  threw?: Thrown[];
  #bootId = '';
  #ends = 0;

  constructor(entries: readonly StepEntry[] = []) {
    for (const entry of entries) this.add(entry);
  }

  add(entry: StepEntry): void {
    if (entry.type === 'run') return void (this.#bootId = entry.bootId);
    if (entry.type === 'signal') return void this.signals.set(entry.id, entry);
    if (entry.type === 'holds') return void (this.holds = entry.memos);
    if (entry.type === 'threw') return void (this.threw = entry.chain);
    if (entry.type === 'tool') {
      const { type: _, at, ...trace } = entry;
      const { input = trace.input, beganAt = at } = this.toolCalls.get(entry.name) ?? {};
      const endedAt = trace.output === undefined ? undefined : at;
      return void this.toolCalls.set(entry.name, { ...trace, input, beganAt, endedAt });
    }
    const known = this.steps.get(entry.step);
    if (entry.type === 'began') {
      const { type: _, at, ...began } = entry;
      const { beganAt = at, attempts = 0, failures = 0, answers = [] } = known ?? {};
      const counts = { attempts: attempts + 1, failures };
      this.steps.set(entry.step, { beganAt, answers, bootId: this.#bootId, ...began, ...counts });
      this.hasCallbacks ||= entry.token !== undefined;
    } else if (known) {
      this.#update(known, entry);
    }
  }

  #update(step: Step, entry: StepEntry): void {
    const { at } = entry;
    if (entry.type === 'answer') step.answers.push({ at, event: entry.event });
    if (entry.type === 'fatal') step.isFatal = true;
    if (entry.type === 'faltered') {
      step.retry = { at: entry.retryAt, error: entry.error };
      step.failures++;
    }
    if (entry.type === 'ended') {
      step.retry = undefined;
      const { outcome, changes, signal } = entry;
      step.end = { at, order: ++this.#ends, outcome, changes, signal };
      if (signal !== undefined) this.taken.add(signal);
    }
  }
}

/** Whether the entry shows that the task is getting somewhere. */
export function isProgress(entry: StepEntry): boolean {
  return entry.type === 'ended' && entry.outcome.type !== 'doubt';
}
