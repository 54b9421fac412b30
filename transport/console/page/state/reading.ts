/** Reads all that one place shows. */
import type { NumberedEvent } from '../../../../machines/task-log.js';
import type {
  Approvals,
  Listing,
  Overview,
  Sessions,
  Steps,
  TaskView,
  Usage,
} from '../../views.js';
import { read, Refusal } from './api.js';
import { type Place, sheetOf } from './place.js';

export interface OpenTask extends TaskView {
  log: NumberedEvent[];
  steps: Steps;
}

/** One read of the server. It is replaced whole, so all of it is as old as its overview. */
export interface Reading {
  place: Place;
  overview: Overview;
  listing?: Listing | Refusal;
  task?: OpenTask | Refusal;
  sessions?: Sessions;
  approvals?: Approvals | Refusal;
  usage?: Usage | Refusal;
}

/** For each thing that is read, the fields of a place that choose it. */
const CHOSEN_BY = {
  listing: ['state', 'principal', 'context', 'ticketRun', 'before'],
  counts: ['principal', 'context', 'ticketRun'],
  task: ['task'],
  steps: ['task', 'stepState', 'stepPage'],
  approvals: ['after'],
  usage: ['spender', 'model', 'since', 'until'],
} as const;

export function showSame(what: keyof typeof CHOSEN_BY, one: Place, other: Place): boolean {
  return CHOSEN_BY[what].every((field) => one[field] === other[field]);
}

/** A refusal of this one request is an answer. Any other failure is the whole server's. */
function asAnswer(error: unknown): Refusal {
  if (error instanceof Refusal && error.status !== 401 && error.status !== 503) return error;
  throw error;
}

async function idOf(given: string, signal: AbortSignal): Promise<string> {
  const isShort = /^[\da-f]{8}$/.test(given);
  return isShort ? (await read('id', { end: given }, signal)).taskId : given;
}

/** It reads only what is new since `last`. */
async function readTask(
  place: Place,
  last: Reading | undefined,
  signal: AbortSignal,
): Promise<OpenTask | Refusal> {
  const earlier = last && showSame('task', last.place, place) ? last.task : undefined;
  if (earlier instanceof Refusal && earlier.status === 404) return earlier;
  const known = earlier instanceof Refusal ? undefined : earlier;
  const task = known?.taskId ?? (await idOf(place.task, signal));
  const view = await read('task', { task }, signal);

  async function readLog(): Promise<NumberedEvent[]> {
    let log = known?.log ?? [];
    while (log.length < view.lastEvent) {
      const more = await read('log', { task, after: String(log.length) }, signal);
      // What came after `view` was read waits for the next read, so that the two agree.
      log = log.concat(more).slice(0, view.lastEvent);
    }
    return log;
  }
  // A step's commit adds no event, so it is the task's revision that says when to read again.
  const hasSteps =
    last && known?.revision === view.revision && showSame('steps', last.place, place);
  const query = { task, state: place.stepState, page: place.stepPage };
  const [log, steps] = await Promise.all([
    readLog(),
    hasSteps ? known.steps : read('steps', query, signal),
  ]);
  return { ...view, log, steps };
}

export async function readPlace(
  place: Place,
  last: Reading | undefined,
  signal: AbortSignal,
): Promise<Reading> {
  const sheet = sheetOf(place);
  const query = (what: keyof typeof CHOSEN_BY): Record<string, string> =>
    Object.fromEntries(CHOSEN_BY[what].map((field) => [field, place[field]]));
  const [overview, listing, task, sessions, approvals, usage] = await Promise.all([
    read('overview', {}, signal),
    sheet ? undefined : read('tasks', query('listing'), signal).catch(asAnswer),
    !sheet && place.task ? readTask(place, last, signal).catch(asAnswer) : undefined,
    sheet === 'sessions' ? read(sheet, {}, signal) : undefined,
    sheet === 'approvals' ? read(sheet, query(sheet), signal).catch(asAnswer) : undefined,
    sheet === 'usage' ? read(sheet, query(sheet), signal).catch(asAnswer) : undefined,
  ]);
  return { place, overview, listing, task, sessions, approvals, usage };
}
