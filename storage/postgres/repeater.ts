/** Does a job again and again, with a pause between. It keeps no process alive. */
export class Repeater {
  readonly #pauseMs: number;
  readonly #job: () => Promise<number | void>;
  #timer?: NodeJS.Timeout;
  #running?: Promise<void>;
  #isHurried = false;
  #isOn = false;

  /** `job` must not reject. It may resolve with another length for the pause that follows. */
  constructor(pauseMs: number, job: () => Promise<number | void>) {
    this.#pauseMs = pauseMs;
    this.#job = job;
  }

  start(): void {
    this.#isOn = true;
    this.#runIn(this.#pauseMs);
  }

  /** Leaves out the pause that is under way, or the next. */
  hurry(): void {
    if (this.#running) this.#isHurried = true;
    else this.#runIn(0);
  }

  async stop(): Promise<void> {
    this.#isOn = false;
    clearTimeout(this.#timer);
    await this.#running;
  }

  #runIn(ms: number): void {
    clearTimeout(this.#timer);
    if (this.#isOn) this.#timer = setTimeout(() => void (this.#running = this.#run()), ms).unref();
  }

  async #run(): Promise<void> {
    this.#isHurried = false;
    const pauseMs = (await this.#job()) ?? this.#pauseMs;
    this.#running = undefined;
    this.#runIn(this.#isHurried ? 0 : pauseMs);
  }
}
