import { hash } from 'node:crypto';
import type { StepLog } from '../../machines/step-log.js';
import {
  artifactIdOf,
  type OutputEvent,
  type Source,
  type TaskEvent,
} from '../../machines/task-log.js';
import type { Outputs } from '../turn/outputs.js';

type Author = { step: string; attempt: number };

const authorOf = ({ source }: TaskEvent): Author | undefined =>
  source && 'step' in source ? source : undefined;

const nameOf = ({ step, attempt }: Author): string => `${attempt} ${step}`;

/** The events that stand: without those that were withdrawn, and without the withdrawals. */
export function standing<Event extends TaskEvent>(events: Event[]): Event[] {
  const withdrawn = new Set(
    events.flatMap(({ source }) => (source && 'withdraws' in source ? source.withdraws : [])),
  );
  return events.filter((event) => {
    const author = authorOf(event);
    const isWithdrawal = event.source !== undefined && 'withdraws' in event.source;
    return !isWithdrawal && !(author && withdrawn.has(nameOf(author)));
  });
}

/** Whether an attempt wrote this and did not live to be its step's last. */
export function isCutOff(event: TaskEvent, { steps }: StepLog): boolean {
  const author = authorOf(event);
  if (!author) return false;
  const step = steps.get(author.step);
  return !step?.end || step.attempts !== author.attempt || step.end.outcome.type === 'doubt';
}

/** What a resumable turn has told its caller, so that each piece is told once. */
export class Ledger {
  readonly #turn: number;
  readonly #outputs: Outputs;
  /** Of what earlier runs said outside any step: where, and how often each thing. */
  readonly #places = new Set<string>();
  readonly #digests = new Map<string, number>();
  readonly #authors = new Set<string>();
  #events: OutputEvent[];

  constructor(turn: number, outputs: Outputs, committed: TaskEvent[]) {
    this.#turn = turn;
    this.#outputs = outputs;
    const events = standing(committed);
    let last: string | undefined;
    for (const { source } of events) {
      // A long text is several events with one source.
      if (source?.turn !== turn || !('place' in source) || source.place + source.digest === last)
        continue;
      last = source.place + source.digest;
      this.#places.add(source.place);
      this.#digests.set(source.digest, (this.#digests.get(source.digest) ?? 0) + 1);
    }
    this.#events = [];
    this.add(events.filter((event): event is OutputEvent => !('status' in event)));
    this.#restore();
  }

  /**
   * The source of something said outside any step, or nothing if an earlier run has said it. That is
   * known by its content, which outlasts a deploy that moves steps, or else by its place among the
   * steps, which outlasts a change of wording such as a time.
   */
  sourceOf(place: string, content: unknown): Source | undefined {
    const digest = hash('sha256', JSON.stringify(content), 'base64url').slice(0, 16);
    const times = this.#digests.get(digest) ?? 0;
    if (times > 0) return void this.#digests.set(digest, times - 1);
    return this.#places.has(place) ? undefined : { turn: this.#turn, place, digest };
  }

  add(events: OutputEvent[]): void {
    for (const event of events) {
      const author = authorOf(event);
      if (author) this.#authors.add(nameOf(author));
      this.#events.push(event);
    }
  }

  /** The events that take back what was cut off before this run. */
  withdrawCutOff(log: StepLog): OutputEvent[] {
    const authors = this.#events.flatMap(
      (event) => (isCutOff(event, log) && authorOf(event)) || [],
    );
    return this.withdraw(...authors);
  }

  /** The events that leave each artifact as if these attempts had written nothing. */
  withdraw(...authors: Author[]): OutputEvent[] {
    const names = new Set(authors.map(nameOf).filter((name) => this.#authors.has(name)));
    if (names.size === 0) return [];
    const isTheirs = (event: OutputEvent): boolean => {
      const author = authorOf(event);
      return author !== undefined && names.has(nameOf(author));
    };
    const touched = new Map(this.#events.filter(isTheirs).map((one) => [artifactIdOf(one), one]));
    this.#events = this.#events.filter((event) => !isTheirs(event));
    this.#restore();
    const source = { turn: this.#turn, withdraws: [...names] };
    return [...touched].flatMap(([id, sample]) => {
      const left = this.#events.filter((event) => artifactIdOf(event) === id);
      return this.#outputs.restate(sample, left).map((event) => ({ ...event, source }));
    });
  }

  #restore(): void {
    this.#outputs.restore(this.#events, ({ source }) => source?.turn === this.#turn);
  }
}
