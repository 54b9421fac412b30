/** `--stall-timeout`, for a caller that stops sending and for one that stops reading. */
import { once } from 'node:events';
import type { Writable } from 'node:stream';
import type { Middleware } from 'koa';
import { weightOf } from '../../runtime/memory/weight.js';
import type { Passage } from './passage.js';

/** Several, so that a busy moment of the server's own is not taken for the caller's stall. */
const LOOKS = 4;
const LONGEST_INTERVAL_MS = 2 ** 31 - 1;

/** A large write shows no progress until it is over, so a slow reader would look stalled. */
const SLICE_BYTES = 64 * 1024;

/**
 * Calls `onStall` once `progress` has stayed the same for `timeoutMs`, unless that is 0. Returns the
 * function that stops watching.
 */
export function watchForStall(
  timeoutMs: number,
  onStall: () => void,
  progress = (): number => 0,
): () => void {
  if (timeoutMs === 0) return () => {};
  let [seen, quietLooks] = [progress(), 0];
  const look = (): void => {
    const now = progress();
    [seen, quietLooks] = [now, now === seen ? quietLooks + 1 : 0];
    if (quietLooks < LOOKS) return;
    clearInterval(timer);
    onStall();
  };
  const timer = setInterval(look, Math.min(timeoutMs / LOOKS, LONGEST_INTERVAL_MS)).unref();
  return () => clearInterval(timer);
}

export function* slicesOf(bytes: Buffer): Generator<Buffer> {
  for (let at = 0; at < bytes.length; at += SLICE_BYTES) yield bytes.subarray(at, at + SLICE_BYTES);
}

/** A caller that is being answered. */
export interface Reader {
  stream: Writable;
  passage: Passage;
  /** Aborts when the caller has gone, or has been dropped. */
  signal: AbortSignal;
  stallTimeoutMs: number;
  drop: () => void;
}

/**
 * Writes no faster than the reader takes it, and rejects if the reader goes. `values` is how many a
 * stream keeps parsed meanwhile.
 */
export async function writeTo(reader: Reader, bytes: Buffer, values = 0): Promise<void> {
  const { stream, passage, signal, stallTimeoutMs, drop } = reader;
  const release = passage.hold(weightOf(bytes.length, values));
  try {
    for (const slice of slicesOf(bytes)) {
      signal.throwIfAborted();
      if (stream.write(slice)) continue;
      const stop = watchForStall(stallTimeoutMs, drop);
      await once(stream, 'drain', { signal }).finally(stop);
    }
  } finally {
    release();
  }
}

/** A request may be answered before its body has come, as with a 401. Node then waits for the rest. */
export function dropUnfinished(timeoutMs: number): Middleware {
  return ({ req, res, socket }, next) => {
    res.once('finish', () => {
      if (req.complete) return;
      watchForStall(
        timeoutMs,
        () => req.complete || socket.destroy(),
        () => (req.complete ? 0 : socket.bytesRead),
      );
    });
    return next();
  };
}
