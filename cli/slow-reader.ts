/**
 * While a store is read, its servers cannot reuse the room of what they replace. So a reader that
 * stalls, such as a pager, would have a busy store grow without end.
 */
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { TroupeError } from '../machines/protocol/errors.js';
import { inUnits } from './state-output.js';

const LOOK_MS = 250;
const LEAST_GROWTH = 32 * 1024 * 1024;

export class ReaderTooSlow extends TroupeError {}

/**
 * Prints the lines, at their reader's pace. It gives up once the store has doubled, if most of the
 * time has gone in waiting for the reader.
 */
export async function printAtPace(
  lines: AsyncIterable<string>,
  storeBytes: () => Promise<number> | number,
): Promise<void> {
  const [before, began] = [await storeBytes(), performance.now()];
  let ownMs = 0;
  let workingSince: number | undefined = began;

  async function* timed(): AsyncIterable<string> {
    for await (const line of lines) {
      ownMs += performance.now() - (workingSince ?? 0);
      workingSince = undefined;
      yield line;
      workingSince = performance.now();
    }
  }

  const over = new AbortController();
  async function watch(): Promise<never> {
    for (;;) {
      await sleep(LOOK_MS, undefined, { signal: over.signal });
      if (workingSince !== undefined) continue;
      // Asked in any wait, since a database drops a reading that it has not heard from.
      const growth = (await storeBytes()) - before;
      const isHeldUp = ownMs < (performance.now() - began) / 2;
      if (!isHeldUp || growth <= Math.max(LEAST_GROWTH, before)) continue;
      throw new ReaderTooSlow(
        `the export was ended, since its reader is slow and the store has grown by ${inUnits(growth)} ` +
          'meanwhile; send it to a file, and read that',
      );
    }
  }

  const options = { end: false, signal: over.signal };
  await Promise.race([pipeline(timed, process.stdout, options), watch()]).finally(() =>
    over.abort(),
  );
}
