/** What is on screen is in the URL's fragment, so that Back, Reload and a new tab all work. */
import { signal } from '@preact/signals';

const NOWHERE = {
  /** One of `SHEETS`, or `new` for the box that starts a task. */
  view: '',
  task: '',
  tab: '',
  state: '',
  principal: '',
  context: '',
  ticketRun: '',
  before: '',
  stepState: '',
  stepPage: '',
  /** Where the page of approvals begins. */
  after: '',
  /** Which usage is counted. */
  spender: '',
  model: '',
  since: '',
  until: '',
};

export type Place = typeof NOWHERE;

/** The views that take the place of the tasks. */
const SHEETS = ['approvals', 'sessions', 'usage'] as const;

export type Sheet = (typeof SHEETS)[number];

export const sheetOf = ({ view }: Place): Sheet | undefined => SHEETS.find((one) => one === view);

/** Spread into a change of place, to start from an unfiltered list. */
export const ALL_TASKS = {
  view: '',
  state: '',
  principal: '',
  context: '',
  ticketRun: '',
  before: '',
};

/** Which steps are shown is chosen anew for each task. */
const WITH_A_TASK = { view: '', stepState: '', stepPage: '' };

function inTheUrl(): Place {
  return { ...NOWHERE, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

export const place = signal(inTheUrl());
window.addEventListener('hashchange', () => (place.value = inTheUrl()));

export function hrefOf(change: Partial<Place>): string {
  const next = { ...place.value, ...('task' in change && WITH_A_TASK), ...change };
  return `#${new URLSearchParams(Object.entries(next).filter(([, value]) => value !== ''))}`;
}

/** The place changes at once, so that the next key or click already acts on the new one. */
export function go(change: Partial<Place>, how: 'pushState' | 'replaceState' = 'pushState'): void {
  history[how](null, '', hrefOf(change));
  place.value = inTheUrl();
}
