import type { Timer } from '../services/clock.js';
import type { Services } from '../services/services.js';

const RETRY_MS = 250;

/** The writes that a failed commit made necessary and that failed too. They are tried again. */
export class Outage {
  readonly #services: Services;
  readonly #owed = new Set<() => Promise<void>>();
  #timer?: Timer;
  #retrying?: Promise<void>;
  #closed = false;

  constructor(services: Services) {
    this.#services = services;
  }

  get ongoing(): boolean {
    return this.#owed.size > 0;
  }

  owe(write: () => Promise<void>): void {
    if (!this.ongoing) this.#services.log.error({}, 'storage is unwritable; refusing new work');
    this.#owed.add(write);
    this.#retryLater();
  }

  /** Makes a last attempt. What is still owed then is settled by the next start. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#timer?.cancel();
    await this.#retrying;
    if (this.ongoing) await this.#retry();
  }

  #retryLater(): void {
    if (this.#timer || this.#closed) return;
    const retry = (): void => void (this.#retrying = this.#retry());
    this.#timer = this.#services.clock.setTimeout(retry, RETRY_MS, { background: true });
  }

  async #retry(): Promise<void> {
    await Promise.allSettled(
      Array.from(this.#owed, async (write) => {
        await write();
        this.#owed.delete(write);
      }),
    );
    this.#timer = undefined;
    if (this.ongoing) this.#retryLater();
    else this.#services.log.info({}, 'storage is writable again');
  }
}
