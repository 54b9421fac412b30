import { deferred } from '../../runtime/deferred.js';
import type { Operator } from '../../runtime/operator.js';
import type { Instruments } from './instruments.js';

/** Start-up does not wait for the metrics library. It is loaded after this, or for a scrape. */
const LOAD_AFTER_MS = 2000;

export interface Exposition {
  contentType: string;
  text: string;
}

/** Starts measuring, and returns the function that reports in Prometheus's text format. */
export function measure(operator: Operator, stateDir?: string): () => Promise<Exposition> {
  const wanted = deferred();
  setTimeout(() => wanted.resolve(), LOAD_AFTER_MS).unref();
  const loaded = wanted.promise.then(async () =>
    (await import('./instruments.js')).instrumentsOf(operator, stateDir),
  );
  // A failure to load is the scrape's to report.
  const note = (record: (instruments: Instruments) => void): void =>
    void loaded.then(record, () => {});
  operator.events
    .on('turnEnded', (ms) => note(({ turnSeconds }) => turnSeconds.observe(ms / 1000)))
    .on('stepEnded', (ms) => note(({ stepSeconds }) => stepSeconds.observe(ms / 1000)))
    .on('modelUsed', (usage) => note(({ countTokens }) => countTokens(usage)))
    .on('committed', (_, ms) => note(({ commitSeconds }) => commitSeconds.observe(ms / 1000)))
    .on('commitFailed', () => note(({ storageErrors }) => storageErrors.inc()));
  return async () => {
    wanted.resolve();
    const { registry } = await loaded;
    return { contentType: registry.contentType, text: await registry.metrics() };
  };
}
