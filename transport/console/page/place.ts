/** What is on screen is in the URL's fragment, so that Back, Reload and a new tab all work. */

const NOWHERE = {
  view: '',
  task: '',
  state: '',
  principal: '',
  context: '',
  ticketRun: '',
  before: '',
};

export type Place = typeof NOWHERE;

/** Spread into a change of place, to start from an unfiltered list. */
export const ALL_TASKS = {
  view: '',
  state: '',
  principal: '',
  context: '',
  ticketRun: '',
  before: '',
};

export function here(): Place {
  return { ...NOWHERE, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

export function hrefOf(change: Partial<Place>): string {
  const set = Object.entries({ ...here(), ...change }).filter(([, value]) => value !== '');
  return `#${new URLSearchParams(set)}`;
}

export function go(change: Partial<Place>): void {
  location.hash = hrefOf(change);
}
