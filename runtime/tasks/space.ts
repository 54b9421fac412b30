import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { Commit } from '../../storage/records.js';
import { jsonBytes } from '../json.js';
import type { Services } from '../services/services.js';
import { boundsOf } from './commit.js';

/** Past the first share of the limit, finished tasks are dropped until the second is reached. */
const [NEAR, ROOMY] = [0.9, 0.85];
/** What a commit takes beyond what it adds, in rows and indexes, as a guess on the high side. */
const COMMIT_BYTES = 2048;
/** Other replicas write too, so a measure is not trusted for longer. */
const FRESH_MS = 5000;

/** Keeps the stored state within `--max-state-bytes`. It measures only when that may be near. */
export class Space {
  readonly #services: Services;
  readonly #max: number;
  #measured = { bytes: 0, at: -Infinity };
  /** Since then. */
  #written = 0;
  /** For the messages that are admitted and not yet stored. */
  #reserved = 0;
  #tidying?: Promise<void>;

  constructor(services: Services, maxStateBytes: number) {
    this.#services = services;
    this.#max = maxStateBytes;
  }

  /** Stores a new task through `create`, or refuses it if there can be no room. */
  async admit(message: unknown, create: () => Promise<unknown>): Promise<void> {
    const bytes = jsonBytes(message) + COMMIT_BYTES;
    // Or all finished tasks would be dropped for one that can never fit.
    if (bytes > this.#max) throw this.#refusal('is less than this message');
    const isStale = Math.abs(this.#services.clock.now() - this.#measured.at) > FRESH_MS;
    if (isStale || this.#used + bytes > this.#max) {
      await this.#tidying;
      await this.tidy(bytes);
    }
    if (this.#used + bytes > this.#max) {
      throw this.#refusal('is reached, and no finished task is left to drop; try again later');
    }
    this.#reserved += bytes;
    await create().finally(() => (this.#reserved -= bytes));
  }

  noteCommit({ events, steps, input, checkpoint }: Commit): void {
    const { artifacts, ...session } = checkpoint ?? {};
    this.#written += COMMIT_BYTES + jsonBytes([events, steps, input, session]);
    for (const { artifact } of artifacts?.written ?? []) this.#written += 2 * artifact.bytes;
    const isNews = this.#written > this.#max / 100;
    // A failure is met again by the next task that needs the room.
    if (isNews && this.#used > this.#max * NEAR) this.tidy().catch(() => {});
  }

  /** Measures, and makes room if the limit is near, or would be with `more` bytes. */
  tidy(more = 0): Promise<void> {
    return (this.#tidying ??= this.#tidy(more).finally(() => (this.#tidying = undefined)));
  }

  async settled(): Promise<void> {
    await this.#tidying?.catch(() => {});
  }

  get #used(): number {
    return this.#measured.bytes + this.#written + this.#reserved;
  }

  async #tidy(more: number): Promise<void> {
    const { store, clock, limits } = this.#services;
    for (let isFreeing = true; isFreeing;) {
      const written = this.#written;
      this.#measured = { bytes: await store.upkeep.usedBytes(), at: clock.now() };
      this.#written -= written;
      const wanted = this.#measured.bytes + this.#reserved + more;
      if (wanted <= this.#max * NEAR) return;
      isFreeing = await store.upkeep.shed(wanted - this.#max * ROOMY, boundsOf(limits));
    }
  }

  #refusal(problem: string): ProtocolError {
    return new ProtocolError('LIMIT_REACHED', `--max-state-bytes (${this.#max}) ${problem}`);
  }
}
