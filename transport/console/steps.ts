import { type Json, type Part, textOf } from '../../machines/protocol/a2a.js';
import { quote } from '../../machines/protocol/errors.js';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import { STEP_STATES, type StepView, stepViewsOf } from '../../machines/step-view.js';
import type { Subject } from './subject.js';
import { storedTask } from './task-view.js';
import type { StepRow, Steps } from './views.js';

const SHOWN = { steps: 50, waits: 5, chars: 2000 };

function wordsOf(question: Part[]): string {
  return textOf(question) || JSON.stringify(question);
}

/** An answer's whole message is already among the task's messages. */
function resultOf(kind: StepView['kind'], result: Json): string {
  return JSON.stringify(result, kind === 'ask' ? ['text', 'approved', 'by'] : undefined);
}

function rowOf({ live }: Subject, { name, question, result, error, ...facts }: StepView): StepRow {
  // Secrets go first, or one that the cut falls in would be left half visible.
  const shown = (text: string): string => {
    const clean = live?.service.secrets.redact(text) ?? text;
    return clean.length > SHOWN.chars ? `${clean.slice(0, SHOWN.chars)}…` : clean;
  };
  const code = error?.code === undefined ? '' : ` (${error.code})`;
  return {
    ...facts,
    name: shown(name),
    question: question && shown(wordsOf(question)),
    arguments: facts.arguments === undefined ? undefined : shown(JSON.stringify(facts.arguments)),
    result: result === undefined ? undefined : shown(resultOf(facts.kind, result)),
    error: error && shown(`${error.name}${code}: ${error.message}`),
  };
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
  const store = subject.store();
  const { state, page: wanted = Infinity } = choiceOf(query);
  const record = await storedTask(store, query.get('task') ?? '');
  const all = stepViewsOf(record, await store.tasks.steps(record.taskId));
  const inState = (...states: string[]): StepView[] =>
    all.filter((step) => states.includes(step.state));

  const chosen = state ? inState(state) : all;
  const pages = Math.max(1, Math.ceil(chosen.length / SHOWN.steps));
  const page = Math.min(wanted, pages);
  const waits = inState('waiting', 'retrying').toSorted(
    (a, b) => (a.until ?? Number.MAX_VALUE) - (b.until ?? Number.MAX_VALUE),
  );
  const rows = (steps: StepView[]): StepRow[] => steps.map((step) => rowOf(subject, step));
  return {
    steps: rows(chosen.slice((page - 1) * SHOWN.steps, page * SHOWN.steps)),
    page,
    pages,
    counts: STEP_STATES.map((one) => [one, inState(one).length]),
    waits: rows(waits.slice(0, SHOWN.waits)),
  };
}
