import type { Overview } from '../views.js';
import { urlOf } from './api.js';
import { type Child, h } from './dom.js';
import { here, hrefOf } from './place.js';

export function brand(subject: string | undefined): Child {
  return [
    h('img', { src: urlOf('icon.svg'), alt: '', width: 22, height: 22 }),
    h('strong', {}, 'Troupe'),
    h('span', { class: 'subject', title: subject }, subject),
  ];
}

export function status(tone: 'good' | 'bad' | 'plain', text: string): HTMLElement {
  return h('span', { class: 'badge', role: 'status', 'data-tone': tone }, text);
}

function statusOf(overview: Overview | undefined, connected: boolean): HTMLElement {
  if (!connected) return status('bad', 'Disconnected');
  if (!overview) return status('plain', 'Connecting');
  return overview.live ? status('good', 'Live') : status('plain', 'Read-only');
}

export function masthead(overview: Overview | undefined, connected: boolean): Child {
  const tab = (view: string, name: string): HTMLElement =>
    h('a', { href: hrefOf({ view }), 'aria-current': here().view === view && 'page' }, name);
  const slots = overview?.live?.slots;
  return [
    brand(overview?.subject),
    h('nav', { 'aria-label': 'Views' }, tab('', 'Tasks'), tab('sessions', 'Sessions')),
    slots &&
      h(
        'label',
        { class: 'slots' },
        h('progress', { value: slots.inUse, max: slots.size }),
        `${slots.inUse} of ${slots.size} slots in use`,
      ),
    slots &&
      h(
        'a',
        {
          href: urlOf('stately'),
          target: '_blank',
          title:
            "Loads Stately's hosted page. Only ids, states, event types and counters go to it.",
        },
        'Stately inspector ↗',
      ),
    statusOf(overview, connected),
  ];
}
