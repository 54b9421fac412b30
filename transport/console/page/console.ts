import type { Listing, Overview, Sessions } from '../views.js';
import { explain, read, Refusal } from './api.js';
import { h, show } from './dom.js';
import { fillFilters, filters } from './filters.js';
import { follow } from './follow.js';
import { onKey } from './keys.js';
import { masthead } from './masthead.js';
import { here, LATEST_STEPS } from './place.js';
import { sessionsView } from './sessions.js';
import { stateChips, taskRows } from './task-list.js';
import { TaskPane } from './task-pane.js';
import { empty } from './words.js';

const header = h('header', { class: 'masthead' });
const banner = h('p', { class: 'banner', role: 'alert' });
const newMessage = h('button', { id: 'new-message' }, 'New message');
const chips = h('nav', { class: 'chips', 'aria-label': 'States' });
const list = h('div', { class: 'list' });
const pane = new TaskPane();
const tasksScreen = h(
  'div',
  { class: 'tasks' },
  h(
    'aside',
    { 'aria-label': 'Tasks' },
    h('header', {}, h('h2', {}, 'Tasks'), newMessage),
    filters,
    chips,
    list,
  ),
  pane.element,
);
const sessionsScreen = h('main', { class: 'sessions' });

let overview: Overview | undefined;
let listing: Listing | Refusal | undefined;
let listed = '';
let sessions: Sessions | undefined;
let outage: { since: number; why: string } | undefined;

function bannerText(): string {
  if (!outage)
    return overview?.live?.refusal ? `No new work is taken: ${overview.live.refusal}.` : '';
  const time = new Date(outage.since).toLocaleTimeString('en-GB');
  return `Nothing has been updated since ${time}: ${outage.why}. Trying again; a restarted server prints a new URL.`;
}

function draw(): void {
  const live = overview?.live !== undefined;
  document.title = overview ? `${overview.subject} · Troupe` : 'Troupe';
  document.body.classList.toggle('stale', outage !== undefined);
  show(header, masthead(overview, !outage));
  show(banner, bannerText());
  tasksScreen.hidden = here().view === 'sessions';
  sessionsScreen.hidden = !tasksScreen.hidden;
  newMessage.hidden = !live;
  if (listing instanceof Refusal) show(list, empty('This list cannot be shown', listing.message));
  else if (listing) {
    show(chips, stateChips(listing));
    // Under its own key, another page or filter gets a new element, which starts at the top.
    show(list, h('div', { class: 'rows', 'data-key': listed }, taskRows(listing)));
  }
  pane.draw(live, outage?.since ?? Date.now());
  if (sessions && tasksScreen.hidden) show(sessionsScreen, sessionsView(sessions, live));
}

async function readListing(): Promise<void> {
  const query = { ...here(), ...LATEST_STEPS, task: '' };
  listing = await read('tasks', query).catch((error: unknown) => {
    if (error instanceof Refusal) return error;
    throw error;
  });
  listed = JSON.stringify(query);
}

async function refresh(): Promise<void> {
  try {
    overview = await read('overview');
    if (here().view === 'sessions') sessions = await read('sessions');
    else await Promise.all([readListing(), pane.load()]);
    outage = undefined;
  } catch (error) {
    outage = { since: outage?.since ?? Date.now(), why: explain(error) };
  }
  draw();
}

document.body.append(header, banner, tasksScreen, sessionsScreen);
document.addEventListener('keydown', onKey);
newMessage.addEventListener('click', () => pane.startAfresh());
window.addEventListener('hashchange', fillFilters);
fillFilters();
draw();
follow(refresh);
setInterval(() => document.hidden || draw(), 1000);
