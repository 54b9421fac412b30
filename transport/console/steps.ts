import type { Json } from '../../machines/protocol/a2a.js';
import { quote } from '../../machines/protocol/errors.js';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import type { StepEntry, StepError } from '../../machines/step-log.js';
import {
  failureIn,
  restartsIn,
  STEP_STATES,
  type StepView,
  stepViewsOf,
} from '../../machines/step-view.js';
import type { TaskRecord } from '../../storage/records.js';
import { cutTo, wordsOf } from './excerpts.js';
import { type Subject, withoutSecrets } from './subject.js';
import { storedTask } from './task-view.js';
import type { StepRow, Steps } from './views.js';

const SHOWN = { steps: 50, waits: 5, tries: 20, restarts: 50, chars: 2000 };

function lineOf({ name, code, message }: StepError): string {
  return `${name}${code === undefined ? '' : ` (${code})`}: ${message}`;
}

/** An answer's whole message is already among the task's messages. */
function resultOf(kind: StepView['kind'], result: Json): string {
  return JSON.stringify(result, kind === 'ask' ? ['text', 'approved', 'by'] : undefined);
}

function rowOf({ live }: Subject, step: StepView, chars = SHOWN.chars): StepRow {
  const { name, question, result, error, tries, ...facts } = step;
  let isCut: true | undefined;
  // Secrets go first, or one that the cut falls in would be left half visible.
  const shown = (text: string): string => {
    const clean = withoutSecrets(live, text);
    if (clean.length > chars) isCut = true;
    return cutTo(chars, clean);
  };
  const row = {
    ...facts,
    name: shown(name),
    question: question && shown(wordsOf(question)),
    arguments: facts.arguments === undefined ? undefined : shown(JSON.stringify(facts.arguments)),
    result: result === undefined ? undefined : shown(resultOf(facts.kind, result)),
    error: error && shown(lineOf(error)),
    chain: error?.chain,
    tries: tries
      ?.slice(-SHOWN.tries)
      .map((attempt) => ({ ...attempt, error: attempt.error && shown(lineOf(attempt.error)) })),
  };
  return { ...row, isCut };
}

async function logOf(subject: Subject, query: URLSearchParams): Promise<[TaskRecord, StepEntry[]]> {
  const store = subject.store();
  const record = await storedTask(store, query.get('task') ?? '');
  return [record, await store.tasks.steps(record.taskId)];
}

/** One step, with none of its texts cut short. */
export async function wholeStepOf(subject: Subject, query: URLSearchParams): Promise<StepRow> {
  const step = stepViewsOf(...(await logOf(subject, query)))[Number(query.get('number')) - 1];
  if (!step) throw invalidParams('number', "must be that of one of the task's steps");
  return rowOf(subject, step, Infinity);
}

function choiceOf(query: URLSearchParams): { state: string; page?: number } {
  const [state, page] = [query.get('state') ?? '', query.get('page')];
  if (state && !STEP_STATES.some((known) => known === state)) {
    throw invalidParams('state', `must be one of ${STEP_STATES.join(', ')}, not ${quote(state)}`);
  }
  if (page && !/^[1-9]\d*$/.test(page)) {
    throw invalidParams('page', `must be a number from 1, not ${quote(page)}`);
  }
  return { state, page: page ? Number(page) : undefined };
}

/** One page of a task's steps: the last, unless the query names another. */
export async function stepsOf(subject: Subject, query: URLSearchParams): Promise<Steps> {
  const { state, page: wanted = Infinity } = choiceOf(query);
  const [record, entries] = await logOf(subject, query);
  const all = stepViewsOf(record, entries);
  const inState = (...states: string[]): StepView[] =>
    all.filter((step) => states.includes(step.state));

  const chosen = state ? inState(state) : all;
  const pages = Math.max(1, Math.ceil(chosen.length / SHOWN.steps));
  const page = Math.min(wanted, pages);
  const waits = inState('waiting', 'retrying').toSorted(
    (a, b) => (a.until ?? Number.MAX_VALUE) - (b.until ?? Number.MAX_VALUE),
  );
  const rows = (steps: StepView[]): StepRow[] => steps.map((step) => rowOf(subject, step));
  const [first, end] = [(page - 1) * SHOWN.steps, page * SHOWN.steps];
  const [from = -Infinity, to = Infinity] = [
    chosen[first - 1]?.beganAt,
    page < pages ? chosen[end - 1]?.beganAt : undefined,
  ];
  const restarts = restartsIn(entries).filter((at) => from < at && at <= to);
  // Its chain is stored without secrets. Its step's name is not, since a replay must match that.
  const failure = failureIn(entries);
  if (failure?.step) failure.step = cutTo(SHOWN.chars, withoutSecrets(subject.live, failure.step));
  return {
    steps: rows(chosen.slice(first, end)),
    page,
    pages,
    counts: STEP_STATES.map((one) => [one, inState(one).length]),
    waits: rows(waits.slice(0, SHOWN.waits)),
    restarts: restarts.slice(-SHOWN.restarts),
    failure,
  };
}
