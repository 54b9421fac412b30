import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import { Lanes } from '../lanes.js';

export interface SchemaJob {
  schemaJson: string;
  maxBytes: number;
  /** Without data, only the schema itself is checked. */
  dataJson?: string;
}

const WORKER_HEAP_MB = 1024;

/**
 * Runs callers' schemas in a thread, started on first use, so that a slow or greedy one holds up
 * no request. Each principal has one job in line at a time, so none can crowd the others out.
 */
export class SchemaChecker {
  readonly #byPrincipal = new Lanes(1);
  readonly #line = new Lanes(1);
  #worker?: Worker;

  /** Throws what is wrong with the schema or the data. */
  async check(principal: string, job: SchemaJob): Promise<void> {
    const inLine = (): Promise<unknown> => this.#line.run('', () => this.#run(job));
    const problem = await this.#byPrincipal.run(principal, inLine);
    if (typeof problem === 'string') throw new Error(problem);
  }

  async close(): Promise<void> {
    await this.#worker?.terminate();
  }

  async #run(job: SchemaJob): Promise<unknown> {
    const worker = (this.#worker ??= this.#start());
    worker.ref();
    worker.postMessage(job);
    try {
      const [problem]: unknown[] = await once(worker, 'message');
      return problem;
    } finally {
      worker.unref();
    }
  }

  #start(): Worker {
    const worker = new Worker(createRequire(import.meta.url).resolve('#schema-worker'), {
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: WORKER_HEAP_MB },
    });
    return worker.on('error', () => (this.#worker = undefined));
  }
}
