import type { StepState } from '../../../machines/step-view.js';
import type { StepRow, Steps, TaskView } from '../views.js';
import { read } from './api.js';
import { type Child, h } from './dom.js';
import { here, hrefOf } from './place.js';
import { duration, moment, number } from './words.js';

const COLUMNS = ['#', 'Name', 'Kind', 'State', 'Attempts', 'Began', 'Time', 'Result or error'];
const OPEN_CHARS = 160;

const TONES: Record<StepState, string> = {
  running: 'running',
  waiting: 'waiting',
  retrying: 'stopping',
  done: 'completed',
  failed: 'failed',
  timed_out: 'failed',
  in_doubt: 'failed',
  cut_off: 'stopping',
  abandoned: 'canceled',
};

const inWords = (state: StepState): string => state.replace('_', ' ');

/** The steps that the page shows, and what they were read for. */
export interface ReadSteps extends Steps {
  key: string;
}

/** A step's commit adds no event, so it is the task's revision that says when to read again. */
export async function readSteps(task: TaskView, known?: ReadSteps): Promise<ReadSteps> {
  const query = { task: task.taskId, state: here().stepState, page: here().stepPage };
  const key = JSON.stringify([query, task.revision]);
  return key === known?.key ? known : { ...(await read('steps', query)), key };
}

function folded(text: string | undefined): Child {
  if (!text) return undefined;
  if (text.length <= OPEN_CHARS) return h('pre', {}, text);
  const opening = h('summary', {}, h('code', {}, `${text.slice(0, OPEN_CHARS)}…`));
  return h('details', {}, opening, h('pre', {}, text));
}

function remarkOn({ state, until, cutOffBy }: StepRow): Child {
  if (state === 'waiting') return until === undefined ? 'No deadline' : ['Until ', moment(until)];
  if (state === 'retrying' && until !== undefined) return ['Next attempt at ', moment(until)];
  if (state === 'cut_off') return 'It is idempotent, so it may run again';
  if (state !== 'in_doubt') return undefined;
  const cause = cutOffBy ? ` by ${cutOffBy === 'timeout' ? 'its timeoutMs' : 'a restart'}` : '';
  return `Cut off${cause}: it may or may not have had its effect`;
}

function timeOf({ state, beganAt, endedAt }: StepRow, now: number | undefined): Child {
  // The end of a step in doubt is only when that was noticed.
  if (state === 'in_doubt') return undefined;
  if (endedAt !== undefined) return duration(endedAt - beganAt);
  const goesOn = state === 'running' || state === 'waiting' || state === 'retrying';
  return goesOn && now !== undefined && `${duration(now - beganAt)} so far`;
}

function row(step: StepRow, now: number | undefined): HTMLElement {
  const { name, kind, state, attempts, question, result, error } = step;
  const began = new Date(step.beganAt);
  const cells = [
    number(step.number),
    h('bdi', {}, name),
    kind,
    h('span', { class: 'badge', 'data-state': TONES[state] }, inWords(state)),
    kind === 'step' && number(attempts),
    h('time', { title: began.toISOString() }, began.toLocaleTimeString('en-GB')),
    timeOf(step, now),
    [remarkOn(step), [question, step.arguments, result, error].map(folded)],
  ];
  return h(
    'tr',
    { 'data-key': step.number },
    cells.map((cell) => h('td', {}, cell)),
  );
}

function stateLinks({ counts }: Steps, total: number): HTMLElement {
  const chosen = here().stepState;
  const link = (stepState: string, name: string, count: number): Child => {
    const href = hrefOf({ stepState, stepPage: '' });
    const attributes = { href, 'data-key': stepState, 'aria-current': stepState === chosen };
    return (
      (count > 0 || stepState === chosen) &&
      h('a', attributes, `${name} `, h('b', {}, number(count)))
    );
  };
  return h(
    'nav',
    { class: 'chips', 'aria-label': 'States of steps' },
    link('', 'all', total),
    counts.map(([state, count]) => link(state, inWords(state), count)),
  );
}

function pageLinks({ page, pages }: Steps): Child {
  // The last page has no number, so that it follows a task that goes on.
  const link = (name: string, to: number): HTMLElement =>
    h('a', { href: hrefOf({ stepPage: to < pages ? String(to) : '' }), 'data-key': name }, name);
  return (
    pages > 1 &&
    h(
      'nav',
      { class: 'step-pages', 'aria-label': 'Pages of steps' },
      page > 1 && [link('First', 1), link('Earlier', page - 1)],
      h('span', { class: 'quiet' }, `Page ${number(page)} of ${number(pages)}`),
      page < pages && [link('Later', page + 1), link('Latest', pages)],
    )
  );
}

/** `now` is left out when nothing is known to be going on, so that no clock runs. */
export function stepTable(steps: Steps, now: number | undefined): Child {
  const total = steps.counts.reduce((sum, [, count]) => sum + count, 0);
  if (total === 0) return undefined;
  const head = COLUMNS.map((name) => h('th', {}, name));
  const rows = steps.steps.map((step) => row(step, now));
  return [
    h('header', {}, h('h2', {}, 'Steps'), stateLinks(steps, total), pageLinks(steps)),
    h('div', {}, h('table', {}, h('thead', {}, h('tr', {}, head)), h('tbody', {}, rows))),
  ];
}
