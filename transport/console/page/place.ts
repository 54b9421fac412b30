/** What is on screen is in the URL's fragment, so that Back, Reload and a new tab all work. */

const NOWHERE = {
  view: '',
  task: '',
  state: '',
  principal: '',
  context: '',
  ticketRun: '',
  before: '',
  stepState: '',
  stepPage: '',
};

export type Place = typeof NOWHERE;

/** Which steps are shown is chosen anew for each task. */
export const LATEST_STEPS = { stepState: '', stepPage: '' };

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
  const place = { ...here(), ...('task' in change && LATEST_STEPS), ...change };
  const set = Object.entries(place).filter(([, value]) => value !== '');
  return `#${new URLSearchParams(set)}`;
}

export function go(change: Partial<Place>): void {
  location.hash = hrefOf(change);
}
