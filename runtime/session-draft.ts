import type { Json } from '../machines/a2a.js';
import type { Checkpoint, CheckpointChange, SessionId, Store } from '../storage/store.js';
import { copyJson, copyJsonObject, jsonBytes } from './json.js';

/** One turn's private view of its session. Nothing in it counts until the turn commits. */
export class SessionDraft {
  readonly #store: Store;
  readonly #session: SessionId;
  readonly #maxBytes: number;
  readonly #committedState: string;
  readonly #remembered: Json[] = [];
  #historyBytes: number;

  constructor(store: Store, session: SessionId, checkpoint: Checkpoint, maxBytes: number) {
    this.#store = store;
    this.#session = session;
    this.#maxBytes = maxBytes;
    this.#committedState = JSON.stringify(checkpoint.state);
    this.#historyBytes = checkpoint.historyBytes;
  }

  remember(items: unknown[]): void {
    for (const item of items) {
      const copy = copyJson(item, 'the remembered item');
      this.#historyBytes += jsonBytes(copy);
      this.#checkSize(this.#historyBytes);
      this.#remembered.push(copy);
    }
  }

  async history(last = Infinity): Promise<Json[]> {
    if (last !== Infinity && !(Number.isInteger(last) && last >= 0)) {
      throw new RangeError(`turn.history needs a whole number for last, not ${last}`);
    }
    const recent = this.#remembered.slice(Math.max(0, this.#remembered.length - last));
    const committed = await this.#store.history(this.#session, last - recent.length);
    return committed.concat(structuredClone(recent));
  }

  /** What the turn did to the session, given the state that it left; nothing if it did nothing. */
  change(turnState: unknown): CheckpointChange | undefined {
    const state = copyJsonObject(turnState, 'turn.state');
    const json = JSON.stringify(state);
    const stateChanged = json !== this.#committedState;
    if (!stateChanged && this.#remembered.length === 0) return undefined;
    this.#checkSize(this.#historyBytes + Buffer.byteLength(json));
    return {
      state: stateChanged ? state : undefined,
      remembered: this.#remembered,
      historyBytes: this.#historyBytes,
    };
  }

  #checkSize(bytes: number): void {
    if (bytes <= this.#maxBytes) return;
    throw new RangeError(
      `the session's state and history exceed --max-checkpoint-bytes (${this.#maxBytes}); ` +
        'carry on in a new context',
    );
  }
}
