import { stateName } from '../../../machines/protocol/a2a.js';
import type { NumberedEvent } from '../../../machines/task-log.js';
import { h } from './dom.js';

/** The chart as the server drew it from the machine. Its states are `task.working.running`. */
function copyOf(name: 'task' | 'session'): SVGSVGElement {
  const template = document.querySelector<HTMLTemplateElement>(`#${name}-template`);
  const svg = template?.content.querySelector('svg')?.cloneNode(true) as SVGSVGElement;
  for (const title of svg.querySelectorAll('title')) title.remove();
  return svg;
}

/** A state and those that hold it, the innermost first. */
function lineOf(id: string): string[] {
  return id.split('.').map((_, index, keys) => keys.slice(0, keys.length - index).join('.'));
}

function mark(svg: SVGSVGElement, id: string, as: string): Element | null {
  const element = svg.querySelector(`[id="${id}"]`);
  element?.classList.add(as);
  return element;
}

/** The innermost arrow between two states: either end may be drawn at a state that holds it. */
function markMove(svg: SVGSVGElement, from: string, to: string): void {
  for (const source of lineOf(from)) {
    for (const target of lineOf(to)) {
      if (!mark(svg, `${source}--${target}`, 'taken')) continue;
      mark(svg, source, 'taken');
      return;
    }
  }
}

const STARTING = ['working.committing', 'working.running'];

/** The states that the log shows a task to have been in. It does not show a restart. */
function pathOf(log: NumberedEvent[]): string[] {
  const path = ['new'];
  let last = '';
  for (const { event } of log) {
    if (!('status' in event)) continue;
    const state = stateName(event.status.state);
    if (state !== 'working') {
      if (state !== last) path.push(state);
    } else if (last === 'submitted') {
      path.push(...STARTING);
    } else if (last !== 'working') {
      path.push('working.queued', ...STARTING);
    } else if (!event.status.message && !event.metadata) {
      // Only the end of a wait says `working` again and nothing else.
      path.push('working.waiting', 'working.queued', ...STARTING);
    }
    last = state;
  }
  return path;
}

/** `current` is the state of the task's stored snapshot. */
export function taskChart(log: NumberedEvent[], current: string): HTMLElement {
  const svg = copyOf('task');
  const path = pathOf(log);
  // A task that has woken is `working` before it has started again.
  if (current === 'working.queued' && path.at(-3) === current) path.splice(-STARTING.length);
  if (path.at(-1) !== current) path.push(current);
  const ids = path.map((state) => `task.${state}`);
  const moves = new Set(ids.map((id, index) => `${ids[index - 1] ?? 'start'} ${id}`));
  for (const move of moves) {
    const [from = '', to = ''] = move.split(' ');
    markMove(svg, from, to);
    for (const holder of lineOf(to).slice(0, -1)) mark(svg, holder, 'taken');
  }
  mark(svg, `task.${current}`, 'current');
  const label = `Statechart. Now in ${current}. Has been in: ${[...new Set(path)].join(', ')}`;
  const state = current.split('.')[0];
  return h(
    'figure',
    { class: 'chart', role: 'img', 'aria-label': label, 'data-state': state },
    svg,
  );
}

export function sessionChart(states: string[]): HTMLElement {
  const svg = copyOf('session');
  for (const state of states)
    mark(svg, `session.${state}`, 'current')?.setAttribute('data-state', state);
  const label = 'Statechart of a session, with the states that sessions are in';
  return h('figure', { class: 'chart', role: 'img', 'aria-label': label }, svg);
}
