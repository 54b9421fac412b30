import { hash } from 'node:crypto';
import type { Json } from '../../../machines/protocol/a2a.js';
import type { StepChanges } from '../../../machines/step-log.js';
import { quote } from '../../../machines/protocol/errors.js';
import {
  type ArtifactChanges,
  deadlineOf,
  type SessionId,
  type StoredArtifact,
} from '../../../storage/records.js';
import { StoreDamaged } from '../../../storage/store.js';
import { copyJson } from '../../json.js';
import { Lanes } from '../../lanes.js';
import type { Services } from '../../services/services.js';
import { type ArtifactReference, SessionArtifactError, type SessionArtifacts } from './contract.js';
import { bestPassages, pieceOf } from './excerpts.js';

const MEDIA_TYPES = {
  text: 'text/plain',
  bytes: 'application/octet-stream',
  json: 'application/json',
};
const MAX_LABEL_LENGTH = 200;

function encode(value: unknown): { kind: StoredArtifact['kind']; payload: Buffer } {
  if (value instanceof Uint8Array) return { kind: 'bytes', payload: Buffer.from(value) };
  if (typeof value === 'string') return { kind: 'text', payload: Buffer.from(value) };
  return { kind: 'json', payload: Buffer.from(JSON.stringify(copyJson(value, 'the artifact'))) };
}

function referenceTo({ id, name, mediaType, bytes, expiresAt }: StoredArtifact): ArtifactReference {
  const until = expiresAt === undefined ? {} : { expiresAt: new Date(expiresAt).toISOString() };
  return { id, ...(name !== undefined && { name }), mediaType, bytes, ...until };
}

/** A resumable turn makes an artifact's id from its content, so that a replay gets the same. */
export type ArtifactServices = Omit<Services, 'newId'> & { newId: (content: string) => string };

/** One turn's view of its session's artifacts: the stored ones, with its own changes on top. */
export class ArtifactsDraft {
  readonly #services: ArtifactServices;
  readonly #session: SessionId;
  readonly #failTask: (error: unknown) => void;
  readonly #oneAtATime = new Lanes(1);
  /** Those that this turn stored, which have a payload, or used. */
  readonly #written = new Map<string, { artifact: StoredArtifact; payload?: Buffer }>();
  readonly #released = new Set<string>();

  constructor(services: ArtifactServices, session: SessionId, failTask: (error: unknown) => void) {
    this.#services = services;
    this.#session = session;
    this.#failTask = failTask;
  }

