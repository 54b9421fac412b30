import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import type * as Prometheus from 'prom-client';
import type { Operator } from '../../runtime/operator.js';
import { DATA_FILE } from '../../storage/lmdb/directory-files.js';
import { type Instruments, instrumentsOf } from './instruments.js';

/** Start-up does not wait for the metrics library. It is loaded after this, or for a scrape. */
const LOAD_AFTER_MS = 2000;

export interface Exposition {
  contentType: string;
  text: string;
}

/** Not by `import`, which would fail for good if file descriptors had run out for a moment. */
const library = (): typeof Prometheus =>
  createRequire(import.meta.url)('prom-client') as typeof Prometheus;

/** Starts measuring, and returns the function that reports in Prometheus's text format. */
export function measure(operator: Operator, stateDir?: string): () => Promise<Exposition> {
  const dataFile = stateDir === undefined ? undefined : resolve(stateDir, DATA_FILE);
  const early: ((instruments: Instruments) => void)[] = [];
  let loaded: Instruments | undefined;
  const load = (): Instruments => {
    loaded ??= instrumentsOf(library(), operator, dataFile);
    for (const record of early.splice(0)) record(loaded);
    return loaded;
  };
  const loading = setInterval(() => {
    try {
      load();
      clearInterval(loading);
    } catch {
      early.length = 0; // A failure to load is the scrape's to report.
    }
  }, LOAD_AFTER_MS).unref();
  const note = (record: (instruments: Instruments) => void): unknown =>
    loaded ? record(loaded) : early.push(record);
  operator.events
    .on('turnEnded', (ms) => note(({ turnSeconds }) => turnSeconds.observe(ms / 1000)))
    .on('stepEnded', (ms) => note(({ stepSeconds }) => stepSeconds.observe(ms / 1000)))
    .on('modelUsed', (usage) => note(({ countTokens }) => countTokens(usage)))
    .on('committed', (_, ms) => note(({ commitSeconds }) => commitSeconds.observe(ms / 1000)))
    .on('commitFailed', () => note(({ storageErrors }) => storageErrors.inc()));
  return async () => {
    const { registry } = load();
    return { contentType: registry.contentType, text: await registry.metrics() };
  };
}
