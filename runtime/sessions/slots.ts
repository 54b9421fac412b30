/** A claim on one slot, which may still be waiting for it. */
export interface Ticket {
  readonly principal: string;
  /** For `Slots` to keep. */
  holdsSlot: boolean;
  granted(): void;
}

/** Bounds how many agents run at once. Free slots go round the waiting principals in turn. */
export class Slots {
  readonly #size: number;
  /** In the order in which the principals are served. */
  readonly #lines = new Map<string, Set<Ticket>>();
  #inUse = 0;

  constructor(size: number) {
    this.#size = size;
  }

  get usage(): { size: number; inUse: number } {
    return { size: this.#size, inUse: this.#inUse };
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
    if (ticket.holdsSlot) this.#inUse--;
    ticket.holdsSlot = false;
    this.#grant();
  }

  #grant(): void {
    while (this.#inUse < this.#size) {
      const [line] = this.#lines.values();
      const [ticket] = line ?? [];
      if (!line || !ticket) return;
      line.delete(ticket);
      this.#lines.delete(ticket.principal);
      if (line.size > 0) this.#lines.set(ticket.principal, line);
      this.#inUse++;
      ticket.holdsSlot = true;
      ticket.granted();
    }
  }
}
