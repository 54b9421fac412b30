/** Runs jobs with the same key one after another, and jobs with different keys side by side. */
export class KeyedQueue {
  readonly #tails = new Map<string, Promise<unknown>>();

  async run<T>(key: string, job: () => Promise<T>): Promise<T> {
    const tail = this.#tails.get(key)?.then(job, job) ?? job();
    this.#tails.set(key, tail);
    try {
      return await tail;
    } finally {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
    }
  }
}
