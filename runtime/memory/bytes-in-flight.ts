/** `--max-bytes-in-flight`: what requests, answers and webhooks may hold in memory while they travel. */
import { deferred } from '../deferred.js';

/** Anything up to this size neither waits nor counts: its socket holds as much. */
export const SMALL_BYTES = 64 * 1024;

/** Gives the bytes back. It may be called again. */
export type Release = () => void;

interface Waiter {
  principal: string;
  admit: () => void;
}

export const NOTHING: Release = () => {};

/**
 * Whoever comes while there is any room is let in, whatever its size, so the largest need not wait for
 * all others to end. Of several principals, none is let in while it holds half.
 */
export class BytesInFlight {
  readonly #max: number;
  readonly #share: number;
  readonly #held = new Map<string, number>();
  readonly #waiters = new Set<Waiter>();
  #total = 0;
  #isDue = false;

  constructor(max: number, severalPrincipals: boolean) {
    this.#max = max;
    this.#share = severalPrincipals ? max / 2 : max;
  }

  /** Waits for room. Two callers that wait while they hold some could wait for each other. */
  async take(principal: string, bytes: number, signal: AbortSignal): Promise<Release> {
    if (bytes <= SMALL_BYTES) return NOTHING;
    signal.throwIfAborted();
    const taken = deferred<Release>();
    const waiter = { principal, admit: () => taken.resolve(this.hold(principal, bytes)) };
    const leave = (): void => {
      this.#waiters.delete(waiter);
      taken.reject(signal.reason);
    };
    signal.addEventListener('abort', leave);
    this.#waiters.add(waiter);
    this.#admitSoon();
    return taken.promise.finally(() => signal.removeEventListener('abort', leave));
  }

  /** Counts bytes that exist already, even past the limit. */
  hold(principal: string, bytes: number): Release {
    if (bytes <= SMALL_BYTES) return NOTHING;
    this.#add(principal, bytes);
    let isHeld = true;
    return () => {
      if (isHeld) this.#add(principal, -bytes);
      isHeld = false;
      this.#admitSoon();
    };
  }

  #add(principal: string, bytes: number): void {
    const held = (this.#held.get(principal) ?? 0) + bytes;
    if (held === 0) this.#held.delete(principal);
    else this.#held.set(principal, held);
    this.#total += bytes;
  }

  /** One in each turn of the event loop, so that small requests get theirs in between. */
  #admitSoon(): void {
    if (this.#isDue || this.#waiters.size === 0) return;
    this.#isDue = true;
    setImmediate(() => {
      this.#isDue = false;
      if (this.#total >= this.#max) return;
      for (const waiter of this.#waiters) {
        if ((this.#held.get(waiter.principal) ?? 0) >= this.#share) continue;
        this.#waiters.delete(waiter);
        waiter.admit();
        return this.#admitSoon();
      }
    });
  }
}
