import type { Room } from '../../storage/records.js';

/** A claim on one slot, which may still be waiting for it. */
export interface Ticket {
  readonly principal: string;
  /** What its turn will take in memory. */
  readonly weight: number;
  /** For `Slots` to keep. */
  holdsSlot: boolean;
  granted(): void;
}

/** Where there can be several principals, one slot in this many is kept from any one of them. */
const KEPT_ONE_IN = 8;

/** A turn up to this weight needs a slot and nothing else. */
const LIGHT_BYTES = 1024 * 1024;

/**
 * Bounds how many agents run at once, and what their tasks weigh. Free slots go round the waiting
 * principals in turn.
 */
export class Slots {
  /** A slot was given back, and nobody who may have it was waiting. */
  onSpare?: () => void;
  readonly #size: number;
  readonly #share: number;
  /** In the order in which the principals are served. */
  readonly #lines = new Map<string, Set<Ticket>>();
  readonly #held = new Map<string, number>();
  readonly #maxWeight: number;
  readonly #weightShare: number;
  /** The heavy tickets that hold slots, with what they weighed then. */
  readonly #heavy = new Map<Ticket, number>();
  #inUse = 0;

  /** A heavy turn starts while the others weigh less than `maxWeight`, so one alone always can. */
  constructor(size: number, severalPrincipals: boolean, maxWeight: number) {
    this.#maxWeight = maxWeight;
    this.#weightShare = severalPrincipals ? maxWeight / 2 : maxWeight;
    this.#size = size;
    this.#share = Math.max(1, size - (severalPrincipals ? Math.ceil(size / KEPT_ONE_IN) : 0));
  }

  get usage(): { size: number; inUse: number } {
    return { size: this.#size, inUse: this.#inUse };
  }

  get room(): Room {
    const notFor = [...this.#held.keys()].filter((principal) => !this.hasOneFor(principal));
    return { slots: this.#size - this.#inUse, notFor };
  }

  hasOneFor(principal: string): boolean {
    return this.#inUse < this.#size && (this.#held.get(principal) ?? 0) < this.#share;
  }

  request(ticket: Ticket): void {
    const line = this.#lines.get(ticket.principal) ?? new Set();
    this.#lines.set(ticket.principal, line.add(ticket));
    this.#grant();
  }

  /** Gives back the ticket's slot, or its place in the line. */
  release(ticket: Ticket): void {
    const line = this.#lines.get(ticket.principal);
    if (line?.delete(ticket) && line.size === 0) this.#lines.delete(ticket.principal);
    if (!ticket.holdsSlot) return;
    this.#count(ticket, false);
    this.#grant();
    if (this.#inUse < this.#size) this.onSpare?.();
  }

  #grant(): void {
    for (let ticket = this.#next(); ticket; ticket = this.#next()) {
      this.#count(ticket, true);
      ticket.granted();
    }
  }

  /** Takes the next ticket out of its line, which goes to the back. */
  #next(): Ticket | undefined {
    if (this.#inUse >= this.#size) return undefined;
    for (const [principal, line] of this.#lines) {
      const ticket = this.hasOneFor(principal) && this.#firstThatFits(principal, line);
      if (!ticket) continue;
      line.delete(ticket);
      this.#lines.delete(principal);
      if (line.size > 0) this.#lines.set(principal, line);
      return ticket;
    }
    return undefined;
  }

  #firstThatFits(principal: string, line: Set<Ticket>): Ticket | undefined {
    let [all, own] = [0, 0];
    for (const [holder, weight] of this.#heavy) {
      all += weight;
      if (holder.principal === principal) own += weight;
    }
    const hasRoom = all < this.#maxWeight && own < this.#weightShare;
    for (const ticket of line) if (hasRoom || ticket.weight <= LIGHT_BYTES) return ticket;
    return undefined;
  }

  #count(ticket: Ticket, holdsSlot: boolean): void {
    if (holdsSlot && ticket.weight > LIGHT_BYTES) this.#heavy.set(ticket, ticket.weight);
    else this.#heavy.delete(ticket);
    const change = holdsSlot ? 1 : -1;
    const held = (this.#held.get(ticket.principal) ?? 0) + change;
    if (held === 0) this.#held.delete(ticket.principal);
    else this.#held.set(ticket.principal, held);
    this.#inUse += change;
    ticket.holdsSlot = holdsSlot;
  }
}
