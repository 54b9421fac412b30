/** How times, counts, states and tasks read, wherever they appear. */
import { stateName, type TaskState } from '../../../machines/protocol/a2a.js';
import type { TaskName } from '../views.js';
import { h } from './dom.js';
import { hrefOf } from './place.js';

export const number = (count: number): string => count.toLocaleString('en');

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (ms < 1000) return `${Math.max(0, ms)} ms`;
  if (seconds < 10) return `${(Math.floor(ms / 100) / 10).toFixed(1)} s`;
  if (minutes < 1) return `${seconds} s`;
  if (hours < 1) return `${minutes} min ${seconds % 60} s`;
  return hours < 24
    ? `${hours} h ${minutes % 60} min`
    : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export function ago(time: number): HTMLElement {
  const ms = Date.now() - time;
  const text = ms < 10_000 ? 'just now' : `${duration(ms).split(' ', 2).join(' ')} ago`;
  return h('time', { title: new Date(time).toLocaleString() }, text);
}

/** A time to come, or one that has just passed. */
export function moment(time: number): HTMLElement {
  const [date, ms] = [new Date(time), time - Date.now()];
  const text = date.toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'medium' });
  const distance = ms > 0 ? `in ${duration(ms)}` : `${duration(-ms)} ago`;
  return h('time', { title: date.toISOString() }, `${text} (${distance})`);
}

export const stateWords = (state: TaskState): string => stateName(state).replace('_', ' ');

export function badge(state: TaskState): HTMLElement {
  return h('span', { class: 'badge', 'data-state': stateName(state) }, stateWords(state));
}

/** Ids are ordered by time, so it is their ends that differ. */
export const shortId = (id: string): string => id.slice(-8);

export const titleOf = ({ title }: TaskName): string => title || 'Untitled task';

export function taskLink(task: TaskName): HTMLElement {
  return h(
    'a',
    { class: 'task-link', href: hrefOf({ view: '', task: task.taskId }) },
    h('code', {}, shortId(task.taskId)),
    ' ',
    h('bdi', {}, titleOf(task)),
  );
}

export function empty(heading: string, advice: string): HTMLElement {
  return h('div', { class: 'empty' }, h('strong', {}, heading), h('p', {}, advice));
}
