const { TROUPE_DEEP, TROUPE_SEED, TROUPE_REPLAY } = process.env;

export const DEEP = TROUPE_DEEP === '1';
export const SEED = Number(TROUPE_SEED ?? 1);

/** A test's limit against a hang. A deep run has none. */
export const PATIENCE = DEEP ? 0 : 1_200_000;

/** fast-check's parameters: so many runs in CI, so many in a deep run, or one replayed. */
export function runs(quick: number, deep: number) {
  const numRuns = DEEP ? deep : quick;
  // The first number of a path is the run. The rest are shrinking steps, which are taken anew.
  const path = TROUPE_REPLAY?.split(':')[0];
  return path ? { seed: SEED, path, numRuns: 1 } : { seed: SEED, numRuns, endOnFailure: DEEP };
}

const SPARE_ROUNDS = 8;

/** Counts what random runs came across, so that a suite cannot pass by reaching nothing. */
export class Tally {
  readonly #counts = new Map<string, number>();

  add(what: string, amount = 1) {
    this.#counts.set(what, (this.#counts.get(what) ?? 0) + amount);
  }

  /** Adds one, and in a deep run shows a sign of life at every so many. */
  step(what: string, every: number) {
    this.add(what);
    const count = this.#counts.get(what)!;
    if (DEEP && count % every === 0) process.stdout.write(`${count} ${what} so far\n`);
  }

  /**
   * The rounds to run where timing decides what comes up, and no seed can promise it: `least` of
   * them, and then a few more while any of `wanted` is missing.
   */
  *rounds(least: number, wanted: string[]) {
    const isShort = () => wanted.some((what) => !this.#counts.has(what));
    for (let round = 0; round < least + (isShort() ? SPARE_ROUNDS : 0); round++) yield round;
  }

  /** Those of `wanted` that never came up. A deep run also prints the counts. */
  missing(wanted: string[]) {
    const lines = [...this.#counts].map(([what, count]) => `${what}: ${count}`);
    if (DEEP) process.stdout.write(`${lines.sort().join('\n')}\n`);
    return TROUPE_REPLAY ? [] : wanted.filter((what) => !this.#counts.has(what));
  }
}
