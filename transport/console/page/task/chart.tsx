import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { stateName } from '../../../../machines/protocol/a2a.js';
import type { NumberedEvent } from '../../../../machines/task-log.js';

interface ChartProps {
  name: 'task' | 'session';
  label: string;
  /** What is marked. The picture is drawn again when this changes. */
  states: string[];
  markUp: (svg: Element) => void;
}

/** A narrow screen has room for only a part of the chart. */
function showCurrent(figure: Element): void {
  const state = figure.querySelector('.current')?.getBoundingClientRect();
  const { x, width } = figure.getBoundingClientRect();
  if (state) figure.scrollLeft += state.x + state.width / 2 - (x + width / 2);
}

/** The chart as the server drew it from the machine. Its states are `task.working.running`. */
function Chart({ name, label, states, markUp }: ChartProps): VNode {
  const figure = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const template = document.querySelector<HTMLTemplateElement>(`#${name}-template`);
    const svg = template?.content.querySelector('svg')?.cloneNode(true) as Element;
    for (const title of svg.querySelectorAll('title')) title.remove();
    markUp(svg);
    if (!figure.current) return;
    figure.current.replaceChildren(svg);
    showCurrent(figure.current);
  }, [name, states.join()]);
  return <figure ref={figure} class="chart card" role="img" aria-label={label} />;
}

/** A state and those that hold it, the innermost first. */
function lineOf(id: string): string[] {
  return id.split('.').map((_, index, keys) => keys.slice(0, keys.length - index).join('.'));
}

function mark(svg: Element, id: string, as: string): Element | null {
  const element = svg.querySelector(`[id="${id}"]`);
  element?.classList.add(as);
  return element;
}

/** The innermost arrow between two states: either end may be drawn at a state that holds it. */
function markMove(svg: Element, from: string, to: string): void {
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
export function TaskChart({ log, current }: { log: NumberedEvent[]; current: string }): VNode {
  const path = pathOf(log);
  // A task that has woken is `working` before it has started again.
  if (current === 'working.queued' && path.at(-3) === current) path.splice(-STARTING.length);
  if (path.at(-1) !== current) path.push(current);

  function markUp(svg: Element): void {
    const ids = path.map((state) => `task.${state}`);
    for (const move of new Set(ids.map((id, index) => `${ids[index - 1] ?? 'start'} ${id}`))) {
      const [from = '', to = ''] = move.split(' ');
      markMove(svg, from, to);
      for (const holder of lineOf(to).slice(0, -1)) mark(svg, holder, 'taken');
    }
    mark(svg, `task.${current}`, 'current')?.setAttribute(
      'data-state',
      current.replace(/\..*/, ''),
    );
  }
  const label = `Statechart. Now in ${current}. Has been in: ${[...new Set(path)].join(', ')}`;
  return <Chart name="task" label={label} states={path} markUp={markUp} />;
}

export function SessionChart({ states }: { states: string[] }): VNode {
  function markUp(svg: Element): void {
    for (const state of states)
      mark(svg, `session.${state}`, 'current')?.setAttribute('data-state', state);
  }
  const label = 'Statechart of a session, with the states that sessions are in';
  return <Chart name="session" label={label} states={states} markUp={markUp} />;
}
