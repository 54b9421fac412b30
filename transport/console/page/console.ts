import type { Listing, Overview, Sessions } from '../views.js';
import { explain, read, Refusal } from './api.js';
import { h, show } from './dom.js';
import { fillFilters, filters } from './filters.js';
import { follow } from './follow.js';
import { onKey, writeNew } from './keys.js';
import { masthead } from './masthead.js';
import { here } from './place.js';
import { sessionsView } from './sessions.js';
import { stateChips, taskRows } from './task-list.js';
import { TaskPane } from './task-pane.js';
import { empty } from './words.js';

const header = h('header', { class: 'masthead' });
const banner = h('p', { class: 'banner', role: 'alert' });
const newMessage = h('button', { title: 'N' }, 'New message');
const chips = h('nav', { class: 'chips', 'aria-label': 'States' });
const rows = h('div', { class: 'rows' });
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
    rows,
  ),
  pane.element,
);
const sessionsScreen = h('main', { class: 'sessions' });

let overview: Overview | undefined;
let listing: Listing | Refusal | undefined;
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
  if (listing instanceof Refusal) show(rows, empty('This list cannot be shown', listing.message));
  else if (listing) {
    show(chips, stateChips(listing));
    show(rows, taskRows(listing));
  }
  pane.draw(live, outage?.since ?? Date.now());
  if (sessions && tasksScreen.hidden) show(sessionsScreen, sessionsView(sessions, live));
}

async function readListing(): Promise<void> {
  listing = await read('tasks', here()).catch((error: unknown) => {
    if (error instanceof Refusal) return error;
    throw error;
  });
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
  document.dispatchEvent(new Event('drawn'));
}

document.body.append(header, banner, tasksScreen, sessionsScreen);
document.addEventListener('keydown', onKey);
newMessage.addEventListener('click', writeNew);
window.addEventListener('hashchange', ({ oldURL }) => {
  fillFilters();
  if (new URLSearchParams(oldURL.split('#')[1]).get('before') !== (here().before || null))
    rows.scrollTop = 0;
});
fillFilters();
draw();
follow(refresh);
setInterval(() => document.hidden || draw(), 1000);
