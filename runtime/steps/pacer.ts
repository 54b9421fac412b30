export interface Paced {
  /** Before and after the agent's own code runs. Nothing else runs between the two. */
  before(): void;
  after(): void;
  /** Nothing is ready. Says whether it has made something so. */
  findWork(): boolean;
  /** There is nothing to hand over until something outside happens. */
  idle(): void;
}

/**
 * Hands results to a resumable `run` one at a time, each once the code has done all that it can with
 * the one before. A replay hands them over in the same order, so the code takes the same way.
 */
export class Pacer {
  readonly #paced: Paced;
  /** Outcomes of steps, in the order that they were recorded. */
  readonly #outcomes: { order: number; handOver: () => void }[] = [];
  /** Reads of the store, in the order that they were asked for. No outcome may overtake one. */
  readonly #reads: { handOver?: () => void }[] = [];
  #isScheduled = false;
  #isStopped = false;

  constructor(paced: Paced) {
    this.#paced = paced;
  }

  get isReading(): boolean {
    return this.#reads.length > 0;
  }

  offer(order: number, handOver: () => void): void {
    const index = this.#outcomes.findLastIndex((other) => other.order < order) + 1;
    this.#outcomes.splice(index, 0, { order, handOver });
    this.nudge();
  }

  /** Settles as `read` does, but in its turn. */
  inTurn<T>(read: Promise<T>): Promise<T> {
    const place: { handOver?: () => void } = {};
    this.#reads.push(place);
    return new Promise<T>((resolve, reject) => {
      void read
        .then(
          (value) => (place.handOver = () => resolve(value)),
          (error: unknown) => (place.handOver = () => reject(error)),
        )
        .then(() => this.nudge());
    });
  }

  /** Something has changed, so look again. */
  nudge(): void {
    if (this.#isScheduled || this.#isStopped) return;
    this.#isScheduled = true;
    let handedOver = false;
    // Two in a row: Node runs every promise reaction of the first before it begins the second.
    setImmediate(() => (handedOver = !this.#isStopped && this.#handOverOne()));
    setImmediate(() => {
      this.#isScheduled = false;
      if (this.#isStopped) return;
      if (handedOver) this.#paced.after();
      if (this.#isReady()) this.nudge();
      else this.#paced.idle();
    });
  }

  stop(): void {
    this.#isStopped = true;
  }

  #isReady(): boolean {
    if (this.isReading) return this.#reads[0]?.handOver !== undefined;
    return this.#outcomes.length > 0 || this.#paced.findWork();
  }

  #handOverOne(): boolean {
    if (!this.#isReady()) return false;
    this.#paced.before();
    if (this.#isStopped) return false;
    (this.isReading ? this.#reads : this.#outcomes).shift()?.handOver?.();
    return true;
  }
}
