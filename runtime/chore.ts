import { StoreAway } from '../storage/store.js';
import type { Services } from './services/services.js';

/** Logs why some background work failed, unless the store is away: that is told once, for all. */
export function logFailure(
  { log, secrets }: Services,
  problem: string,
  error: unknown,
  fields: object = {},
): void {
  if (error instanceof StoreAway) return;
  log.error({ ...fields, stack: secrets.stackOf(error) }, problem);
}

/** Work that news asks for. It runs one at a time, and once more if it was asked for meanwhile. */
export class Chore {
  readonly #work: () => Promise<void>;
  #running?: Promise<void>;
  #isWanted = false;
  #isOn = false;

  /** A failure is logged as `problem`. It is not tried again, since the news will come again. */
  constructor(services: Services, problem: string, work: () => Promise<void>) {
    this.#work = () => work().catch((error: unknown) => logFailure(services, problem, error));
  }

  get isOn(): boolean {
    return this.#isOn;
  }

  start(): void {
    this.#isOn = true;
    if (this.#isWanted) this.ask();
  }

  ask(): void {
    this.#isWanted = true;
    if (this.#isOn) this.#running ??= this.#run();
  }

  async stop(): Promise<void> {
    this.#isOn = false;
    await this.#running;
  }

  async #run(): Promise<void> {
    // Whoever asked may be in the middle of a chart's step.
    await Promise.resolve();
    while (this.#isWanted && this.#isOn) {
      this.#isWanted = false;
      await this.#work();
    }
    this.#running = undefined;
  }
}
