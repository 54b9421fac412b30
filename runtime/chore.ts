import { StoreAway } from '../storage/store.js';
import type { Services } from './services/services.js';

/** Work that news asks for. It runs one at a time, and once more if it was asked for meanwhile. */
export class Chore {
  readonly #work: () => Promise<void>;
  #running?: Promise<void>;
  #isWanted = false;
  #isOn = false;

  /** A failure is logged as `problem`. It is not tried again, since the news will come again. */
  constructor({ log, secrets }: Services, problem: string, work: () => Promise<void>) {
    this.#work = () =>
      work().catch((error: unknown) => {
        if (!(error instanceof StoreAway)) log.error({ stack: secrets.stackOf(error) }, problem);
      });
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
