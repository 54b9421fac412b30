import { ProtocolError } from '../machines/protocol/protocol-error.js';

/** A limit that principals share. Where there can be several, none may take more than half. */
export class Quota {
  readonly #flag: string;
  readonly #max: number;
  readonly #share: number;
  readonly #held = new Map<string, number>();
  #total = 0;

  constructor(flag: string, max: number, severalPrincipals: boolean) {
    this.#flag = flag;
    this.#max = max;
    this.#share = severalPrincipals ? Math.ceil(max / 2) : max;
  }

  get inUse(): number {
    return this.#total;
  }

  /** Takes one, or refuses. Returns the function that gives it back. `besides` counts as taken. */
  take(principal: string, besides = { all: 0, own: 0 }): () => void {
    const isSpent = this.#total + besides.all >= this.#max;
    if (isSpent || (this.#held.get(principal) ?? 0) + besides.own >= this.#share) {
      const limit = `${this.#flag} (${this.#max})`;
      const what = isSpent ? limit : `your half of ${limit}`;
      throw new ProtocolError('LIMIT_REACHED', `${what} is reached; try again shortly`);
    }
    return this.hold(principal);
  }

  /** Takes one even past the limit, for what was admitted under another. */
  hold(principal: string): () => void {
    this.#add(principal, 1);
    return () => this.#add(principal, -1);
  }

  #add(principal: string, amount: number): void {
    const held = (this.#held.get(principal) ?? 0) + amount;
    if (held === 0) this.#held.delete(principal);
    else this.#held.set(principal, held);
    this.#total += amount;
  }
}
