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

/** `states` are the stored ones, in order. Once `working` is stored, the chart is in `running`. */
export function taskChart(states: string[]): HTMLElement {
  const svg = copyOf('task');
  const path = ['new', ...states]
    .flatMap((state) => (state === 'working' ? ['working.committing', 'working.running'] : state))
    .map((state) => `task.${state}`);
  let from = 'start';
  for (const id of path) {
    markMove(svg, from, id);
    for (const holder of lineOf(id).slice(0, -1)) mark(svg, holder, 'taken');
    from = id;
  }
  mark(svg, from, 'current');
  const label = `Statechart. Path taken: ${states.join(', ')}`;
  return h(
    'figure',
    { class: 'chart', role: 'img', 'aria-label': label, 'data-state': states.at(-1) },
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