  get changes(): ArtifactChanges | undefined {
    if (this.#written.size + this.#released.size === 0) return undefined;
    return { written: [...this.#written.values()], released: [...this.#released] };
  }

  /** Resolves once the calls made so far have settled, awaited by the agent or not. */
  settled(): Promise<void> {
    return this.#inOrder(async () => {});
  }

  /** What a step records of an artifact that it has stored. */
  stored(id: string): NonNullable<StepChanges['stored']> {
    const { artifact, payload } = this.#written.get(id) ?? {};
    return artifact && payload ? [{ artifact, base64: payload.toString('base64') }] : [];
  }

  /** Rejects unless the artifact is there. */
  async find(id: string): Promise<void> {
    await this.#inOrder(() => this.#find(id));
  }

  /** Their time begins anew with each replay, so that a wait cannot outlast them. */
  apply({ stored = [], released = [] }: StepChanges): void {
    for (const { artifact: recorded, base64 } of stored) {
      const artifact = { ...recorded, ...this.#deadlines() };
      this.#written.set(artifact.id, { artifact, payload: Buffer.from(base64, 'base64') });
    }
    for (const id of released) this.#release(id);
  }

  undo({ stored = [] }: StepChanges): void {
    for (const { artifact } of stored) this.#written.delete(artifact.id);
  }

  get view(): SessionArtifacts {
    return {
      store: (value, about) => this.#inOrder(() => this.#store(value, about)),
      load: async (id) => {
        const { kind, content } = await this.#content(id);
        return kind === 'json' ? (JSON.parse(content.toString()) as Json) : content;
      },
      read: async (id, options = {}) => pieceOf((await this.#content(id)).content, options),
      query: async (id, words, options) => {
        const { content } = await this.#content(id);
        if (typeof content === 'string') return bestPassages(content, words, options?.limit);
        throw new SessionArtifactError('this artifact is bytes, and has no words to search');
      },
      release: (id) =>
        this.#inOrder(async () => {
          await this.#find(id);
          this.#release(id);
        }),
      list: () => this.#inOrder(async () => (await this.#available()).map(referenceTo)),
    };
  }

  /** A model calls its tools side by side, and the quota must hold all the same. */
  async #inOrder<T>(job: () => Promise<T>): Promise<T> {
    try {
      return await this.#oneAtATime.run('', job);
    } catch (error) {
      if (error instanceof StoreDamaged) this.#failTask(error);
      throw error;
    }
  }

  #release(id: string): void {
    this.#written.delete(id);
    this.#released.add(id);
  }

  #after(ms: number): number | undefined {
    return ms > 0 && ms < Infinity ? Math.ceil(this.#services.clock.now() + ms) : undefined;
  }

  #deadlines(): Pick<StoredArtifact, 'expiresAt' | 'idleUntil'> {
    const { artifactLifetimeMs, artifactIdleTimeoutMs } = this.#services.limits;
    return {
      expiresAt: this.#after(artifactLifetimeMs),
      idleUntil: this.#after(artifactIdleTimeoutMs),
    };
  }

  async #available(): Promise<StoredArtifact[]> {
    const { store, clock } = this.#services;
    const stored = await store.sessions.artifacts(this.#session);
    const written = Array.from(this.#written.values(), ({ artifact }) => artifact);
    const byId = new Map([...stored, ...written].map((artifact) => [artifact.id, artifact]));
    return [...byId.values()].filter(
      (artifact) => !this.#released.has(artifact.id) && deadlineOf(artifact) > clock.now(),
    );
  }

  async #store(
    value: unknown,
    { name, mediaType }: { name?: string; mediaType?: string } = {},
  ): Promise<ArtifactReference> {
    const { limits, newId } = this.#services;
    const { kind, payload } = encode(value);
    const others = await this.#available();
    const bytes = others.reduce((sum, other) => sum + other.bytes, payload.length);
    const limit =
      others.length >= limits.maxSessionArtifacts
        ? `--max-session-artifacts (${limits.maxSessionArtifacts})`
        : bytes > limits.maxSessionArtifactBytes &&
          `--max-session-artifact-bytes (${limits.maxSessionArtifactBytes})`;
    if (limit) {
      const problem = `storing ${payload.length} bytes would take the session past ${limit}`;
      throw new SessionArtifactError(`${problem}; release an artifact first`);
    }
    const sha256 = hash('sha256', payload, 'hex');
    const artifact: StoredArtifact = {
      id: newId(sha256),
      name: name?.slice(0, MAX_LABEL_LENGTH),
      mediaType: mediaType?.slice(0, MAX_LABEL_LENGTH) ?? MEDIA_TYPES[kind],
      kind,
      bytes: payload.length,
      sha256,
      ...this.#deadlines(),
    };
    this.#written.set(artifact.id, { artifact, payload });
    return referenceTo(artifact);
  }

  async #find(id: string): Promise<StoredArtifact> {
    const artifact = (await this.#available()).find((candidate) => candidate.id === id);
    if (artifact) return artifact;
    const stored = await this.#services.store.sessions.artifact(this.#session, id);
    if (this.#released.has(id) || stored === 'released') throw unavailable(id, 'was released');
    throw unavailable(
      id,
      stored || this.#written.has(id) ? 'has expired' : 'is not in this session',
    );
  }

  #content(id: string): Promise<{ kind: StoredArtifact['kind']; content: string | Buffer }> {
    const { store, limits } = this.#services;
    return this.#inOrder(async () => {
      const artifact = await this.#find(id);
      const own = this.#written.get(id)?.payload;
      const payload = own ?? (await store.sessions.payload(this.#session, id));
      if (!payload) throw unavailable(id, 'has expired');
      if (!own && hash('sha256', payload, 'hex') !== artifact.sha256) {
        throw new StoreDamaged(`session artifact ${id} is damaged: its checksum does not match`);
      }
      if (artifact.idleUntil !== undefined) {
        const used = { ...artifact, idleUntil: this.#after(limits.artifactIdleTimeoutMs) };
        this.#written.set(id, { artifact: used, payload: own });
      }
      const { kind } = artifact;
      return { kind, content: kind === 'bytes' ? Buffer.from(payload) : payload.toString() };
    });
  }
}

function unavailable(id: string, why: string): SessionArtifactError {
  return new SessionArtifactError(`session artifact ${quote(id)} ${why}`);
}
