import { urlOf } from './api.js';

const RECONNECT_MS = 1000;

/** Finds what no stream says: a server that hangs, or one at work on a directory that is only read. */
const CHECK_MS = 2000;

/** After a read, rest this many times as long as it took: the console must not slow the server. */
const REST_FACTOR = 4;
const REST_MS = { least: 150, most: 3000 };

/**
 * Calls `refresh` when the server has news or the reader moves, one call at a time. A hidden tab
 * lets go of its connection, because a browser allows only six to one server.
 */
export function follow(refresh: () => Promise<void>): void {
  let source: EventSource | undefined;
  let wanted = false;
  let busy = false;
  let wake: (() => void) | undefined;
  let hurried = false;

  async function ask(): Promise<void> {
    wanted = true;
    if (busy) return;
    busy = true;
    while (wanted) {
      [wanted, hurried] = [false, false];
      const began = performance.now();
      await refresh();
      const rest = Math.max(REST_MS.least, REST_FACTOR * (performance.now() - began));
      await new Promise<void>((resolve) => {
        wake = resolve;
        setTimeout(resolve, hurried ? 0 : Math.min(rest, REST_MS.most));
      });
    }
    busy = false;
  }

  function connect(): void {
    source?.close();
    if (document.hidden) return;
    source = new EventSource(urlOf('api/changes'));
    for (const type of ['open', 'message', 'error'])
      source.addEventListener(type, () => void ask());
    // The browser's own retries end at the first refusal, such as that of a server that is starting.
    source.addEventListener('error', () => {
      source?.close();
      setTimeout(connect, RECONNECT_MS);
    });
  }

  window.addEventListener('hashchange', () => {
    hurried = true;
    wake?.();
    void ask();
  });
  document.addEventListener('visibilitychange', connect);
  setInterval(() => document.hidden || void ask(), CHECK_MS);
  connect();
  void ask();
}
