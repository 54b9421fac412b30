import type { Json } from '../../machines/protocol/a2a.js';
import type { StepChanges } from '../../machines/step-log.js';
import type { Checkpoint, CheckpointChange, SessionId } from '../../storage/records.js';
import { copyJson, copyJsonObject, jsonBytes } from '../json.js';
import { ArtifactsDraft, type ArtifactServices } from './session-artifacts/draft.js';

/** One turn's private view of its session. Nothing in it counts until the turn commits. */
export class SessionDraft {
  readonly artifacts: ArtifactsDraft;
  readonly #services: ArtifactServices;
  readonly #session: SessionId;
  readonly #committedState: string;
  readonly #remembered: Json[] = [];
  #historyBytes: number;

  constructor(
    services: ArtifactServices,
    session: SessionId,
    checkpoint: Checkpoint,
    failTask: (error: unknown) => void,
  ) {
    this.#services = services;
    this.#session = session;
    this.artifacts = new ArtifactsDraft(services, session, failTask);
    this.#committedState = JSON.stringify(checkpoint.state);
    this.#historyBytes = checkpoint.historyBytes;
  }

  /** Does what a step recorded. */
  apply(changes: StepChanges): void {
    this.artifacts.apply(changes);
    this.remember(changes.remembered ?? []);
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
    const committed = await this.#services.store.sessions.history(
      this.#session,
      last - recent.length,
    );
    return committed.concat(structuredClone(recent));
  }

  /** What the turn did to the session, given the state that it left; nothing if it did nothing. */
  async change(turnState: unknown): Promise<CheckpointChange | undefined> {
    const state = copyJsonObject(turnState, 'turn.state');
    await this.artifacts.settled();
    const artifacts = this.artifacts.changes;
    const json = JSON.stringify(state);
    const stateChanged = json !== this.#committedState;
    if (!stateChanged && this.#remembered.length === 0 && !artifacts) return undefined;
    this.#checkSize(this.#historyBytes + Buffer.byteLength(json));
    return {
      state: stateChanged ? state : undefined,
      remembered: [...this.#remembered],
      historyBytes: this.#historyBytes,
      artifacts,
    };
  }

  #checkSize(bytes: number): void {
    const { maxCheckpointBytes } = this.#services.limits;
    if (bytes <= maxCheckpointBytes) return;
    throw new RangeError(
      `the session's state and history exceed --max-checkpoint-bytes (${maxCheckpointBytes}); ` +
        'carry on in a new context',
    );
  }
}
