/** Time, handed in so that tests can drive it. It is also a clock as XState wants one. */
export interface Clock {
  now(): number;
  /** A `background` timer does not keep the process alive. An infinite one never fires. */
  setTimeout(callback: () => void, ms: number, options?: { background?: boolean }): Timer;
  clearTimeout(timer: Timer): void;
}

export interface Timer {
  cancel(): void;
}

/** Node fires a longer timer at once, and a month is longer. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: Date.now,
  setTimeout(callback, ms, options) {
    let handle: NodeJS.Timeout | undefined;
    const wait = (left: number): void => {
      const next = left > LONGEST_TIMER_MS ? () => wait(left - LONGEST_TIMER_MS) : callback;
      handle = setTimeout(next, Math.min(left, LONGEST_TIMER_MS));
      if (options?.background) handle.unref();
    };
    if (ms !== Infinity) wait(ms);
    return { cancel: () => clearTimeout(handle) };
  },
  clearTimeout: (timer) => timer.cancel(),
};

export function nap(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.setTimeout(resolve, ms));
}

/** Waits for `work`, but no longer than `ms`. Says whether it finished. */
export async function within(clock: Clock, ms: number, work: Promise<unknown>): Promise<boolean> {
  let timer: Timer | undefined;
  const late = new Promise<boolean>((resolve) => {
    timer = clock.setTimeout(() => resolve(false), ms);
  });
  try {
    return await Promise.race([work.then(() => true), late]);
  } finally {
    timer?.cancel();
  }
}
