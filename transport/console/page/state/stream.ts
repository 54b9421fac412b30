import { urlOf } from './api.js';

const RECONNECT_MS = 1000;

export type News<Data> = { type: 'open' | 'error' } | { type: 'message'; data: Data };

/**
 * Listens to one of the server's streams. A browser allows only six connections to a server, so
 * its tabs share one: the newest holds it, and passes on what it hears. Returns the way to stop.
 */
export function listen<Data>(path: string, hear: (news: News<Data>) => void): () => void {
  const url = urlOf(path);
  const tabs = new BroadcastChannel(url);
  const stop = new AbortController();
  const stopped = new Promise((resolve) => stop.signal.addEventListener('abort', resolve));
  let source: EventSource | undefined;
  let retry: number | undefined;

  function tell(news: News<Data>): void {
    tabs.postMessage(news);
    hear(news);
  }

  function hangUp(): void {
    source?.close();
    clearTimeout(retry);
  }

  function connect(): void {
    source = new EventSource(url);
    source.addEventListener('open', () => tell({ type: 'open' }));
    source.addEventListener('message', ({ data }: MessageEvent<string>) =>
      tell({ type: 'message', data: JSON.parse(data) as Data }),
    );
    // The browser's own retries end at the first refusal, such as that of a server that is starting.
    source.addEventListener('error', () => {
      hangUp();
      retry = setTimeout(connect, RECONNECT_MS);
      tell({ type: 'error' });
    });
  }

  async function hold(): Promise<void> {
    // A tab whose lock is taken by a newer one waits in line for that one to close.
    for (let steal = true; !stop.signal.aborted; steal = false) {
      await navigator.locks
        .request(url, steal ? { steal } : { signal: stop.signal }, () => (connect(), stopped))
        .catch(() => {});
      hangUp();
    }
  }

  tabs.addEventListener('message', ({ data }: MessageEvent<News<Data>>) => hear(data));
  void hold();
  return () => {
    stop.abort();
    hangUp();
    tabs.close();
  };
}
