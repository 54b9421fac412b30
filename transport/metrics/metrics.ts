import { createRequire } from 'node:module';
import type * as Prometheus from 'prom-client';
import { type Instruments, instrumentsOf, labelsOf, type Measured } from './instruments.js';

/** Start-up does not wait for the metrics library. It is loaded after this, or for a scrape. */
const LOAD_AFTER_MS = 2000;

export interface Exposition {
  contentType: string;
  text: string;
}

type Note = (instruments: Instruments) => void;

/** Not by `import`, which would fail for good if file descriptors had run out for a moment. */
const library = (): typeof Prometheus =>
  createRequire(import.meta.url)('prom-client') as typeof Prometheus;

/** Of all the agents of one server. */
export class Metrics {
  readonly #agents: Measured[] = [];
  readonly #early: Note[] = [];
  #instruments?: Instruments;

  constructor() {
    const loading = setInterval(() => {
      try {
        this.#load();
        clearInterval(loading);
      } catch {
        this.#early.length = 0; // A failure to load is the scrape's to report.
      }
    }, LOAD_AFTER_MS).unref();
  }

  watch(agent: Measured): void {
    this.#agents.push(agent);
    const labels = labelsOf(agent);
    const note = (take: Note): unknown =>
      this.#instruments ? take(this.#instruments) : this.#early.push(take);
    note(({ introduce }) => introduce(labels));
    agent.operator.events
      .on('turnEnded', (ms) => note(({ turns }) => turns.observe(labels, ms / 1000)))
      .on('stepEnded', (ms) => note(({ steps }) => steps.observe(labels, ms / 1000)))
      .on('modelUsed', (usage) => note(({ countTokens }) => countTokens(labels, usage)))
      .on('committed', (_, ms) => note(({ commits }) => commits.observe(labels, ms / 1000)))
      .on('commitFailed', () => note(({ storageErrors }) => storageErrors.inc(labels)));
    agent.news.on('forgot', () => note(({ sessionsForgotten }) => sessionsForgotten.inc(labels)));
  }

  /** In Prometheus's text format. */
  async report(): Promise<Exposition> {
    const { registry } = this.#load();
    return { contentType: registry.contentType, text: await registry.metrics() };
  }

  #load(): Instruments {
    this.#instruments ??= instrumentsOf(library(), this.#agents);
    for (const take of this.#early.splice(0)) take(this.#instruments);
    return this.#instruments;
  }
}
