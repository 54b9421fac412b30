import { stateName } from '../../../machines/protocol/a2a.js';
import type { Listing, TaskRow } from '../views.js';
import { type Child, h } from './dom.js';
import { here, hrefOf } from './place.js';
import { ago, badge, empty, number, shortId, stateWords, titleOf } from './words.js';

export function stateChips({ counts }: Listing): Child {
  const chosen = here().state;
  const chip = (state: string, name: string, count: number): Child =>
    (count > 0 || state === chosen || !state) &&
    h(
      'a',
      {
        href: hrefOf({ state, before: '' }),
        'data-key': state,
        'data-state': state || undefined,
        'aria-current': state === chosen,
      },
      `${name} `,
      h('b', {}, number(count)),
    );
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  return [
    chip('', 'all', total),
    counts.map(([state, count]) => chip(stateName(state), stateWords(state), count)),
  ];
}

function row(task: TaskRow): HTMLElement {
  const { taskId, state, principal, statusAt } = task;
  return h(
    'a',
    {
      class: 'row',
      href: hrefOf({ task: taskId }),
      'data-key': taskId,
      'aria-current': taskId === here().task,
    },
    h('bdi', { class: 'title' }, titleOf(task)),
    ago(statusAt),
    h('span', { class: 'about' }, badge(state), h('bdi', {}, principal)),
    h('code', {}, shortId(taskId)),
  );
}

export function taskRows({ tasks, older }: Listing): Child {
  const { state, principal, context, ticketRun, before } = here();
  const pages = [
    before && h('a', { href: hrefOf({ before: '' }), 'data-key': 'newest' }, '↑ Newest'),
    older && h('a', { href: hrefOf({ before: older }), 'data-key': 'older' }, 'Older ↓'),
  ];
  const nothing =
    state || principal || context || ticketRun || before
      ? empty('No task matches', 'A principal, a context or a ticket run must be given in full.')
      : empty('No tasks yet', 'They appear here as soon as they are stored.');
  return [
    tasks.length > 0 ? tasks.map(row) : nothing,
    h('nav', { class: 'pages', 'aria-label': 'Pages' }, pages),
  ];
}
