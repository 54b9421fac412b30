/** Keeps the state up to date. Nothing else writes the reading or the outage. */
import { batch } from '@preact/signals';
import type { Change } from '../../views.js';
import { explain, Refusal, urlOf } from './api.js';
import { go, place } from './place.js';
import { readPlace } from './reading.js';
import { outage, reading } from './state.js';
import { listen } from './stream.js';

/** Moves the clocks, and finds what no stream says, such as a server that hangs. */
const CHECK_MS = 1000;

/** After a read, rest this many times as long as it took: the console must not slow the server. */
const REST_FACTOR = 4;
const REST_MS = { least: 150, most: 3000 };

/** That of the read in flight, or of the rest after it. */
let round: AbortController | undefined;
let isWanted = false;
let isClosing = false;

function noteOutage(error: unknown): void {
  if (error instanceof Refusal && error.status === 401) outage.value = { type: 'restart' };
  else if (!isClosing) outage.value = { type: 'failure', why: explain(error) };
}

/** Reads at once, in place of a read that is under way. */
async function readNow(): Promise<void> {
  round?.abort();
  const { signal } = (round = new AbortController());
  const began = performance.now();
  isWanted = false;
  try {
    const next = await readPlace(place.peek(), reading.peek(), signal);
    if (signal.aborted) return;
    const { task } = next;
    // It was asked for by the end of its id.
    if (task && 'taskId' in task && task.taskId !== next.place.task) {
      return go({ task: task.taskId }, 'replaceState');
    }
    // Under `troupe dev` the next server answers at the same address, with the same token.
    if (outage.peek()?.type === 'shutdown' && isClosing && !next.overview.live?.refusal) {
      isClosing = false;
      void followUntilShutdown();
    }
    batch(() => {
      reading.value = next;
      if (!isClosing) outage.value = undefined;
    });
  } catch (error) {
    if (!signal.aborted) noteOutage(error);
  }
  const rest = Math.max(REST_MS.least, REST_FACTOR * (performance.now() - began));
  setTimeout(
    () => {
      if (signal.aborted) return;
      round = undefined;
      if (isWanted) readSoon();
    },
    Math.min(rest, REST_MS.most),
  );
}

function readSoon(): void {
  isWanted = true;
  if (!round && !document.hidden) void readNow();
}

/**
 * A server that shuts down keeps its store open until its stream is hung up on. The tabs share that
 * stream, so each holds this lock until it has had its last read, and none hangs up before all have.
 */
async function followUntilShutdown(): Promise<void> {
  const lock = urlOf('last-read');
  const hangUp = await navigator.locks.request(lock, { mode: 'shared' }, async () => {
    const stop = await new Promise<() => void>((resolve) => {
      const stopListening = listen<Change>('api/changes', (news) =>
        news.type === 'message' && news.data === 'closing' ? resolve(stopListening) : readSoon(),
      );
    });
    isClosing = true;
    await readNow();
    outage.value = { type: 'shutdown' };
    return stop;
  });
  await navigator.locks.request(lock, hangUp);
}

export function follow(): void {
  place.subscribe(() => void readNow());
  document.addEventListener('visibilitychange', readSoon);
  setInterval(readSoon, CHECK_MS);
  void followUntilShutdown();
}
