import { readFileSync } from 'node:fs';

const TICK_MS = 10;

/** With that of the children that have ended. It is known only on Linux. */
export function cpuMsOf(pid) {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
    return TICK_MS * fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0);
  } catch {
    return 0;
  }
}

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

export async function timeOf(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** The median time of `work`, done this many times in a row. */
export async function typicalTime(times, work) {
  const all = [];
  for (let index = 0; index < times; index++) all.push(await timeOf(() => work(index)));
  return median(all);
}

/** Has each of `clients` repeat `work` while `goOn(started)` holds. Returns how often it ran. */
export async function inParallel(clients, goOn, work) {
  let started = 0;
  const loop = async () => {
    while (goOn(started)) await work(started++);
  };
  await Promise.all(Array.from({ length: clients }, loop));
  return started;
}

export const times = (count) => (started) => started < count;

export function lasting(ms) {
  const end = performance.now() + ms;
  return () => performance.now() < end;
}

/**
 * Measures every case in every round, starting each round with the next case, so that a slow
 * minute of the machine falls on all alike. Returns the samples by case and by figure.
 */
export async function alternate(rounds, cases, measure) {
  const samples = Object.fromEntries(cases.map((name) => [name, {}]));
  for (let round = 0; round < rounds; round++) {
    for (const index of cases.keys()) {
      const name = cases[(index + round) % cases.length];
      for (const [figure, value] of Object.entries(await measure(name))) {
        (samples[name][figure] ??= []).push(value);
      }
    }
  }
  return samples;
}
