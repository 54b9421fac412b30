/**
 * The page is drawn from the place, the last good reading, and whether the server is still there.
 * A part of the reading counts only for the place that it was read for, so nothing on screen, and
 * no button beside it, can belong to another task or filter than the chosen one.
 */
import { computed, type ReadonlySignal, signal } from '@preact/signals';
import { place } from './place.js';
import { type Reading, showSame } from './reading.js';

export type Outage =
  | { type: 'shutdown' }
  /** Another process answers at this address, and has a token of its own. */
  | { type: 'restart' }
  | { type: 'failure'; why: string };

export const reading = signal<Reading>();
export const outage = signal<Outage>();

function chosen<T>(
  what: Parameters<typeof showSame>[0],
  pick: (from: Reading) => T,
): ReadonlySignal<T | undefined> {
  return computed(() => {
    const last = reading.value;
    return last && showSame(what, last.place, place.value) ? pick(last) : undefined;
  });
}

export const overview = computed(() => reading.value?.overview);
export const sessions = computed(() => reading.value?.sessions);
export const approvals = chosen('approvals', (from) => from.approvals);
export const usage = chosen('usage', (from) => from.usage);
export const listing = chosen('listing', (from) => from.listing);
export const counts = chosen('counts', ({ listing: found }) =>
  found && 'counts' in found ? found.counts : undefined,
);
export const openTask = chosen('task', (from) => from.task);
export const hasChosenSteps = chosen('steps', () => true);

/** Every clock on the page runs on this, the time of the last good read, and so stops with it. */
export const now = computed(() => overview.value?.now ?? 0);
export const today = computed(() => new Date(now.value).toDateString());

export const hasReplicas = computed(() => overview.value?.hasReplicas === true);

/** A state directory can only be read. */
export const isWritable = computed(() => overview.value?.live !== undefined);
export const canAct = computed(() => isWritable.value && !outage.value);
