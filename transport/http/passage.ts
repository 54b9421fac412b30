import { type BytesInFlight, NOTHING, type Release } from '../../runtime/memory/bytes-in-flight.js';
import type { Meter } from '../../runtime/operations/caller.js';

interface Claim {
  bytes: number;
  /** Once there is room. */
  release?: Release;
}

/** One request's part of the bytes in flight. */
export class Passage implements Meter {
  readonly #all: BytesInFlight;
  readonly #principal: string;
  readonly #signal: AbortSignal;
  #request: Claim = { bytes: 0, release: NOTHING };

  constructor(all: BytesInFlight, principal: string, signal: AbortSignal) {
    this.#all = all;
    this.#principal = principal;
    this.#signal = signal;
  }

  /** While it is, the caller is not the one who has stalled. */
  get isWaiting(): boolean {
    return this.#request.release === undefined;
  }

  /** Waits until the request may be this large. It is told again as more is known. */
  async expect(bytes: number): Promise<void> {
    const hasRoom = !this.isWaiting && bytes <= this.#request.bytes;
    this.taken();
    const request: Claim = { bytes, release: hasRoom ? this.hold(bytes) : undefined };
    this.#request = request;
    request.release ??= await this.#all.take(this.#principal, bytes, this.#signal);
    // The request may have ended, or been told again, while it waited.
    if (this.#request !== request) request.release();
  }

  /** The request is on disk, or is needed no more. */
  taken(): void {
    this.#request.release?.();
    this.#request = { bytes: 0, release: NOTHING };
  }

  /** Waits until this much may be read for the answer. */
  roomToRead(bytes: number): Promise<Release> {
    this.taken();
    return this.#all.take(this.#principal, bytes, this.#signal);
  }

  /** For an answer, until it has left. */
  hold(bytes: number): Release {
    return this.#all.hold(this.#principal, bytes);
  }
}
