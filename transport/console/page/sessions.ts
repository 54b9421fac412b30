import type { SessionRow, Sessions, SessionState } from '../views.js';
import { sessionChart } from './chart.js';
import { type Child, h } from './dom.js';
import { ALL_TASKS, hrefOf } from './place.js';
import { counted, empty, number, taskLink } from './words.js';

const COLUMNS = ['Session', 'State', 'Held by', 'Queue'];
const IN_WORDS: Partial<Record<SessionState, string>> = {
  waiting: 'waiting for a slot',
  restored: 'being recovered',
};

function row({ principal, contextId, state, holder, queue, queued }: SessionRow): HTMLElement {
  const href = hrefOf({ ...ALL_TASKS, principal, context: contextId, task: '' });
  const more = queued - queue.length;
  return h(
    'tr',
    { 'data-key': JSON.stringify([principal, contextId]) },
    h('td', {}, h('a', { href }, contextId), h('bdi', { class: 'quiet' }, principal)),
    h('td', {}, h('span', { class: 'badge', 'data-state': state }, IN_WORDS[state] ?? state)),
    h('td', {}, holder && taskLink(holder)),
    h(
      'td',
      {},
      h(
        'ol',
        {},
        queue.map((task) => h('li', { 'data-key': task.taskId }, taskLink(task))),
      ),
      more > 0 && h('span', { class: 'quiet' }, `and ${number(more)} more`),
    ),
  );
}

export function sessionsView({ sessions, busy, stored }: Sessions, live: boolean): Child {
  const heading = h('h1', {}, 'Sessions');
  if (!live) {
    return [
      heading,
      empty(
        `${counted(stored, 'session')} stored`,
        'Queues and slots exist only in a running server.',
      ),
    ];
  }
  const cut =
    busy > sessions.length
      ? ` The first ${sessions.length} are shown: those that a task holds, then the longest queues.`
      : '';
  const table = h(
    'table',
    {},
    h(
      'thead',
      {},
      h(
        'tr',
        {},
        COLUMNS.map((name) => h('th', {}, name)),
      ),
    ),
    h('tbody', {}, sessions.map(row)),
  );
  return [
    heading,
    h(
      'p',
      { class: 'quiet' },
      `${number(busy)} busy of ${number(stored)} stored. A session runs one turn at a time, in order.${cut}`,
    ),

    busy > 0
      ? table
      : empty('Every session is idle', 'One is listed here while it has a turn queued or running.'),
    sessionChart(sessions.map(({ state }) => state)),
  ];
}
