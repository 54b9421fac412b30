/** Lets a few jobs with the same key run at once. The rest wait, first in first. */
export class Lanes {
  readonly #width: number;
  readonly #lanes = new Map<string, { running: number; waiting: Set<() => void> }>();

  constructor(width: number) {
    this.#width = width;
  }

  async run<T>(key: string, job: () => Promise<T>): Promise<T> {
    const lane = this.#lanes.get(key) ?? { running: 0, waiting: new Set() };
    this.#lanes.set(key, lane);
    if (lane.running < this.#width) lane.running++;
    else await new Promise<void>((go) => lane.waiting.add(go));
    try {
      return await job();
    } finally {
      const [next] = lane.waiting;
      if (next && lane.waiting.delete(next)) next();
      else if (--lane.running === 0) this.#lanes.delete(key);
    }
  }
}
