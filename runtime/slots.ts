/** A claim on one slot, which may still be waiting for it. */
export interface Ticket {
  readonly principal: string;
  granted(): void;
}

/** Bounds how many agents run at once. Free slots go round the waiting principals in turn. */
export class Slots {
  readonly #size: number;
  readonly #holders = new Set<Ticket>();
  /** In the order in which the principals are served. */
  readonly #lines = new Map<string, Set<Ticket>>();

  constructor(size: number) {
    this.#size = size;
  }

  get usage(): { size: number; inUse: number } {
    return { size: this.#size, inUse: this.#holders.size };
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
    this.#holders.delete(ticket);
    this.#grant();
  }

  #grant(): void {
    while (this.#holders.size < this.#size) {
      const [line] = this.#lines.values();
      const [ticket] = line ?? [];
      if (!line || !ticket) return;
      line.delete(ticket);
      this.#lines.delete(ticket.principal);
      if (line.size > 0) this.#lines.set(ticket.principal, line);
      this.#holders.add(ticket);
      ticket.granted();
    }
  }
}
