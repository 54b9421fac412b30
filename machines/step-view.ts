/** A task's steps as an operator sees them, in the console and in an export. */
import { withoutCallbackTokens } from './callback-token.js';
import { isTerminal, type Json, type Part, type TaskState } from './protocol/a2a.js';
import { type Step, type StepEntry, type StepError, type StepKind, StepLog } from './step-log.js';
import type { Thrown, ToolCallRecord } from './step-log.js';
import { chartStateOf, type TaskSnapshot } from './task-terms.js';

export const STEP_STATES = [
  'running',
  'waiting',
  /** Between two attempts. */
  'retrying',
  'done',
  'failed',
  'timed_out',
  /** It was cut off, and nobody knows what it did. */
  'in_doubt',
  /** It was cut off, and is idempotent, so it may run again. */
  'cut_off',
  /** Its turn ended while it waited. */
  'abandoned',
] as const;

export type StepState = (typeof STEP_STATES)[number];

/** One that was cut off has no end. */
export interface AttemptView {
  beganAt: number;
  endedAt?: number;
  error?: StepError;
}

export interface StepView {
  /** Counts a task's steps from 1, in the order that they began. */
  number: number;
  /** A call that no step runs has none: it may begin in one turn and end in another. */
  turn?: number;
  name: string;
  /** The last two are a profile's calls. A tool's lasts from the model's request to its result. */
  kind: StepKind | 'tool' | 'model';
  state: StepState;
  attempts: number;
  /** Each of them, if the first did not end the step. */
  tries?: AttemptView[];
  idempotent?: boolean;
  beganAt: number;
  endedAt?: number;
  /** When a sleep ends, a wait runs out, or the next attempt is due. */
  until?: number;
  question?: Part[];
  arguments?: Json;
  result?: Json;
  tokens?: Record<string, number>;
  /** That of its last attempt. */
  error?: StepError;
  cutOffBy?: 'restart' | 'timeout';
}

type Unnumbered = Omit<StepView, 'number'>;

const ENDS = { value: 'done', error: 'failed', timeout: 'timed_out', doubt: 'in_doubt' } as const;

/** A step's id begins with its turn. A wait's is a count, a colon, and the id of its callback. */
const turnOf = ({ step }: Step): number => Number(/\d+(?= )/.exec(step)?.[0]);

/** By the id of their step. */
function attemptsIn(entries: readonly StepEntry[]): Map<string, AttemptView[]> {
  const attempts = new Map<string, AttemptView[]>();
  for (const entry of entries) {
    if (!('step' in entry) || entry.step === undefined) continue;
    const known = attempts.get(entry.step) ?? [];
    const last = known.at(-1);
    attempts.set(entry.step, known);
    if (entry.type === 'began') known.push({ beganAt: entry.at });
    if (!last || last.endedAt !== undefined) continue;
    if (entry.type === 'faltered') Object.assign(last, { endedAt: entry.at, error: entry.error });
    if (entry.type === 'ended' && entry.outcome.type !== 'doubt') last.endedAt = entry.at;
  }
  return attempts;
}

/** The times at which a task went on in another process than the one before. */
export function restartsIn(entries: readonly StepEntry[]): number[] {
  const runs = entries.filter((entry) => entry.type === 'run');
  return runs
    .filter(({ bootId }, index) => bootId !== (runs[index - 1]?.bootId ?? bootId))
    .map(({ at }) => at);
}

export interface Failure {
  /** What was thrown, and then what caused each. */
  chain: Thrown[];
  /** The step that it was thrown in. */
  step?: string;
}

/** Why a task failed, if its agent threw. */
export function failureIn(entries: readonly StepEntry[]): Failure | undefined {
  const { threw, steps } = new StepLog(entries);
  if (!threw) return undefined;
  for (const { name, isFatal, end } of steps.values()) {
    if (!isFatal || end?.outcome.type !== 'error') continue;
    // What `run` got from the step is a copy, with neither the causes nor the stack of the original.
    const { message, chain = [] } = end.outcome.error;
    const copy = threw.findLastIndex((error) => message.startsWith(error.message));
    if (chain.length > 0 && copy >= 0)
      return { chain: [...threw.slice(0, copy), ...chain], step: name };
  }
  return { chain: threw };
}

/** With no callback's token, wherever the agent has put one. */
export function stepViewsOf(
  { state, snapshot }: { state: TaskState; snapshot: TaskSnapshot },
  entries: readonly StepEntry[],
): StepView[] {
  const { resumable, turn } = snapshot.context;
  const isRunning = chartStateOf(snapshot) === 'working.running';
  const { steps, toolCalls } = new StepLog(entries);
  const tries = attemptsIn(entries);
  const lastRun = entries.findLast((entry) => entry.type === 'run');

  // The log says only that a step began. Whether it still goes on follows from its task.
  function stateOf(step: Step): StepState {
    if (step.end) return ENDS[step.end.outcome.type];
    const goesOn = resumable && !isTerminal(state) && turnOf(step) === turn;
    if (step.retry) return goesOn ? 'retrying' : 'abandoned';
    if (step.kind !== 'step') return goesOn ? 'waiting' : 'abandoned';
    if (goesOn && isRunning && step.bootId === lastRun?.bootId) return 'running';
    return step.idempotent ? 'cut_off' : 'in_doubt';
  }

  const runs = new Map(
    [...steps.values()].filter(({ kind }) => kind === 'step').map((step) => [step.name, step]),
  );

  /** In a resumable turn a step of the same name runs the call, and knows of its attempts. */
  function viewOfCall(call: ToolCallRecord): Unnumbered {
    const { name, isModel, input, output, failed, tokens, beganAt, endedAt } = call;
    const step = runs.get(name);
    const run = step && viewOf(step);
    const open = isTerminal(state) ? 'abandoned' : 'running';
    const ended = failed ? 'failed' : 'done';
    const own = endedAt === undefined ? open : ended;
    return {
      attempts: 1,
      ...run,
      name,
      kind: isModel ? 'model' : 'tool',
      state: run && run.state !== 'done' ? run.state : own,
      beganAt,
      endedAt,
      arguments: input,
      // Unlike the step's, it is stored without secrets.
      result: output,
      tokens,
    };
  }

  function viewOf(step: Step): Unnumbered {
    const { name, kind, attempts, idempotent, beganAt, question, retry, end } = step;
    const outcome = end?.outcome;
    return {
      turn: turnOf(step),
      name,
      kind,
      state: stateOf(step),
      attempts,
      tries: attempts > 1 || retry ? tries.get(step.step) : undefined,
      idempotent,
      beganAt,
      endedAt: end?.at,
      until: retry?.at ?? step.until,
      question,
      result: outcome?.type === 'value' ? outcome.value : undefined,
      error: outcome?.type === 'error' ? outcome.error : retry?.error,
      cutOffBy: outcome?.type === 'doubt' ? outcome.cutOffBy : undefined,
    };
  }

  const inOrder = new Set(
    entries.flatMap((entry): Step | ToolCallRecord | [] => {
      if (entry.type === 'tool') return toolCalls.get(entry.name) ?? [];
      if (entry.type !== 'began') return [];
      return (entry.kind === 'step' && toolCalls.get(entry.name)) || steps.get(entry.step) || [];
    }),
  );
  return Array.from(inOrder, (one, index) => {
    const view = { number: index + 1, ...('step' in one ? viewOf(one) : viewOfCall(one)) };
    return JSON.parse(withoutCallbackTokens(JSON.stringify(view))) as StepView;
  });
}
