/** What a resumable agent's `turn` adds. docs/steps.md has the rules. */
import type { Json, Message, Part } from '../../machines/protocol/a2a.js';
import { TroupeError } from '../../machines/protocol/errors.js';
import type { StepError } from '../../machines/step-log.js';

export interface DurableSteps {
  /**
   * Calls `fn` and records its JSON result or its error. When `run` is called again, a finished step
   * gives what it recorded. One that was cut off runs again only if it is `idempotent`.
   *
   * @throws StepFailedError if `fn` threw.
   * @throws StepInterruptedError if nobody knows what `fn` did.
   */
  readonly step: <T>(
    name: string,
    fn: (context: StepContext) => T,
    options?: StepOptions,
  ) => Promise<AfterJson<Awaited<T>>>;

  /** Waits for so many milliseconds, or until a date. The task stays `working`. */
  readonly sleep: (name: string, time: number | Date) => Promise<void>;

  /**
   * Pauses as `input_required` until the caller, or a holder of `role`, answers. An `approvalRequest` is asked again until
   * it has a yes or a no.
   */
  readonly ask: (name: string, question: string | Part[], options?: AskOptions) => Promise<Answer>;

  /** Makes a secret URL for an outside system to call. */
  readonly callback: <T = Json>(name: string) => Promise<Callback<T>>;
}

export interface StepContext {
  /** The same for every attempt at this step, and for no other. Give it to the outside API. */
  key: string;
  /** Aborted at `timeoutMs`, and when the turn is. */
  signal: AbortSignal;
  /** Counted from 1. */
  attempt: number;
}

export interface StepOptions {
  /** Running it twice with one `key` does no harm, so it may run again after it was cut off. */
  idempotent?: boolean;
  /** How often to try again after `fn` throws. By default, never. */
  retries?: number;
  /** Before the first retry, and twice as long before each next. By default 1,000. */
  retryDelayMs?: number;
  retryIf?(error: unknown): boolean;
  /** For each attempt. A step that is not idempotent is then in doubt, and is not retried. */
  timeoutMs?: number;
}

export interface WaitOptions {
  /** After this long, the wait throws `WaitTimeoutError`. */
  timeoutMs?: number;
}

export interface AskOptions extends WaitOptions {
  /** Only a holder of this role can answer, and never the task's own principal. */
  role?: string;
}

export interface Answer {
  /** The text parts of `message`, joined by newlines. */
  text: string;
  message: Message;
  /** Whether the answer is a yes. */
  approved: boolean;
  /** The principal who answered. */
  by: string;
}

export interface Callback<T = Json> {
  /** Whoever has it can call it, so give it only to the system that is to. */
  readonly url: string;
  /** The body of the first POST to `url`, or the value of `server.signal`, even if that came earlier. */
  readonly wait: (options?: WaitOptions) => Promise<T>;
}

/** A value as it is after `JSON.stringify` and `JSON.parse`: a `Date` is a string. */
export type AfterJson<T> = T extends Json | undefined | void
  ? T
  : T extends { toJSON(): infer Plain }
    ? Plain
    : T extends object
      ? { [Key in keyof T]: AfterJson<T[Key]> }
      : T;

/** What `fn` threw, as it is recorded. It has the original's `name`, `message` and `code`. */
export class StepFailedError extends TroupeError {
  /** The step's name. */
  readonly step: string;
  readonly code?: string | number;

  constructor(step: string, { name, message, code }: StepError) {
    super(message);
    this.name = name;
    this.step = step;
    this.code = code;
  }
}

/** The step was cut off, so it may have had all of its effect, some, or none. */
export class StepInterruptedError extends TroupeError {
  readonly step: string;
  /** The step's `key`, by which the outside system can say what happened. */
  readonly key: string;

  constructor(step: string, key: string, message: string) {
    super(message);
    this.step = step;
    this.key = key;
  }
}

export class WaitTimeoutError extends TroupeError {
  readonly step: string;

  constructor(step: string, message: string) {
    super(message);
    this.step = step;
  }
}
